"""`fail_fast`: the first failure that counts stops the other stages."""

import pytest

from tests.simulator import Agent
from tests.support.farm import archived_log, archived_results, gpu_agent
from tests.support.github import TOKEN
from tests.support.gpus import path_with
from tests.support.project import read_run, statuses
from tests.support.suites import write_programs

JENKINS = {"agent": "control", "on_fault": "reboot", "retry_wait": "2s"}
CONTROL = Agent("control", executors=4)


def once_exists(path, script):
    return f"until [ -e {path} ]; do sleep 0.1; done; {script}"


def test_a_failure_stops_running_queued_and_later_stages(project, make_job, tmp_path, github):
    started = tmp_path / "started"
    # If Jenkins itself signalled `sleep`, the test would pass.
    suite = write_programs(project, a="true", b=f"touch {started}; sleep 300; true", c="true")
    stages = {
        "broken": {"run": once_exists(started, "exit 1")},
        "running": {"run": "echo began", "tests": {"all": {**suite, "workers": 1}}},
        "queued": {"agent": "nobody", "run": "true"},
        "polling": {"needs": "running", "run": "true"},
        "last": {"needs": ["broken", "queued", "polling"], "run": "true"},
    }
    github_keys = {"repository": "owner/project", "api": github.url, "status": True, "credentials": "token"}
    project.configure(stages, fail_fast=True, jenkins=JENKINS, github=github_keys)
    credentials = {"token": TOKEN}
    build = make_job(project, [CONTROL], other_jobs=["reboot"], credentials=credentials).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], run["sick_nodes"], build.triggered) == ("FAILURE", "failed", [], [])
    assert {name: (stage["status"], stage["stopped_by"]) for name, stage in run["stages"].items()} == {
        "broken": ("failed", None),
        "running": ("aborted", "broken"),
        "queued": ("aborted", "broken"),
        "polling": ("blocked", None),
        "last": ("blocked", None),
    }
    assert build.stages == {
        "plan": "SUCCESS",
        "broken": "FAILURE",
        "running": "ABORTED",
        "polling": "SKIPPED",
        "queued": "ABORTED",
        "last": "SKIPPED",
        "report": "SUCCESS",
    }
    assert "Failed: broken" in build.description
    assert "running: aborted: fail_fast stopped it, since broken failed" in build.log
    assert run["stages"]["running"]["log"] == "logs/running.log"
    assert "began\n" in archived_log(build, "running")
    assert archived_results(build, "running") == {"a": "passed", "b": "not-run", "c": "not-run"}
    assert build.tests == (3, 0, 2)
    assert sorted(github.latest(run["commit"]).values()) == ["error"] * 4 + ["failure"]


def test_neither_an_allowed_failure_nor_a_fault_stops_anything(project, make_job, tmp_path):
    stages = {
        "lint": {"run": "exit 1", "allow_failure": True},
        "sick": {"agent": "card", "gpu": "amd", "run": "true"},
        "work": {"after": ["lint"], "run": once_exists(tmp_path / "go", "true")},
    }
    project.configure(stages, fail_fast=True, jenkins=JENKINS)
    running = make_job(project, [CONTROL, gpu_agent(tmp_path, "card-1", "no GPU", 1)], other_jobs=["reboot"]).start()
    running.wait_for("sick: fault")
    (tmp_path / "go").touch()
    build = running.wait()

    assert statuses(read_run(build.artifacts)) == {"lint": "failed", "sick": "fault", "work": "passed"}


def test_a_condition_that_does_not_hold_lets_the_other_stages_end(project, make_job, tmp_path):
    stages = {"broken": {"run": "exit 1"}, "slow": {"run": once_exists(tmp_path / "go", "true")}}
    running = make_job(project.configure(stages, fail_fast="pull_request")).start()
    running.wait_for("ERROR: broken: failed")
    (tmp_path / "go").touch()

    assert statuses(read_run(running.wait().artifacts)) == {"broken": "failed", "slow": "passed"}


def test_an_abort_still_reads_as_an_abort(project, make_job):
    stages = {"running": {"run": "echo in the $CI_STAGE; sleep 300"}, "queued": {"agent": "nobody", "run": "true"}}
    running = make_job(project.configure(stages, fail_fast=True)).start()
    running.wait_for("in the running")
    running.abort()
    build = running.wait()

    run = read_run(build.artifacts)
    assert (build.result, run["status"]) == ("ABORTED", "aborted")
    assert [(stage["status"], stage["stopped_by"]) for stage in run["stages"].values()] == [("aborted", None)] * 2


@pytest.mark.controller_only("it needs an interruption that names its cause")
def test_an_abort_while_fail_fast_stops_the_stages_is_an_abort(project, make_job, tmp_path):
    # A ci-lib that ignores the signal keeps its lane busy for as long as Jenkins waits for it.
    started = tmp_path / "started"
    deaf_tool = tmp_path / "bin/ci-lib"
    deaf_tool.parent.mkdir()
    deaf_tool.write_text(f"#!/bin/sh\ntrap '' TERM; touch {started}; {once_exists(tmp_path / 'go', 'exit 130')}\n")
    deaf_tool.chmod(0o755)
    stages = {
        "broken": {"agent": "one", "run": once_exists(started, "exit 1")},
        "slow": {"agent": "deaf", "run": "true"},
    }
    project.configure(stages, fail_fast=True, jenkins={"agent": "one"})
    running = make_job(project, [Agent("one"), Agent("deaf", env={"PATH": path_with(deaf_tool.parent)})]).start()
    running.wait_for("Sending interrupt signal")
    running.abort()
    (tmp_path / "go").touch()
    build = running.wait()

    assert (build.result, read_run(build.artifacts)["sick_nodes"]) == ("ABORTED", [])
