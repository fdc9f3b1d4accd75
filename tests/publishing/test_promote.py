"""`ci-lib publish`, on the folders of finished runs."""

import json

import pytest

import ci_lib
from ci_lib.cli import main
from ci_lib.errors import ServiceFault, UsageError
from ci_lib.results.impact import SelectionSummary
from ci_lib.results.run import TestCounts
from tests.support.apt import client_of
from tests.support.releases import BUILD, check_out_tag, release_stages
from tests.support.suites import write_programs


def promote(project, run, stage="release"):
    return ci_lib.publish(project.load(), run, stage)


def test_a_finished_run_is_published_with_nothing_compiled_or_tested(project, tagged, repository, tmp_path):
    counter = tmp_path / "counter"
    count = f"echo >> {counter}"
    commit = tagged(build={"run": [count, BUILD]}, test={"run": count})
    run = project.run("test")
    project.write("kernel", "a later change, which is not even committed")

    process = project.cli("publish", run.folder, "release")

    assert (process.returncode, counter.read_text()) == (0, "\n\n"), process.stdout
    assert "release: gemm 1.2.3 (amd64) is published" in process.stdout
    [tested] = run.stages["build"].packages["gemm"]
    assert client_of(repository).download("gemm") == (run.folder / tested.path).read_bytes()
    [provenance] = repository.glob("pool/**/*.intoto.jsonl")
    assert (commit in provenance.read_text(), run.id in provenance.read_text()) == (True, True)
    assert project.latest.resolve() == run.folder


def test_json_alone_goes_to_standard_output(project, tagged, capsys):
    tagged()
    run = project.run()

    with pytest.raises(SystemExit):
        main(["-f", str(project.root / "ci.yaml"), "publish", str(run.folder), "release", "--json"])

    [deb] = json.loads(capsys.readouterr().out)["release"]["debs"]
    assert (deb["package"], deb["version"], deb["outcome"]) == ("gemm", "1.2.3", "added")


def test_a_build_of_main_is_promoted_although_the_stage_is_for_tags(project, tagged, repository):
    tagged()
    project.git("checkout", "--quiet", "main")
    commit = project.commit()
    run = project.run()
    run.model_copy(update={"trigger": "push"}).save(run.folder)

    promote(project, run.folder)

    assert client_of(repository).versions("gemm") == [f"1.2.3+1.g{commit[:10]}"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"stages": ["build"]}, "test.a has not run"),
        ({"stages": ["test.a"]}, "test.b has not run"),
        ({"tests": "reads"}, "only chosen tests"),
        ({"benchmarks": "speed"}, "test.a did not run its tests"),
        ({"repeat": 2}, "test.a did not run its benchmark speed"),
        ({"parameters": {"STATUS": "1"}}, "test.a did not pass"),
    ],
)
def test_a_run_that_left_something_untested_is_refused(project, tagged, repository, options, problem):
    metrics = {"time": {"pattern": "took (.+)", "better": "lower"}}
    test = {
        "matrix": {"CELL": ["a", "b"]},
        "run": 'exit "$STATUS"',
        "benchmarks": {"speed": {"format": "regex", "run": "echo took 1", "metrics": metrics}},
    }
    tagged(test=test, pipeline={"parameters": {"STATUS": {"type": "string", "default": "0"}}})
    run = ci_lib.run(project.load(), **options)

    with pytest.raises(UsageError, match=problem):
        promote(project, run.folder)

    assert not repository.exists()


def test_a_run_of_only_the_failed_tests_is_refused(project, tagged):
    tagged()
    write_programs(project, other='test -n "$PASS"')
    check_out_tag(project, "v1.2.4")
    failed_run = project.run()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PASS", "yes")
        rerun = project.run(failed=failed_run.folder)

    assert rerun.exit_code == 0
    with pytest.raises(UsageError, match="only chosen tests"):
        promote(project, rerun.folder)


def test_a_run_of_other_sources_than_a_commit_or_with_fewer_tests_is_refused(project, tagged, repository):
    tagged()
    run = project.run()
    partial = SelectionSummary(selected_tests=1, all_tests=2, selected_compilations=1, all_compilations=2)

    def with_stage(stage_id, **keys):
        return {"stages": run.stages | {stage_id: run.stages[stage_id].model_copy(update=keys)}}

    problems = {
        "of a pull request": {"pull_request": 7, "trigger": "pull_request"},
        "uncommitted edits": {"edited": True},
        "no valid commit": {"commit": "HEAD"},
        "takes its packages from": {"packages_from": "another run"},
        "is a run of 'other'": {"pipeline": "other"},
        "build built only the tests": with_stage("build", selection=partial),
        "test ran only the tests": with_stage("test", tests=TestCounts(total=2, unchanged=1)),
        "test has tests that fail": with_stage("test", tests=TestCounts(total=2, inherited=1)),
    }
    for problem, keys in problems.items():
        run.model_copy(update=keys).save(run.folder)
        with pytest.raises(UsageError, match=problem):
            promote(project, run.folder)
    assert not repository.exists()


def test_a_deb_that_has_changed_since_its_test_is_refused(project, tagged, repository):
    tagged()
    run = project.run()
    [deb] = run.folder.glob("packages/gemm/*.deb")
    deb.write_bytes(deb.read_bytes() + b"\n")

    with pytest.raises(ServiceFault, match="is damaged"):
        promote(project, run.folder)

    assert not repository.exists()


def test_a_check_that_failed_in_the_stage_itself_is_not_stepped_round(project, tagged):
    tagged(release={"run": "false"})
    run = project.run("release")

    with pytest.raises(UsageError, match="release itself failed there"):
        promote(project, run.folder)


@pytest.mark.parametrize(("stage", "problem"), [("test", "has no 'publish'"), ("relese", "Did you mean 'release'")])
def test_the_stage_must_be_one_that_publishes(project, tagged, stage, problem):
    tagged()

    with pytest.raises(UsageError, match=problem):
        promote(project, project.run().folder, stage)


def test_a_stage_that_ran_only_for_being_named_counts(project, tagged, repository):
    tagged(test={"when": "pull_request"})

    promote(project, project.run("test").folder)

    assert client_of(repository).versions("gemm") == ["1.2.3"]


def test_a_run_that_a_file_from_outside_the_checkout_narrowed_is_refused(project, tagged, tmp_path):
    tagged()
    overlay = tmp_path / "fewer.yaml"
    overlay.write_text("stages: {test: {tests: {all: {include: [other]}}}}")
    run = ci_lib.run(ci_lib.load(project.root / "ci.yaml", overlay))

    with pytest.raises(UsageError, match="a configuration file from outside the checkout"):
        promote(project, run.folder)


def test_a_run_of_another_configuration_is_held_to_todays_and_vouches_for_less(project, tagged, repository):
    apt = {"url": str(repository)}
    tagged({"slow": {"when": "pull_request", "run": "true"}}, release={"after": "slow"})
    run = project.run()

    project.configure(release_stages(apt, release={"after": "slow"}) | {"slow": {"run": "true"}})
    with pytest.raises(UsageError, match="the run skipped slow"):
        promote(project, run.folder)

    project.configure(release_stages(apt))
    promote(project, run.folder)
    [provenance] = repository.glob("pool/**/*.intoto.jsonl")
    stages = json.loads(provenance.read_text())["predicate"]["runDetails"]["byproducts"]
    assert [stage["annotations"]["installedThisDeb"] for stage in stages] == [None, None]


def test_a_local_run_of_the_first_release_is_refused(project, tagged):
    tagged()
    run = project.run()
    (run.folder / "run.json").write_text(run.model_dump_json(exclude={"packages_from"}))

    with pytest.raises(UsageError, match="an earlier ci-lib made that run"):
        promote(project, run.folder)
