"""Each stage runs once and after its needs, and waiting costs the controller little."""

import time

import pytest

from tests.simulator import Agent
from tests.support.farm import nodes_of
from tests.support.project import read_run, statuses, wait_until


def test_a_stage_whose_needs_end_together_runs_once(project, make_job, tmp_path):
    record = tmp_path / "record"
    stages = {name: {"when": "FULL", "run": "true"} for name in "abc"}
    stages["publish"] = {"after": list("abc"), "run": f"echo published >> {record}"}
    project.configure(stages, parameters={"FULL": {"type": "boolean"}})

    build = make_job(project, seed=3).build()

    assert build.result == "SUCCESS", build.log
    assert record.read_text() == "published\n"
    assert nodes_of(build, "publish") == ["one"]


def test_a_chain_of_200_stages_is_reported_on(project, make_job):
    stages = {"s0": {"run": "true"}}
    for number in range(1, 199):
        stages[f"s{number}"] = {"after": f"s{number - 1}", "run": "true", "when": "false"}
    stages["s199"] = {"after": "s198", "run": "true"}

    build = make_job(project.configure(stages)).build()

    assert build.result == "SUCCESS", build.log[-3000:]
    assert statuses(read_run(build.artifacts)) == dict.fromkeys(stages, "skipped") | {"s0": "passed", "s199": "passed"}
    # Nested branches overflow the controller's stack, at a depth that depends on its JVM.
    assert build.deepest_parallel <= 1


@pytest.mark.controller_only("it needs a console line for every step")
def test_stages_that_wait_for_an_executor_run_no_steps_meanwhile(project, make_job, tmp_path):
    flag = tmp_path / "flag"
    cells = {"matrix": {"N": [1, 2, 3, 4]}, "run": f"echo $CI_STAGE holds it; until [ -e {flag} ]; do sleep 0.1; done"}
    running = make_job(project.configure({"cell": cells}), [Agent("one")]).start()
    running.wait_for("holds it")
    wait_until(lambda: running.log.count("Still waiting to schedule task") == 3)

    steps_before = running.log.count("[Pipeline]")
    time.sleep(10)
    steps_after = running.log.count("[Pipeline]")
    flag.touch()

    assert running.wait().result == "SUCCESS"
    assert steps_after == steps_before
