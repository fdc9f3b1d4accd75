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
    """The numbers of tests that the step `junit` has recorded."""

    total: int
    failed: int
    skipped: int


@dataclass(frozen=True)
class Build:
    """A build that has ended."""

    result: str
    number: int
    log: str = field(repr=False)
    # The folder of the archived files.
    artifacts: Path
    description: str | None
    # Each stage's result, by its name.
    stages: dict[str, str]
    # The stage and the agent of each `node` step, in order.
    nodes: list[tuple[str | None, str]]
    # The files in each stash, by its name.
    stashes: dict[str, list[str]]
    tests: Counts
    # The job and the parameters of each `build` step.
    triggered: list[tuple[str, dict[str, object]]]
    # The stage and the id of each credential that was bound.
    credentials: list[tuple[str | None, str]]
    # The job's parameters, triggers and options, as the step `properties` left them.
    properties: dict[str, object]
    # A pair of "start" or "end" and a stage's name, each time that one of them happens.
    events: list[tuple[str, str]]
    flow_nodes: int = 0
    # The most `parallel` steps that were ever inside each other.
    deepest_parallel: int = 0


class Running:
    """A build that has started. `remember` is called with the simulator's report once it has ended."""

    def __init__(self, folder, request, remember, timeout):
        self.number = request["number"]
        self._folder = folder
        self._agents = [agent["name"] for agent in request["agents"]]
        self._remember = remember
        self._timeout = timeout
        (folder / "archive").mkdir()
        (folder / "console.log").touch()
        # Every process of the build has this in its environment.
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
        """Wait until the console holds the text."""
        deadline = time.monotonic() + timeout
        while True:
            # This is asked before the log is read, so that the last lines of a build are not missed.
            has_ended = self._process.poll() is not None
            if text in self.log:
                return
            if has_ended:
                raise AssertionError(f"the build ended without printing {text!r}:\n{self.wait().log}")
            if time.monotonic() > deadline:
                self._give_up(f"{text!r} was not printed within {timeout} s")
            time.sleep(0.02)

    def abort(self):
        self._send("abort")

    def disconnect(self, agent_name):
        """Lose the agent. Its processes live on, and Jenkins waits five minutes for it."""
        self._require_agent(agent_name)
        self._send(f"disconnect {agent_name}")

    def reconnect(self, agent_name):
        self._require_agent(agent_name)
        self._send(f"reconnect {agent_name}")

    def wait(self, timeout=None):
        """Wait for the end, and return the Build. Raise Refused if the script did what Jenkins does not allow."""
        timeout = timeout or self._timeout
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._give_up(f"the build did not end within {timeout} s")
        self._stop()
        shutil.rmtree(self._folder / "stashes", ignore_errors=True)
        report = jvm.read_report(self._folder)
        self._remember(report)
        build = self._build_from(report)
        if report["refusal"]:
            raise jvm.Refused(report["refusal"], build)
        return build

    def _build_from(self, report):
        def pairs(key):
            return [tuple(pair) for pair in report[key]]

        return Build(
            result=report["result"],
            number=self.number,
            log=self.log,
            artifacts=self._folder / "archive",
            description=report["description"],
            stages=report["stages"],
            nodes=pairs("nodes"),
            stashes=report["stashes"],
            tests=Counts(**report["tests"]),
            triggered=pairs("triggered"),
            credentials=pairs("credentials"),
            properties=report["job_properties"],
            events=pairs("events"),
            flow_nodes=report["flow_nodes"],
            deepest_parallel=report["deepest_parallel"],
        )

    def _require_agent(self, agent_name):
        if agent_name not in self._agents:
            raise ValueError(f"there is no agent named {agent_name!r}")

    def _send(self, command):
        # As on Jenkins, a command that comes after the end of the build does nothing.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{command}\n".encode())

    def _give_up(self, problem):
        self._stop()
        raise TimeoutError(f"{problem}:\n{self.log}") from None


def _stop(process):
    # The simulator kills what it started, and then itself, when its input ends.
    process.stdin.close()
    try:
        process.wait(timeout=30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _kill_processes_with(cookie):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if cookie.encode() in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
