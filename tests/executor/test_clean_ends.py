"""Timeouts and signals at each moment of a run."""

import signal
import time
import uuid
from contextlib import ExitStack

import pytest

from ci_lib.errors import Interrupted
from ci_lib.gpu.leases import lease
from ci_lib.results.run import GpuInfo
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.system.git import Repository
from tests.support import gpus
from tests.support.engine import skip_on_podman
from tests.support.machine import (
    has_line,
    held_leases,
    log_so_far,
    our_containers,
    processes_with,
    scratch,
    started,
    succeeded,
    unique_sleep,
    wait_for_line,
)
from tests.support.project import read_run, statuses, wait_until

INT = signal.SIGINT
TERM = signal.SIGTERM
KILL = signal.SIGKILL


class StuckPipeline:
    """A pipeline whose stage `a` stands still at a chosen moment, and says so in its log.

    Each moment is a method that sets the pipeline up for it. The stage `later` needs `a`, and the stage `next`
    is for the run that follows.
    """

    def __init__(self, project, docker, image, runtime, tools, monkeypatch):
        self.project = project
        self.docker = docker
        self.runtime = runtime
        self.tools = tools
        self.sleep = unique_sleep()
        # This text finds the sleeping processes. It is None at a moment that has none.
        self.mark = self.sleep.split()[1]
        # The log has this line once the moment has come.
        self.line = "ready"
        self.images = {}
        self.held_leases = ExitStack()
        gpus.fake_tool(tools, "rocminfo", gpus.rocminfo_text("gfx90a"))
        monkeypatch.setenv("CI_LIB_RUNTIME", runtime)
        monkeypatch.setenv("PATH", gpus.path_with(tools))
        self.defaults = {
            "image": image,
            "container": {"mounts": [{"source": str(tools), "target": "/usr/local/bin", "read_only": True}]},
        }
        self.gpu = {"gpu": {"vendor": "amd", "devices": ["/dev/null"]}}
        self.stages = {"a": {**self.gpu, "run": "true"}, "later": {"needs": "a", "run": "true"}}

    def write(self):
        stages = {**self.stages, "next": {**self.gpu, "run": "true"}}
        self.project.configure(stages, defaults=self.defaults, images=self.images)

    def step(self):
        script = f"trap '' INT TERM; setsid {self.sleep} & echo so far > out.txt; echo ready; {self.sleep}"
        self.stages["a"] |= {"run": script, "artifacts": "out.txt"}

    def image_build(self):
        skip_on_podman(self.docker, "cannot cancel a step of a build")
        self.project.write("Dockerfile", f"FROM {self.defaults['image']}\nRUN echo ready; {self.sleep}\n")
        self.images["own"] = {"dockerfile": "Dockerfile", "network": "none"}
        self.stages["a"]["image"] = "own"

    def install(self):
        control = "Package: slow\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n"
        self.project.write("deb/DEBIAN/control", control)
        self.project.write("deb/DEBIAN/postinst", f"#!/bin/sh\n{self.sleep}\n", 0o755)
        self.stages["make"] = {"run": "chmod -R 755 deb; dpkg-deb -b deb slow.deb", "packages": {"slow": "*.deb"}}
        self.stages["a"]["install"] = "slow"
        self.line = "--- installing"
        if self.runtime == "host":
            # The host runs no script of a package, so there it is tar that sleeps.
            self.project.write(self.tools / "tar", f"#!/bin/sh\n{self.sleep}\n", 0o755)
            self.stages["make"]["env"] = {"PATH": "/usr/bin:/bin"}

    def waiting_for_a_lease(self):
        card = GpuInfo(index=0, arch="gfx90a", uuid="GPU-00000000000000a0")
        self.held_leases.enter_context(lease("amd", [card], 1, Deadline(), lambda: None))
        self.line = "--- waiting for a GPU"
        self.mark = None

    def gathering(self):
        self.stages["a"] |= {"run": "truncate -s 3g big", "artifacts": "big"}
        self.mark = None

    def wait_until_stuck(self, process):
        wait_for_line(self.project, process, "a", self.line)
        if self.mark:
            wait_until(lambda: processes_with(f"sleep\0{self.mark}"))

    def assert_nothing_is_left(self, docker):
        assert our_containers(docker) == held_leases() == scratch(self.project) == []
        if self.mark:
            # The engine ends a cancelled build in its own time.
            wait_until(lambda: not processes_with(self.mark))
            wait_until(lambda: not any(self.mark in c["Command"] for c in docker.api.containers(all=True)))


@pytest.fixture
def pipeline(project, docker, image, runtime, tmp_path, monkeypatch):
    pipeline = StuckPipeline(project, docker, image, runtime, tmp_path / "tools", monkeypatch)
    with pipeline.held_leases:
        yield pipeline
    for container in our_containers(docker):
        docker.api.remove_container(container["Id"], force=True)


@pytest.mark.parametrize(
    ("runtime", "moment", "number"),
    [
        *(("docker", "step", number) for number in (INT, TERM, KILL)),
        *(("host", "step", number) for number in (INT, TERM, KILL)),
        *(("docker", "image_build", number) for number in (INT, KILL)),
        *(("docker", "install", number) for number in (TERM, KILL)),
        ("host", "install", INT),
        *(("docker", "waiting_for_a_lease", number) for number in (INT, KILL)),
        ("host", "waiting_for_a_lease", TERM),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_signal_leaves_nothing_but_the_logs_and_the_next_run_passes(project, docker, pipeline, moment, number):
    getattr(pipeline, moment)()
    pipeline.write()
    with started(project, "run", "later") as process:
        pipeline.wait_until_stuck(process)
        process.send_signal(number)
        status = process.wait()
    folder = project.latest.resolve()
    pipeline.held_leases.close()
    if number != KILL:
        pipeline.assert_nothing_is_left(docker)
        run = read_run(folder)
        assert (status, run["status"]) == (128 + number, "aborted")
        assert statuses(run)["a"] == statuses(run)["later"] == "aborted"
        assert moment != "step" or (folder / "artifacts/a/out.txt").read_text() == "so far\n"
    succeeded(project.run("next"))
    pipeline.assert_nothing_is_left(docker)
    assert has_line((folder / "logs/a.log").read_text(), pipeline.line)


def stall(process):
    """Slow a process as a slow disk would, so that the test need not write gigabytes."""
    time.sleep(0.02)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(("runtime", "number"), [("docker", TERM), ("host", INT), ("host", KILL)])
def test_a_signal_cuts_gathering_short_and_no_artifact_is_left_half_written(project, docker, pipeline, number):
    pipeline.gathering()
    pipeline.write()
    with started(project, "run", "later") as process:
        try:
            wait_until(lambda: list(project.latest.glob("artifacts/a/*")) or process.poll() is not None)
            process.send_signal(number)
            while process.poll() is None and "--- aborted" not in project.log("a"):
                stall(process)
            assert process.wait() == (-KILL if number == KILL else 128 + number)
        finally:
            process.kill()
    folder = project.latest.resolve()
    succeeded(project.run("next"))
    pipeline.assert_nothing_is_left(docker)
    assert not (folder / "artifacts/a/big").exists() and not list(folder.rglob("*.partial"))


@pytest.mark.parametrize(
    ("runtime", "moment"), [("docker", "step"), ("host", "step"), ("docker", "image_build"), ("host", "install")]
)
def test_a_timeout_fails_the_stage_and_leaves_nothing_but_the_logs(project, docker, pipeline, moment):
    getattr(pipeline, moment)()
    pipeline.stages["a"]["timeout"] = "2s"
    pipeline.write()
    result = project.run("later")
    assert (result.exit_code, result.stages["later"].status) == (1, "blocked")
    assert "failed: timed out after 2s" in project.log("a")
    pipeline.assert_nothing_is_left(docker)


@pytest.mark.parametrize("runtime", ["host"])
def test_waiting_for_a_lease_does_not_count_against_the_timeout(project, pipeline):
    pipeline.waiting_for_a_lease()
    pipeline.stages["a"]["timeout"] = "3s"
    pipeline.write()
    with started(project, "run", "a") as process:
        pipeline.wait_until_stuck(process)
        time.sleep(3)
        pipeline.held_leases.close()
        assert process.wait() == 0, project.log("a")


def test_the_next_run_removes_no_container_of_a_living_run_or_of_anyone_else(project, docker, image):
    project.configure({"a": {"image": image, "run": "echo ready; sleep 9999"}, "b": {"image": image, "run": "true"}})
    labels = [{}, {"ci-lib.owner": f"{uuid.uuid4().hex}-{uuid.uuid4().hex}"}]  # whose locks are out of sight
    with ExitStack() as stack:
        others = [docker.containers.create(image, "true", labels=own_labels) for own_labels in labels]
        for other in others:
            stack.callback(other.remove)
        living = stack.enter_context(started(project, "run", "a"))
        wait_for_line(project, living, "a", "ready")
        succeeded(project.run("b"))
        assert [container["State"] for container in our_containers(docker)] == ["running"]
        assert len(scratch(project)) == 1
        assert [docker.containers.get(other.id).status for other in others] == ["created", "created"]


def test_a_killed_runs_steps_on_the_host_end_without_waiting_for_the_next_run(project):
    sleep = unique_sleep()
    project.configure({"a": {"run": f"env -i {sleep} & echo ready; wait"}})
    with started(project, "run") as process:
        wait_for_line(project, process, "a", "ready")
        process.kill()
    wait_until(lambda: not processes_with(sleep.split()[1]))
    assert "ready" in log_so_far(project, "a")


def test_a_stop_ends_a_slow_git_and_what_it_started(project):
    sleep, stop = unique_sleep(), StopSignal()

    class StopsOnceStarted(Deadline):
        def check(self):
            if processes_with(sleep.replace(" ", "\0")):
                stop.request()
            stop.check()

    with pytest.raises(Interrupted):
        Repository(project.root, StopsOnceStarted()).run("-c", f"alias.slow=!{sleep}", "slow")
    wait_until(lambda: not processes_with(sleep.split()[1]))
