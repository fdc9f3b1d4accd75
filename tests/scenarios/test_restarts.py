"""The controller restarts during a build. The agents and their processes stay."""

import shutil

import pytest

from tests.simulator import Agent
from tests.support import controller
from tests.support.farm import archived_log, nodes_of
from tests.support.gpus import path_with
from tests.support.project import read_run, statuses, wait_until

pytestmark = [
    pytest.mark.controller_only("it needs restarts"),
    pytest.mark.skipif(not controller.RESTART_COMMAND, reason="CI_LIB_TEST_JENKINS_RESTART is not set"),
]

# Every stage has a label, since nothing keeps a build on its own agents in the first moments after a restart.
JENKINS = {"agent": "control", "on_fault": "reboot"}
CONTROL = Agent("control")


@pytest.mark.parametrize("signal_name", ["TERM", "KILL"])
def test_running_queued_and_waiting_stages_outlive_a_restart(project, make_job, tmp_path, signal_name):
    flag = tmp_path / "flag"
    record = tmp_path / "record"
    note = f"echo $CI_STAGE >> {record}"
    hold = f"{note}; echo $CI_STAGE waits; until [ -e {flag} ]; do sleep 0.1; done; echo $CI_STAGE goes on"
    stages = {"cell": {"matrix": {"N": [1, 2]}, "run": hold}, "last": {"needs": "cell", "run": note}}
    project.configure(stages, defaults={"agent": "worker"}, jenkins=JENKINS)
    job = make_job(project, [CONTROL, Agent("worker")], other_jobs=["reboot"])
    running = job.start()
    running.wait_for(" waits\n")
    running.wait_for("Still waiting to schedule task")

    job.jenkins.restart(signal_name)
    flag.touch()
    build = running.wait()

    assert build.result == "SUCCESS", build.log
    run = read_run(build.artifacts)
    assert statuses(run) == {"cell.1": "passed", "cell.2": "passed", "last": "passed"}
    assert sorted(record.read_text().split()) == ["cell.1", "cell.2", "last"]
    assert (run["sick_nodes"], build.triggered) == ([], [])
    assert " goes on\n" in archived_log(build, "cell.1")


def test_a_restart_during_a_checkout_blames_no_node(project, make_job, tmp_path):
    reached = tmp_path / "reached"
    flag = tmp_path / "flag"
    slow_git = tmp_path / "bin" / "git"
    slow_git.parent.mkdir()
    slow_git.write_text(f"""#!/bin/sh
        if [ "$1" = fetch ] && mkdir {reached} 2>/dev/null; then
            until [ -e {flag} ]; do sleep 0.1; done
            exit 1
        fi
        exec {shutil.which("git")} "$@"
    """)
    slow_git.chmod(0o755)
    project.configure({"work": {"agent": "worker", "run": "true"}}, jenkins=JENKINS)
    job = make_job(project, [CONTROL, Agent("worker", env={"PATH": path_with(slow_git.parent)})], other_jobs=["reboot"])
    running = job.start()
    wait_until(reached.exists)

    job.jenkins.restart("KILL")
    flag.touch()
    build = running.wait()

    assert (build.result, nodes_of(build, "work")) == ("SUCCESS", ["worker", "worker"]), build.log
    assert (read_run(build.artifacts)["sick_nodes"], build.triggered) == ([], [])
