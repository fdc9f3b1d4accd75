"""Builds whose benchmarks are settled against the main branch's debs."""

import pytest

from ci_lib.database.model import Database
from ci_lib.lifecycle.baseline import record_run
from ci_lib.results.run import RunResult
from tests.compatibility.test_first_tests import content_of
from tests.scenarios.test_blame import files_in
from tests.simulator import Agent, PullRequest
from tests.support.blame import BUILD, write_library


@pytest.mark.simulator_only("it needs pull requests and forks")
def test_a_fork_on_a_slow_node_is_blamed_only_for_its_own_slowdown_and_writes_nothing(project, make_job, tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    history = Database(f"sqlite:///{tmp_path}/history.sqlite")
    node_time = tmp_path / "node-time"
    node_time.write_text("100")
    benchmark = {
        "format": "regex",
        "run": f'echo "time: $(($(cat "$CI_PREFIX/opt/lib/$SHAPE") * $(cat {node_time})))"',
        "cases": {"SHAPE": ["a", "b", "c"]},
        "metrics": {"time": {"pattern": r"time: (\d+)", "unit": "us", "better": "lower"}},
    }
    project.configure(
        {"build": BUILD, "perf": {"install": "lib", "benchmarks": {"gemm": benchmark}}},
        store={"url": str(store)},
        perf={"database": history.url},
        jenkins={"agent": "control", "fork_host_stages": True},
    )
    write_library(project, a=100, b=100, c=100)
    job = make_job(project, agents=[Agent("control")])
    first = job.build()
    assert first.result == "SUCCESS", first.log
    for number in range(9):
        record_run(history, RunResult.load(first.artifacts).model_copy(update={"id": f"copy-{number}"}))
    project.git("switch", "--create", "topic")
    write_library(project, b=105)
    project.commit()
    node_time.write_text("110")
    stored = (files_in(store), content_of(history))

    build = job.build(pull_request=PullRequest(1, source="topic", fork=True))

    run = RunResult.load(build.artifacts)
    statuses = [measurement.status for measurement in run.stages["perf"].benchmarks["gemm"].measurements]
    assert (build.result, statuses) == ("FAILURE", ["ok", "regressed", "ok"]), build.log
    assert [(node.node, node.slowdown) for node in run.sick_nodes] == [("control", pytest.approx(0.1))]
    assert (files_in(store), content_of(history)) == stored
