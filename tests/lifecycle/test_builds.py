"""What runs put into the history of builds, and what they take from it."""

import pytest

from ci_lib.costs.access import add_builds
from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.builds import record_builds
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.tests import Databases
from ci_lib.plan.model import BuildContext
from ci_lib.results.costs import CompileTimes
from ci_lib.results.run import RunResult, StageResult
from tests.costs.records import builds_in, record
from tests.support.databases import free_port


def configure(project, size, stage=(), **keys):
    """Commit a pipeline with a package, but with no `ninja` step and no budget."""
    run = f"mkdir -p tree/opt && head -c {size} /dev/urandom > tree/opt/data"
    project.configure({"build": {"run": run, "packages": {"lib": {"tree": "tree"}}, **dict(stage)}}, **keys)
    return project.commit()


def size_in(run):
    return run.stages["build"].package_sizes["lib"]


def plan_of(project):
    return plan_local_run(project.load(), {}, (), None, ())


def test_any_package_is_compared_with_main_which_alone_is_recorded(project):
    commit = configure(project, 100_000, {"cache": True})
    on_main = size_in(project.run())
    assert project.run().stages["build"].status == "cached"
    assert project.result()["stages"]["build"]["package_sizes"]["lib"]["main_size"] == on_main.size

    project.write("edit", "")
    project.run()
    project.git("switch", "--create", "topic")
    configure(project, 200_000)
    on_branch = size_in(project.run())

    assert (on_main.main_size, on_branch.main_size) == (None, on_main.size)
    assert f"{on_branch.growth:+.1%} (+" in (project.latest / "report/index.html").read_text()
    recorded = [(build.commit, build.package_sizes) for build in builds_in(default_database())]
    assert recorded == [(commit, {"lib": on_main.size})] * 2


def test_a_local_run_reads_the_shared_history_and_writes_only_its_own(project, tmp_path):
    shared = Database(f"sqlite:///{tmp_path}/shared.sqlite")
    add_builds(shared, [record(-700, lib=7)])
    configure(project, 10, perf={"database": shared.url})

    assert size_in(project.run()).main_size == 7
    assert (len(builds_in(shared)), len(builds_in(default_database()))) == (1, 1)


def test_a_fork_is_not_recorded_even_with_a_plan_that_claims_to_be_of_main(project):
    configure(project, 10)
    run = project.run()
    plan = plan_of(project).model_copy(update={"facts": BuildContext(fork=True)})
    assert plan.sets_baseline

    compared = record_builds(run, plan, run.folder, pytest.fail, Databases.of_build(plan))

    assert size_in(compared).main_size == size_in(run).size
    assert len(builds_in(default_database())) == 1


@pytest.mark.parametrize("is_read", [True, False])
def test_a_history_that_is_down_costs_one_warning(project, is_read):
    configure(project, 10)
    run = project.run()
    warnings = []

    def locate():
        return Database(f"mysql://127.0.0.1:{free_port()}/history")

    down = Databases(read_from=(locate,) if is_read else (), write_to=locate)
    assert record_builds(run, plan_of(project), run.folder, warnings.append, down) == run
    (warning,) = warnings
    assert "cannot use the database mysql://127.0.0.1" in warning


def test_without_the_file_of_times_their_total_is_recorded(project, tmp_path):
    configure(project, 10)
    (tmp_path / "times.gz").write_text("cut short")
    times = CompileTimes(count=2, seconds=9, all_files="times.gz")
    run = RunResult(status="passed", stages={"build": StageResult(status="passed", compile_times=times)})
    plan = plan_of(project)
    warnings = []

    record_builds(run, plan, tmp_path, warnings.append, Databases.of_build(plan))

    assert "only the total of the compile times of build is recorded" in "".join(warnings)
    assert [build.compile_seconds for build in builds_in(default_database())] == [9]
