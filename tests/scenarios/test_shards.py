"""Suites of tests on several agents, and Jenkins' page of tests."""

import shlex

import pytest

from tests.simulator import Agent, PullRequest
from tests.support import controller
from tests.support.farm import archived_log, archived_results, gpu_agent, nodes_of, publish, summary_of
from tests.support.gpus import breaking_script
from tests.support.project import read_run, statuses
from tests.support.suites import verdicts, write_programs

CONTROL = Agent("control", executors=2)
JENKINS = {"agent": "control", "retry_wait": "60s"}
SHARDS = ["test.1of2", "test.2of2"]


def results_of_shards(build):
    results = [archived_results(build, shard) for shard in SHARDS]
    assert all(results)
    assert not results[0].keys() & results[1].keys()
    return results[0] | results[1]


def test_shards_run_each_test_once_and_the_report_has_all_their_results(project, make_job):
    suite = write_programs(
        project,
        good="true",
        bad="echo 'error: wrong product'; exit 1",
        flaky="[ -e tried ] || { touch tried; exit 1; }",
        known="exit 1",
    )
    quarantine = [{"test": "known", "reason": "a driver bug", "until": "2999-01-01"}]
    stages = {"test": {"shards": 2, "tests": {"all": {**suite, "retries": 1, "quarantine": quarantine}}}}
    build = make_job(project.configure(stages)).build()

    assert build.result == "FAILURE"
    assert results_of_shards(build) == {"good": "passed", "bad": "failed", "flaky": "flaky", "known": "quarantined"}
    assert sorted(build.stages[shard] for shard in SHARDS) == ["FAILURE", "SUCCESS"]
    assert build.stages["report"] == "UNSTABLE"
    assert build.tests == (4, 1, 1)
    assert list(build.stashes) == ["plan"]
    assert "wrong product" in (build.artifacts / "report/index.html").read_text()


def test_a_shard_whose_gpu_breaks_runs_the_same_tests_on_another_agent(project, make_job, tmp_path):
    # Only one attempt can make the folder.
    breaks_once = f"if mkdir {tmp_path}/broken; then {breaking_script()}; fi"
    suite = write_programs(project, a="true", b="true", c="true", d=breaks_once)
    stages = {"test": {"agent": "card", "gpu": "amd", "shards": 2, "tests": {"all": suite}}}
    project.configure(stages, jenkins=JENKINS)
    build = make_job(project, [CONTROL, gpu_agent(tmp_path, "card-1"), gpu_agent(tmp_path, "card-2")]).build()

    assert build.result == "SUCCESS", build.log
    (sick,) = read_run(build.artifacts)["sick_nodes"]
    first_node, second_node = nodes_of(build, sick["stage"])
    assert sick["node"] == first_node != second_node
    faulty_results = archived_results(build, f"{sick['stage']}.attempt1")
    assert faulty_results["d"] == "not-run"
    assert faulty_results.keys() == archived_results(build, sick["stage"]).keys()
    assert results_of_shards(build) == dict.fromkeys("abcd", "passed")
    assert build.tests == (4, 0, 0)
    assert build.stages == dict.fromkeys(["plan", *SHARDS, "report"], "SUCCESS")


@pytest.mark.parametrize("later_stages", [{}, {"publish": {"needs": "test", "run": "echo PUBLISHED"}}])
def test_shards_that_pass_but_list_different_tests_make_the_build_red(project, make_job, later_stages):
    suite = write_programs(project, a="true", b="true")
    stages = {"test": {"shards": 2, "run": "cp t/a t/$CI_STAGE", "tests": {"all": suite}}, **later_stages}
    build = make_job(project.configure(stages)).build()

    reason = "the shards of test are no pass together: in the suite all, they listed different tests"
    assert (build.result, build.stages["report"]) == ("FAILURE", "FAILURE")
    assert statuses(read_run(build.artifacts))["test.2of2"] == "failed"
    assert f"ERROR: {reason}" in build.log
    assert any("no pass together" in line for line in summary_of(build))
    assert "PUBLISHED" not in build.log


def test_a_stage_without_shards_records_its_suites_and_its_own_reports_once(project, make_job):
    not_run = "<testcase name='absent' status='notrun'><skipped message='Unable to find executable'/></testcase>"
    run = f"""echo "<testsuite tests='2'><testcase name='own'/>{not_run}</testsuite>" > junit.xml"""
    stage = {"run": run, "junit": "junit.xml", "tests": {"all": write_programs(project, a="true")}}
    build = make_job(project.configure({"test": stage})).build()

    assert (build.result, build.tests) == ("FAILURE", (3, 1, 0))
    assert archived_results(build, "test") == {"a": "passed", "own": "passed", "absent": "failed"}


@pytest.mark.simulator_only("it needs pull requests")
def test_a_forks_shards_are_balanced_by_a_history_whose_login_they_never_get(project, make_job, mariadb):
    database = mariadb.database()
    suite = write_programs(project, a="sleep 2", b="true", c="true", d="true", e="true")
    stages = {"test": {"shards": 2, "run": "env", "tests": {"all": suite}}}
    perf = {"database": database.url, "credentials": "db"}
    project.configure(stages, perf=perf, jenkins={"fork_host_stages": True})
    job = make_job(
        project, credentials={"db": {"kind": "password", "user": database.user, "password": database.password}}
    )
    assert job.build().result == "SUCCESS"
    project.git("switch", "--create", "topic")
    project.git("rm", "t/e")
    project.commit()

    build = job.build(pull_request=PullRequest(1, source="topic", fork="stranger"))

    assert build.result == "SUCCESS", build.log
    assert sorted(sorted(archived_results(build, shard)) for shard in SHARDS) == [["a"], ["b", "c", "d"]]
    assert [(test["id"], test["now"]) for test in read_run(build.artifacts)["lost_tests"]] == [("e", "gone")]
    assert {stage for stage, _ in build.credentials} == {"plan", "report"}
    assert "CI_LIB_DATABASE" not in archived_log(build, "test.1of2")


@pytest.mark.controller_only("it needs a page of tests")
def test_a_test_keeps_its_history_when_it_moves_to_another_shard(project, make_job):
    suite = write_programs(project, good="true", bad="echo 'error: wrong product'; exit 1")
    job = make_job(project.configure({"test": {"shards": 2, "tests": {"all": suite}}}))
    first = job.build()
    project.configure({"test": {"shards": 3, "tests": {"all": suite}}})
    publish(project)

    second = job.build()

    assert first.test_cases.keys() == second.test_cases.keys() == {"test.all.good", "test.all.bad"}
    bad = second.test_cases["test.all.bad"]
    assert (bad["status"], bad["age"]) == ("FAILED", 2)
    assert "wrong product" in bad["stdout"]


@pytest.mark.controller_only("it needs artifacts to download")
def test_the_commands_that_run_a_failed_test_again_work(project, make_job):
    suite = write_programs(project, good="true", fine="true", bad="exit 1")
    build = make_job(project.configure({"test": {"shards": 2, "tests": {"all": suite}}})).build()
    (shard,) = (shard for shard in SHARDS if "bad" in archived_results(build, shard))
    on_test_page = shlex.split(build.test_cases["test.all.bad"]["errorStackTrace"].splitlines()[-1])

    def tests_run_by(*arguments):
        ended = project.cli(*arguments, **controller.LOGIN)
        assert ended.returncode == 1, ended.stdout + ended.stderr
        return {test for test, verdict in verdicts(project).items() if not verdict.startswith("not-run")}

    assert tests_run_by(*on_test_page[1:]) == {"bad"}
    assert tests_run_by("run", "--failed", build.url) == {"bad"}
    assert tests_run_by("replay", build.url, shard) == archived_results(build, shard).keys()
