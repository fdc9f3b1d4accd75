"""An agent is lost during a stage. Its JVM ends, and the stage's processes live on."""

from pathlib import Path

import pytest

from tests.simulator import Agent
from tests.support import controller
from tests.support.farm import archived_log, gpu_agent, nodes_of
from tests.support.project import read_run, wait_until

CONTROL = Agent("control")
# A real controller may read a stage's output as rarely as every 15 seconds.
ORPHAN_TIMEOUT = "40s" if controller.LOGIN else "4s"


@pytest.fixture
def gpu_job(project, make_job):
    def make(agents, run):
        stage = {"agent": "card", "gpu": "amd", "run": run}
        project.configure({"test": stage}, jenkins={"agent": "control", "on_fault": "reboot"})
        return make_job(project, [CONTROL, *agents], other_jobs=["reboot"])

    return make


def hang_the_first_time(pid_file):
    """Return a script whose first run writes its process id and never ends, and whose next run passes."""
    return (
        f'if [ ! -e {pid_file} ]; then echo $$ > {pid_file}; echo "$CI_NODE hangs."; exec sleep 900; fi; echo retried'
    )


def is_alive(pid_file):
    # A process that has ended has no command line, even if nobody has reaped it yet.
    try:
        return bool(Path("/proc", pid_file.read_text().strip(), "cmdline").read_bytes())
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_lost_agents_stage_is_retried_elsewhere_and_ends_itself(gpu_job, tmp_path):
    pid_file = tmp_path / "pid"
    agents = [gpu_agent(tmp_path, "a", CI_LIB_ORPHAN_TIMEOUT=ORPHAN_TIMEOUT), gpu_agent(tmp_path, "b")]
    running = gpu_job(agents, hang_the_first_time(pid_file)).start()
    running.wait_for("a hangs.")
    running.disconnect("a")
    build = running.wait()

    assert (build.result, nodes_of(build, "test"), build.triggered) == ("SUCCESS", ["a", "b"], [])
    assert "connection to the agent was lost" in read_run(build.artifacts)["sick_nodes"][0]["reason"]
    wait_until(lambda: not is_alive(pid_file), 90)


def test_a_retry_on_the_same_agent_ends_the_abandoned_stage_and_gets_its_gpu(gpu_job, tmp_path):
    pid_file = tmp_path / "pid"
    running = gpu_job([gpu_agent(tmp_path, "a")], hang_the_first_time(pid_file)).start()
    running.wait_for("a hangs.")
    running.disconnect("a")
    # Jenkins gives an agent up by whichever of two timers ends first, and each has its own words for it.
    running.wait_for("attempt 1 on a: the connection to the agent was lost", timeout=420)
    assert is_alive(pid_file)
    running.reconnect("a")
    build = running.wait(timeout=120)

    assert (build.result, nodes_of(build, "test")) == ("SUCCESS", ["a", "a"]), build.log
    assert not is_alive(pid_file)
    assert "retried\n" in archived_log(build, "test")
    assert "hangs." not in archived_log(build, "test")


def test_an_agent_that_is_back_in_time_keeps_its_stage(gpu_job, tmp_path):
    flag = tmp_path / "flag"
    script = f"echo $CI_STAGE waits; until [ -e {flag} ]; do sleep 0.1; done; echo $CI_STAGE goes on"
    running = gpu_job([gpu_agent(tmp_path, "a")], script).start()
    running.wait_for("test waits")
    running.disconnect("a")
    running.reconnect("a")
    flag.touch()
    build = running.wait()

    assert (build.result, nodes_of(build, "test")) == ("SUCCESS", ["a"]), build.log
    assert read_run(build.artifacts)["sick_nodes"] == []
    assert "test waits\ntest goes on\n" in archived_log(build, "test")
