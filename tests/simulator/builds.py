"""A build while it runs, and what it leaves behind."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
import uuid
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.simulator import jvm


class Counts(NamedTuple):
    total: int
    failed: int
    skipped: int


@dataclass(frozen=True)
class Build:
    result: str
    number: int
    log: str = field(repr=False)
    artifacts: Path
    description: str | None
    stages: dict[str, str]
    nodes: list[tuple[str | None, str]]
    stashes: dict[str, list[str]]
    tests: Counts
    triggered: list[tuple[str, dict[str, object]]]
    credentials: list[tuple[str | None, str]]
    properties: dict[str, object]
    events: list[tuple[str, str]]
    flow_nodes: int = 0
    # The most `parallel` steps that were ever inside each other.
    deepest_parallel: int = 0


class Running:
    def __init__(self, folder, request, remember, timeout):
        self.number = request["number"]
        self._folder = folder
        self._agents = [agent["name"] for agent in request["agents"]]
        self._remember = remember
        self._timeout = timeout
        (folder / "archive").mkdir()
        (folder / "console.log").touch()
        cookie = uuid.uuid4().hex
        self._process = jvm.launch("build", folder, {**request, "cookie": cookie})
        # A lost agent's processes outlive the build, but must not outlive the test.
        weakref.finalize(self, _kill_processes_with, cookie)
        # A test that fails half-way must not leave its build running.
        self._stop = weakref.finalize(self, _stop, self._process)

    @property
    def log(self):
        return (self._folder / "console.log").read_bytes().decode(errors="replace")

    def wait_for(self, text, timeout=60):
        deadline = time.monotonic() + timeout
        while True:
            ended = self._process.poll() is not None
            if text in self.log:
                return
            if ended:
                raise AssertionError(f"the build ended without printing {text!r}:\n{self.wait().log}")
            if time.monotonic() > deadline:
                self._give_up(f"{text!r} was not printed within {timeout} s")
            time.sleep(0.02)

    def abort(self):
        self._send("abort")

    def disconnect(self, agent_name):
        """Lose the agent. Its processes live on, and Jenkins waits five minutes for it."""
        self._send(f"disconnect {self._known(agent_name)}")

    def reconnect(self, agent_name):
        self._send(f"reconnect {self._known(agent_name)}")

    def wait(self, timeout=None):
        timeout = timeout or self._timeout
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._give_up(f"the build did not end within {timeout} s")
        self._stop()
        shutil.rmtree(self._folder / "stashes", ignore_errors=True)
        report = jvm.read_report(self._folder)
        self._remember(report)
        build = Build(
            number=self.number,
            log=self.log,
            artifacts=self._folder / "archive",
            tests=Counts(**report["tests"]),
            properties=report["job_properties"],
            flow_nodes=report["flow_nodes"],
            deepest_parallel=report["deepest_parallel"],
            **{key: report[key] for key in ("result", "description", "stages", "stashes")},
            **{key: list(map(tuple, report[key])) for key in ("nodes", "triggered", "credentials", "events")},
        )
        if report["refusal"]:
            raise jvm.Refused(report["refusal"], build)
        return build

    def _known(self, agent_name):
        if agent_name not in self._agents:
            raise ValueError(f"there is no agent named {agent_name!r}")
        return agent_name

    def _send(self, command):
        # As on Jenkins, a command that comes after the end of the build does nothing.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{command}\n".encode())

    def _give_up(self, problem):
        self._stop()
        raise TimeoutError(f"{problem}:\n{self.log}") from None


def _stop(process):
    """The simulator kills what it started, and then itself, when its input ends."""
    process.stdin.close()
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _kill_processes_with(cookie):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if cookie.encode() in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
