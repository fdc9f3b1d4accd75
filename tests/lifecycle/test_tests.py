"""What runs put into the history of tests, and what they take from it."""

from pathlib import Path

import pytest

from ci_lib.database.model import Database, sqlite_path
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.tests import Databases, record_tests, with_test_times
from ci_lib.plan.model import BuildContext
from ci_lib.testing.history.access import add_to_history
from ci_lib.testing.history.durations import MOST_TESTS_IN_PLAN
from tests.support.databases import free_port
from tests.support.suites import write_programs
from tests.testing.history.records import SUITE, past_verdicts, record, verdict


def configure(project, *, stage=None, suite=None, **keys):
    suites = {"all": {"runner": "programs", "path": "t/*", **(suite or {})}}
    project.configure({"test": {"tests": suites, **(stage or {})}}, **keys)


@pytest.fixture
def branch(project):
    """A project on a branch. Its main branch has had one run, of the tests a, b and c in two shards."""
    write_programs(project, a="true", b="true", c="true")
    configure(project, stage={"shards": 2})
    project.commit()
    assert lost(project.run()) == []
    project.git("switch", "--create", "feature")
    return project


def plan_of(project):
    return plan_local_run(project.load(), {}, (), None, ())


def planned_times(project):
    plan = plan_of(project)
    return with_test_times(plan, pytest.fail, Databases.of_local_run(plan)).test_times


def lost(run):
    assert run.lost_test_count == len(run.lost_tests)
    return [(test.stage, test.suite, test.id, test.now) for test in run.lost_tests]


def has_own_history():
    return Path(sqlite_path(default_database().url)).exists()


def test_a_plan_has_the_times_of_all_shards_and_none_from_a_branch(branch):
    write_programs(branch, new="true")
    branch.commit()
    branch.run()

    assert len(planned_times(branch)["test"]["all"].seconds) == 3


def test_a_plan_lists_only_so_many_tests(project):
    suite = write_programs(project, a="true")
    project.configure({"test": {"tests": {"all": suite, "small": suite}}})
    many = [verdict(f"case{number}", seconds=number) for number in range(MOST_TESTS_IN_PLAN + 100)]
    add_to_history(default_database(), [record(1, *many), record(1, verdict("a"), name=SUITE._replace(suite="small"))])

    times = planned_times(project)["test"]

    assert (len(times["all"].seconds), len(times["small"].seconds)) == (MOST_TESTS_IN_PLAN - 1, 1)
    assert (times["all"].of("case5000"), times["all"].of("case7")) == (5000, 50)


def test_a_branch_is_told_of_the_tests_that_it_has_lost(branch):
    branch.git("rm", "t/b")
    write_programs(branch, a="false")
    configure(branch, suite={"exclude": "c"})

    assert lost(branch.run()) == [("test", "all", "b", "gone"), ("test", "all", "c", "gone")]
    assert branch.result()["lost_test_count"] == 2


@pytest.mark.parametrize(
    ("stages", "options"),
    [(["test.1of2"], {}), ([], {"tests": ["a"]}), ([], {"fail_fast": True})],
    ids=["one shard", "chosen tests", "fail_fast"],
)
def test_a_part_of_a_suite_loses_nothing(branch, stages, options):
    write_programs(branch, a="false", b="false", c="false")
    configure(branch, stage={"shards": 2}, suite={"workers": 1})

    assert lost(branch.run(*stages, **options)) == []


def test_a_shard_that_fails_before_its_tests_loses_nothing(branch):
    configure(branch, stage={"shards": 2, "run": 'test "$CI_STAGE" = test.1of2'})

    run = branch.run()

    assert [str(stage.status) for stage in run.stages.values()] == ["passed", "failed"]
    assert lost(run) == []


def test_a_suite_whose_condition_is_false_loses_nothing(branch):
    configure(branch, stage={"run": "true"}, suite={"when": "tag"})

    assert lost(branch.run()) == []


def test_the_tests_of_junit_reports_are_recorded_and_can_be_lost(project):
    project.configure({"test": {"run": "cp cases.xml report.xml", "junit": "report.xml"}})
    project.write("cases.xml", '<testsuite><testcase name="a"/><testcase name="b" time="3"/></testsuite>')
    commit = project.commit()
    node = project.run().stages["test"].node
    project.write("cases.xml", '<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>')

    assert lost(project.run()) == [("test", "(junit)", "b", "skipped")]
    on_main, edited = past_verdicts(default_database(), "b", SUITE._replace(suite="(junit)"))
    assert (on_main.origin.commit, on_main.verdict.node, on_main.verdict.seconds) == (commit, node, 3)
    assert (on_main.origin.is_main, edited.origin.is_main) == (True, False)


def test_a_fork_is_compared_but_not_recorded(branch):
    branch.git("rm", "t/b")
    run = branch.run().model_copy(update={"id": "of-a-fork", "lost_tests": (), "lost_test_count": 0})
    plan = plan_of(branch).model_copy(update={"facts": BuildContext(fork=True)})

    assert lost(record_tests(run, plan, run.folder, pytest.fail)) == [("test", "all", "b", "gone")]
    assert "of-a-fork" not in [past.origin.run for past in past_verdicts(default_database(), "a")]


def test_a_failure_on_main_names_the_last_commit_at_which_it_passed_and_a_branch_is_told_of_it(project):
    write_programs(project, a="true", b="true")
    configure(project, stage={"shards": 2})
    good_commit = project.commit()
    assert project.run().failure_histories == ()
    write_programs(project, a="false")
    bad_commit = project.commit()
    project.run()

    [saved] = project.result()["failure_histories"]
    assert (saved["stage"], saved["suite"], saved["id"]) == ("test", "all", "a")
    assert (saved["last_passed"]["commit"], saved["first_failed"]["commit"]) == (good_commit, bad_commit)

    project.git("switch", "--create", "feature")
    write_programs(project, b="false")
    project.commit()
    run = project.run()

    histories = {history.id: history for history in run.failure_histories}
    assert (histories["a"].first_failed.commit, histories["a"].failed_builds) == (bad_commit, 1)
    assert (histories["b"].last_passed.commit, histories["b"].first_failed) == (bad_commit, None)
    assert sum(stage.tests.failed for stage in run.stages.values()) == 2


def test_a_file_of_results_that_was_cut_short_costs_a_warning(branch):
    run = branch.run()
    (run.folder / "tests/test.1of2.jsonl").write_text("")
    warnings = []

    assert lost(record_tests(run, plan_of(branch), run.folder, warnings.append)) == []
    assert "test.1of2.jsonl has only 0 of its" in "".join(warnings)


def test_a_local_run_reads_the_shared_history_and_writes_only_its_own(project, tmp_path):
    shared = Database(f"sqlite:///{tmp_path}/shared.sqlite")
    add_to_history(shared, [record(1, verdict("a", seconds=7), verdict("b"))])
    write_programs(project, a="true")
    configure(project, perf={"database": shared.url})

    assert planned_times(project)["test"]["all"].of("a") == 7
    assert lost(project.run()) == [("test", "all", "b", "gone")]
    assert (len(past_verdicts(shared, "a")), len(past_verdicts(default_database(), "a"))) == (1, 1)


def test_a_history_that_is_down_costs_one_warning(project):
    write_programs(project, a="true")
    configure(project, perf={"database": f"postgresql://127.0.0.1:{free_port()}/history"})

    process = project.cli("run")

    assert process.returncode == 0, process.stdout
    assert process.stdout.count("Warning: ") == 1
    assert "cannot use the database postgresql://127.0.0.1" in process.stdout
    assert len(past_verdicts(default_database(), "a")) == 1


def test_a_history_that_cannot_be_written_fails_no_run(project):
    write_programs(project, a="true")
    configure(project)
    run = project.run()
    down = Databases(read_from=(), write_to=lambda: Database(f"mysql://127.0.0.1:{free_port()}/history"))
    warnings = []

    assert record_tests(run, plan_of(project), run.folder, warnings.append, down) == run
    assert "the tests were not recorded in the history" in "".join(warnings)


def test_a_pipeline_without_tests_opens_no_database(project):
    project.configure({"build": {"run": "true"}})
    project.commit()

    process = project.cli("run", PYTHONPROFILEIMPORTTIME=1)

    assert process.returncode == 0
    assert "sqlalchemy" not in process.stdout
    assert not has_own_history()
