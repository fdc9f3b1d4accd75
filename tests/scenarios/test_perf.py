"""Benchmarks."""

import pytest

import ci_lib
from ci_lib.database.model import Database
from ci_lib.lifecycle.baseline import record_run
from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, gpu_agent, nodes_of
from tests.support.profiler import Profiler
from tests.support.project import read_run


def perf_job(project, make_job, tmp_path, profiler, perf, **options):
    stage = {"agent": "card", "gpu": "amd", "run": "env", "benchmarks": {"gemm": profiler.benchmark("a", "b")}}
    project.configure({"perf": stage}, perf=perf, jenkins={"agent": "control"})
    return make_job(project, [Agent("control"), gpu_agent(tmp_path, "card-1")], **options)


@pytest.mark.simulator_only("it needs pull requests")
def test_a_stage_judges_and_measures_again_with_no_database_credential(project, make_job, tmp_path, mariadb):
    database = mariadb.database()
    profiler = Profiler(tmp_path / "profiler")
    credentials = {"db": {"kind": "password", "user": database.user, "password": database.password}}
    job = perf_job(
        project, make_job, tmp_path, profiler, {"database": database.url, "credentials": "db"}, credentials=credentials
    )
    first = job.build()
    assert first.result == "SUCCESS", first.log
    for number in range(9):
        record_run(database, ci_lib.RunResult.load(first.artifacts).model_copy(update={"id": f"earlier-{number}"}))
    project.git("branch", "topic")
    profiler.take_calls()
    profiler.set("b", 90)

    pull_request = job.build(pull_request=PullRequest(1, source="topic"))

    assert (pull_request.result, nodes_of(pull_request, "perf")) == ("FAILURE", ["card-1"])
    assert "gemm [SHAPE=b] tflops regressed" in pull_request.log
    calls = profiler.take_calls()
    assert (calls.count("a"), calls.count("b") > 1) == (1, True)
    assert {stage for stage, _ in pull_request.credentials} == {"plan", "report"}
    assert "CI_LIB_DATABASE" not in archived_log(pull_request, "perf")
    assert (pull_request.artifacts / "artifacts/perf/perf_gemm.log").exists()
    assert read_run(pull_request.artifacts)["findings"] == []

    landed, later = job.build(), job.build(pull_request=PullRequest(2, source="topic"))
    assert (landed.result, later.result) == ("FAILURE", "SUCCESS")
    assert [finding["case"] for finding in read_run(later.artifacts)["findings"]] == ["SHAPE=b"]


def test_a_database_that_is_down_makes_a_fault_whose_results_can_be_recorded_later(project, make_job, tmp_path):
    perf = {"database": "mysql://127.0.0.1:1/perf"}
    build = perf_job(project, make_job, tmp_path, Profiler(tmp_path / "profiler"), perf).build()

    run = ci_lib.RunResult.load(build.artifacts)
    assert (build.result, run.status, run.sick_nodes, nodes_of(build, "perf")) == ("FAILURE", "fault", (), ["card-1"])
    assert "ci-lib perf record" in run.reason
    later = record_run(Database(f"sqlite:///{tmp_path}/perf.db"), run)
    assert [each.status for each in later.stages["perf"].benchmarks["gemm"].measurements] == ["new", "new"]
