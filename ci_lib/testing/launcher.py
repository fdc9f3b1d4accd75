"""Runs several processes side by side in a stage's session.

A command of the session costs a round trip to the container engine, which takes longer than many a test. So one bash
script stays in the session, and starts processes on request. It talks through named pipes among the stage's inputs,
and needs nothing of the image but bash, grep and coreutils.
"""

import os
import selectors
import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources import files as resource_files

from ci_lib.errors import SetupFault, StageFailed, TimedOut
from ci_lib.runtime.base import Output, Session
from ci_lib.system import files
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

_START_SECONDS = 60
_STOP_SECONDS = 2
_PIPE_BYTES = 1 << 16
# A pipe holds 16 times as much at most, so further output comes from a process that outlived its test.
_MOST_READS_AFTER_EXIT = 32
# A process's script finds the path of its report's pipe in this variable of the shell.
REPORT = '"$ci_lib_report"'
# It finds the path of the pipe that `Launcher.send` writes to in this one.
MESSAGES = '"$ci_lib_messages"'
# It may write into this folder, which is removed when the launcher stops.
SCRATCH = '"$ci_lib_scratch"'


def _discard(_data: bytes) -> None:
    pass


@dataclass(frozen=True)
class Command:
    """A bash script to run in the workspace, and where what it produces goes."""

    script: str
    on_exit: Callable[[int], None]
    on_output: Output = _discard
    # It gets what the script writes to the file `REPORT`.
    on_report: Output | None = None
    # Whether the script reads the file `MESSAGES`.
    reads_messages: bool = False
    # Whether to search all processes for the daemons that it left, which costs milliseconds. If not, they live until
    # the launcher stops.
    kills_daemons: bool = False


@dataclass
class Process:
    """A command that has been started."""

    number: int
    command: Command
    # The process's id in the session, once the launcher has told it.
    pid: int | None = None
    is_killed: bool = False
    pipes: dict[int, Output] = field(default_factory=dict)
    message_pipe: int | None = None


@contextmanager
def open_launcher(session: Session, deadline: Deadline) -> Iterator["Launcher"]:
    """Start a launcher. Leaving the block kills whatever it still runs."""
    with ExitStack() as cleanup:
        yield Launcher(session, deadline, cleanup)


class Launcher:
    """Starts processes, and passes their output and their ends to callbacks whenever `wait` is called."""

    def __init__(self, session: Session, deadline: Deadline, cleanup: ExitStack) -> None:
        self._session = session
        self._deadline = deadline
        self._processes: dict[int, Process] = {}
        self._started_count = 0
        self._is_ready = False
        self._has_ended = False
        self._unfinished_event = b""

        self._folder = session.stage_folder.inputs / f"tests-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir()
        self._folder.chmod(0o755)
        cleanup.callback(files.remove_tree, self._folder)
        self._selector = cleanup.enter_context(selectors.DefaultSelector())
        # This end only reads, so that it sees the end of the file if the launcher dies.
        self._events = self._open_pipe("events", os.O_RDONLY)
        cleanup.callback(os.close, self._events)
        self._selector.register(self._events, selectors.EVENT_READ)
        self._requests = self._open_pipe("requests", os.O_RDWR)
        cleanup.callback(self._stop)
        self._start_script()

    @property
    def running_count(self) -> int:
        return len(self._processes)

    def write_file(self, name: str, text: str, mode: int = 0o644) -> str:
        """Write a file for processes to read, and return its path as they see it."""
        path = self._folder / name
        path.write_bytes(text.encode(errors="surrogateescape"))
        path.chmod(mode)
        return self._session.path(path)

    def start(self, command: Command) -> Process:
        self._started_count += 1
        process = Process(self._started_count, command)
        self._processes[process.number] = process
        script = command.script
        if command.on_report:
            self._listen(process, "report", command.on_report)
            report = self._session.path(self._folder / f"{process.number}.report")
            script = f"ci_lib_report={shlex.quote(report)}\n{script}"
        if command.reads_messages:
            process.message_pipe = self._open_pipe(f"{process.number}.messages", os.O_RDWR)
            messages = self._session.path(self._folder / f"{process.number}.messages")
            script = f"ci_lib_messages={shlex.quote(messages)}\n{script}"
        self._listen(process, "output", command.on_output)
        self.write_file(f"{process.number}.sh", script)
        request = "start-swept" if command.kills_daemons else "start"
        self._request(f"{request} {process.number}")
        return process

    def send(self, process: Process, line: str) -> None:
        """Write a short line to a process that waits for one in the file `MESSAGES`."""
        assert process.message_pipe is not None
        os.write(process.message_pipe, f"{line}\n".encode())

    def kill(self, process: Process) -> None:
        """Kill a process and all that it has started. Its `on_exit` is still called."""
        if not process.is_killed and process.pid is not None:
            self._request(f"kill {process.number} {process.pid}")
        process.is_killed = True

    def wait(self) -> None:
        """Wait a moment for output or for a process to end, and make the calls that are due."""
        self._deadline.check()
        ready_pipes = [key for key, _ in self._selector.select(POLL_SECONDS)]
        for pipe in ready_pipes:
            if pipe.fd != self._events:
                _read_once(pipe.fd, pipe.data)
        # Events come last, since an exit closes the pipes of its process.
        if any(pipe.fd == self._events for pipe in ready_pipes):
            self._handle_events()
        if self._has_ended:
            # If the container is gone, the runtime raises the fault that says so.
            self._session.capture("true", self._deadline)
            raise StageFailed("the process that starts the tests was killed, most likely by one of them")

    def _open_pipe(self, name: str, access: int) -> int:
        path = self._folder / name
        os.mkfifo(path)
        # The container may run as any user. On this machine the stage's folder is closed to others.
        path.chmod(0o666)
        return os.open(path, access | os.O_NONBLOCK)

    def _listen(self, process: Process, kind: str, output: Output) -> None:
        # A pipe that this end may write to as well shows no end of file while the process opens and closes it.
        pipe = self._open_pipe(f"{process.number}.{kind}", os.O_RDWR)
        process.pipes[pipe] = output
        self._selector.register(pipe, selectors.EVENT_READ, output)

    def _request(self, line: str) -> None:
        os.write(self._requests, f"{line}\n".encode())

    def _start_script(self) -> None:
        script = self.write_file("launcher.sh", (resource_files(__package__) / "launcher.sh").read_text())
        arguments = shlex.join([script, self._session.path(self._folder)])
        self._session.capture(f'set -m; "$BASH" {arguments} </dev/null >/dev/null 2>&1 &', self._deadline)
        try:
            with self._deadline.paused(_START_SECONDS) as start_deadline:
                while not self._is_ready:
                    start_deadline.check()
                    self._read_events_for_a_moment()
        except TimedOut:
            raise SetupFault(
                "the process that starts the tests does not answer",
                hint="Its container must share named pipes with this machine, which one in a virtual machine does not.",
            ) from None

    def _read_events_for_a_moment(self) -> None:
        if self._selector.select(POLL_SECONDS):
            self._handle_events()

    def _handle_events(self) -> None:
        try:
            data = os.read(self._events, _PIPE_BYTES)
        except BlockingIOError:
            return
        self._has_ended = not data
        *lines, self._unfinished_event = (self._unfinished_event + data).split(b"\n")
        for line in lines:
            self._handle_event(line.decode(errors="replace").split())

    def _handle_event(self, words: list[str]) -> None:
        match words:
            case ["ready"]:
                self._is_ready = True
            case ["started", number, pid]:
                process = self._processes[int(number)]
                process.pid = int(pid)
                if process.is_killed:
                    self._request(f"kill {number} {pid}")
            case ["exited", number, status]:
                self._finish(self._processes.pop(int(number)), int(status))

    def _finish(self, process: Process, status: int) -> None:
        try:
            for pipe, output in process.pipes.items():
                _read_rest(pipe, output)
        finally:
            self._release(process)
        process.command.on_exit(status)

    def _release(self, process: Process) -> None:
        for pipe in process.pipes:
            self._selector.unregister(pipe)
            os.close(pipe)
        if process.message_pipe is not None:
            os.close(process.message_pipe)
        for suffix in ("sh", "output", "report", "messages"):
            (self._folder / f"{process.number}.{suffix}").unlink(missing_ok=True)

    def _stop(self) -> None:
        """Kill what still runs, and wait a moment until the launcher has ended. No callback is called any more."""
        for process in self._processes.values():
            self.kill(process)
            self._release(process)
        os.close(self._requests)
        stop_deadline = Deadline(seconds=_STOP_SECONDS)
        with suppress(TimedOut):
            while self._is_ready and not self._has_ended:
                stop_deadline.check()
                if self._selector.select(POLL_SECONDS):
                    self._has_ended = not os.read(self._events, _PIPE_BYTES)


def _read_once(pipe: int, output: Output) -> bool:
    """Pass on what a pipe holds, and return whether it held anything."""
    try:
        data = os.read(pipe, _PIPE_BYTES)
    except BlockingIOError:
        return False
    output(data)
    return True


def _read_rest(pipe: int, output: Output) -> None:
    for _ in range(_MOST_READS_AFTER_EXIT):
        if not _read_once(pipe, output):
            return
