"""Sick nodes, outages and aborts."""

import subprocess

import pytest

from tests.simulator import Agent
from tests.support.farm import archived_log, gpu_agent, nodes_of, summary_of
from tests.support.gpus import breaking_script, fake_tool, path_with
from tests.support.project import read_run, statuses, wait_until

BROKEN = "Unable to open /dev/kfd read-write: Invalid argument\n"
CONTROL = Agent("control", executors=2)
JENKINS = {"agent": "control", "retry_wait": "2s", "on_fault": "reboot"}


@pytest.fixture
def gpu_job(project, make_job):
    def make(agents, run="echo ran", other_jobs=("reboot",)):
        project.configure({"test": {"agent": "card", "gpu": "amd", "run": run}}, jenkins=JENKINS)
        return make_job(project, [CONTROL, *agents], other_jobs=other_jobs)

    return make


def test_one_sick_agent_of_two_gives_a_green_build_that_names_it(gpu_job, tmp_path):
    sick = 'gpu "07" (old)'
    build = gpu_job([gpu_agent(tmp_path, sick, BROKEN, 1), gpu_agent(tmp_path, "well")]).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], nodes_of(build, "test")) == ("SUCCESS", "passed", [sick, "well"])
    assert [(node["node"], node["stage"]) for node in run["sick_nodes"]] == [(sick, "test")]
    assert f"Sick node {sick} (at test): rocminfo cannot open /dev/kfd (invalid argument)" in build.log
    assert "step 1" not in archived_log(build, "test.attempt1")
    assert "ran" in archived_log(build, "test")
    assert build.triggered == [("reboot", {"NODE": sick})]


def test_a_typo_in_the_configuration_starts_no_on_fault_job(project, make_job, tmp_path):
    stage = {"agent": "card", "gpu": {"vendor": "amd", "arch": "gfx9a0"}, "run": "true"}
    project.configure({"test": stage}, jenkins=JENKINS)
    agents = [gpu_agent(tmp_path, name) for name in "abc"]
    build = make_job(project, [CONTROL, *agents], other_jobs=["reboot"]).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], nodes_of(build, "test")) == ("FAILURE", "fault", ["a", "b", "c"])
    assert "needs 1 x gfx9a0" in run["stages"]["test"]["reason"]
    assert (run["sick_nodes"], build.triggered) == ([], [])


def test_at_most_three_sick_agents_are_tried(gpu_job, tmp_path):
    build = gpu_job([gpu_agent(tmp_path, name, BROKEN, 1) for name in "abcd"], other_jobs=[]).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], nodes_of(build, "test")) == ("FAILURE", "fault", ["a", "b", "c"])
    assert [node["node"] for node in run["sick_nodes"]] == ["a", "b", "c"]
    assert "Cannot start the on_fault job" in build.log


def test_running_out_of_agents_is_a_fault_that_keeps_the_first_cause(gpu_job, tmp_path):
    build = gpu_job([gpu_agent(tmp_path, "only", BROKEN, 1)]).build()

    stage = read_run(build.artifacts)["stages"]["test"]
    assert (build.result, stage["status"], stage["log"]) == ("FAILURE", "fault", "logs/test.attempt1.log")
    assert "invalid argument" in stage["reason"]
    assert "was free within 2 seconds" in stage["reason"]


def test_the_queue_timeout_bounds_the_wait_and_not_the_work(project, make_job):
    stages = {"waits": {"agent": "nobody", "run": "true"}, "works": {"run": "sleep 4"}}
    build = make_job(project.configure(stages, jenkins={"queue_timeout": "3s"})).build()

    run = read_run(build.artifacts)
    assert (build.result, run["sick_nodes"]) == ("FAILURE", [])
    assert statuses(run) == {"waits": "fault", "works": "passed"}


def test_a_failure_runs_once_even_with_the_exit_status_of_a_fault(gpu_job, tmp_path):
    build = gpu_job([gpu_agent(tmp_path, "a"), gpu_agent(tmp_path, "b")], run="exit 3").build()

    assert (build.result, read_run(build.artifacts)["status"]) == ("FAILURE", "failed")
    assert (nodes_of(build, "test"), build.triggered) == (["a"], [])


def test_a_change_that_takes_down_two_nodes_has_failed(gpu_job, tmp_path):
    build = gpu_job([gpu_agent(tmp_path, name) for name in "abc"], run=breaking_script()).build()

    run = read_run(build.artifacts)
    assert (run["status"], nodes_of(build, "test")) == ("failed", ["a", "b"])
    assert "took down the GPUs of two nodes" in run["stages"]["test"]["reason"]
    assert [node["node"] for node in run["sick_nodes"]] == ["a", "b"]


def test_an_agent_that_gives_no_result_is_sick_whichever_stage_it_has(project, make_job, tmp_path):
    crashing = Agent("crashing", env={"PATH": path_with(fake_tool(tmp_path / "bin", "ci-lib", "Killed", 137))})
    build = make_job(project.configure({"work": {"run": "true"}}), [crashing, Agent("well")]).build()

    sick = read_run(build.artifacts)["sick_nodes"]
    assert build.result == "SUCCESS"
    assert {node["stage"] for node in sick} == {"plan", "work", "report"}
    assert {node["reason"] for node in sick} == {"ci-lib exited with status 137 and left no result"}


@pytest.mark.parametrize("status", [1, 3, 126])
def test_a_ci_lib_that_cannot_start_calls_no_node_sick(project, make_job, tmp_path, status):
    tool = fake_tool(tmp_path / "bin", "ci-lib", "ModuleNotFoundError: No module named 'click'", status)
    agents = [CONTROL, Agent("broken", labels=["card"], env={"PATH": path_with(tool)})]
    project.configure({"work": {"agent": "card", "run": "true"}}, jenkins=JENKINS)
    build = make_job(project, agents, other_jobs=["reboot"]).build()

    run = read_run(build.artifacts)
    assert (run["status"], run["sick_nodes"], build.triggered) == ("fault", [], [])
    assert run["stages"]["work"]["faults"][0]["blame"] == "setup"


@pytest.mark.simulator_only("it needs checkouts that fail on demand")
def test_an_outage_of_git_is_retried_and_blames_no_node(project, make_job):
    project.configure({"work": {"agent": "worker", "run": "true"}}, jenkins=JENKINS)
    build = make_job(project, [CONTROL, Agent("worker", fail_checkouts=1)]).build()

    run = read_run(build.artifacts)
    assert (build.result, nodes_of(build, "work"), run["sick_nodes"]) == ("SUCCESS", ["worker", "worker"], [])
    assert "the checkout failed" in run["stages"]["work"]["faults"][0]["reason"]


@pytest.mark.simulator_only("it needs checkouts that fail on demand")
def test_an_agent_that_can_never_check_out_is_left_for_the_last_attempt(project, make_job):
    project.configure({"work": {"agent": "pool", "run": "true"}}, jenkins=JENKINS)
    build = make_job(project, [CONTROL, Agent("a", ["pool"], fail_checkouts=9), Agent("b", ["pool"])]).build()

    assert (build.result, nodes_of(build, "work")) == ("SUCCESS", ["a", "a", "b"])


def test_an_outage_of_the_registry_is_a_fault_that_blames_no_node(project, make_job, docker):
    project.configure({"work": {"image": "127.0.0.1:1/absent:1", "run": "true"}}, jenkins=JENKINS)
    build = make_job(project, [CONTROL]).build()

    run = read_run(build.artifacts)
    assert (run["status"], run["sick_nodes"], build.triggered) == ("fault", [], [])
    assert len(nodes_of(build, "work")) == 3


def test_an_abort_ends_as_aborted_keeps_the_log_and_leaves_nothing(project, make_job, docker, image):
    stages = {
        "boxed": {"image": image, "run": "echo in the $CI_STAGE; sleep 300"},
        "bare": {"run": "setsid sleep 30071 & echo in the $CI_STAGE; sleep 30071"},
        "queued": {"agent": "nobody", "run": "true"},
        "later": {"needs": "boxed", "run": "true"},
    }
    job = make_job(project.configure(stages))
    running = job.start()
    running.wait_for("in the boxed")
    running.wait_for("in the bare")
    (container,) = docker.containers.list(filters={"label": "ci-lib.stage=boxed"}, ignore_removed=True)
    running.abort()
    build = running.wait()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], run["sick_nodes"]) == ("ABORTED", "aborted", [])
    assert set(statuses(run).values()) == {"aborted"}
    assert "in the boxed\n" in archived_log(build, "boxed")
    assert "--- failed" not in build.log
    assert (build.stages["later"], build.stages["report"]) == ("SKIPPED", "SUCCESS")
    assert {build.stages[name] for name in ("boxed", "bare", "queued")} == {"ABORTED"}
    assert any(line.startswith("Report: ") for line in summary_of(build))
    assert not docker.containers.list(all=True, filters={"id": container.id})
    wait_until(lambda: subprocess.run(["pgrep", "-f", "^sleep 30071"], capture_output=True).returncode == 1, 10)


def test_one_abort_ends_a_build_whose_plan_waits_for_an_agent(project, make_job):
    running = make_job(project.configure({"work": {"run": "true"}}, jenkins={"agent": "typo"})).start()
    running.wait_for("Still waiting to schedule task")
    running.abort()
    build = running.wait(timeout=50)

    assert (build.result, build.nodes) == ("ABORTED", [])
    assert not (build.artifacts / "run.json").exists()


def test_a_timeout_ends_as_failed(project, make_job):
    build = make_job(project.configure({"slow": {"run": "sleep 300", "timeout": "1s"}})).build()

    stage = read_run(build.artifacts)["stages"]["slow"]
    assert (build.result, stage["status"], stage["reason"]) == ("FAILURE", "failed", "timed out after 1s")
    assert len(nodes_of(build, "slow")) == 1
