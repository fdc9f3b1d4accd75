"""Keeps `ci-lib agent` alive exactly as long as Jenkins waits for it.

Jenkins detaches a step's process from its agent, so that the process outlives a restart of either.
When Jenkins gives a lost agent up, it has no way left to stop the process, which would go on and
keep its GPU. So the process looks for signs that it was abandoned, and then ends itself.
"""

import hashlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum
from pathlib import Path

from inotify_simple import INotify, flags

from ci_lib.config.fields import seconds_in
from ci_lib.errors import NodeFault, UsageError
from ci_lib.jenkins.protocol import MOST_ATTEMPTS, REQUEST, RUN, SHORTEST_SILENCE_SECONDS
from ci_lib.system import files, locks
from ci_lib.system.cancellation import POLL_SECONDS, format_seconds
from ci_lib.workspace.snapshot import STATE_FOLDER

# Jenkins waits 5 minutes for a lost agent. The rest is for a restart of the controller.
_DEFAULT_ORPHAN_TIMEOUT = "15m"
_CHECK_SECONDS = 0.5
_TAKEOVER_SECONDS = 60
_HEARTBEATS_PER_LIMIT = 3


class Abandonment(Enum):
    """How a process learnt that Jenkins no longer waits for it."""

    WORKSPACE_REUSED = "Jenkins has given this workspace to another stage"
    RETRIED = "Jenkins has started this stage again"
    OUTPUT_UNREAD = "Jenkins has not read this stage's output within CI_LIB_ORPHAN_TIMEOUT"


class Supervisor:
    """Prints a heartbeat while this process is silent, and sends it SIGTERM once it is abandoned."""

    def __init__(self, name: str, attempt: int, say: Callable[[str], None]) -> None:
        self.abandonment: Abandonment | None = None
        self._name = name
        self._attempt = attempt
        self._say = say
        self._request = _identity_of(REQUEST)
        self._started = time.monotonic()
        self._done = threading.Event()

    @property
    def owns_workspace(self) -> bool:
        """Whether the run's folder is still this process's to write to."""
        return _identity_of(REQUEST) == self._request

    @contextmanager
    def supervising(self) -> Iterator[None]:
        orphan_seconds = _orphan_seconds()
        with ExitStack() as held:
            held.enter_context(self._announcing_attempt())
            held.enter_context(_taking_over_workspace(self._say))
            console = held.enter_context(closing(_Console()))
            watcher = threading.Thread(target=self._watch, args=(console, orphan_seconds), daemon=True)
            watcher.start()
            held.callback(watcher.join)
            held.callback(self._done.set)
            yield

    def _watch(self, console: "_Console", orphan_seconds: int) -> None:
        # Jenkins reads only when there is something new, so the heartbeat serves both limits.
        heartbeat_seconds = min(orphan_seconds, SHORTEST_SILENCE_SECONDS) / _HEARTBEATS_PER_LIMIT
        while not self._done.wait(_CHECK_SECONDS):
            console.refresh()
            self.abandonment = self._find_abandonment(console, orphan_seconds)
            if self.abandonment:
                self._say(f"{self._name} stops: {self.abandonment.value}")
                os.kill(os.getpid(), signal.SIGTERM)
                return
            if console.silent_seconds >= heartbeat_seconds:
                self._say(f"{self._name} is still running after {format_seconds(time.monotonic() - self._started)}")
                console.note_output()

    def _find_abandonment(self, console: "_Console", orphan_seconds: int) -> Abandonment | None:
        if not self.owns_workspace:
            return Abandonment.WORKSPACE_REUSED
        later_attempts = range(self._attempt + 1, MOST_ATTEMPTS + 1)
        if any(locks.is_held(self._attempt_path(number)) for number in later_attempts):
            return Abandonment.RETRIED
        if console.unread_seconds > orphan_seconds:
            return Abandonment.OUTPUT_UNREAD
        return None

    @contextmanager
    def _announcing_attempt(self) -> Iterator[None]:
        """Hold a lock by which an earlier attempt on this machine, in any workspace, sees this one."""
        self._lock_folder = locks.machine_folder()
        lock = locks.Lock(self._attempt_path(self._attempt))
        # An earlier attempt that is looking at the lock makes it busy for an instant.
        _acquire_within(lock, seconds=1)
        try:
            yield
        finally:
            with suppress(OSError):
                lock.path.unlink()
            lock.release()

    def _attempt_path(self, number: int) -> Path:
        build = [os.environ.get(variable, "") for variable in ("JENKINS_URL", "JOB_NAME", "BUILD_NUMBER")]
        stage_hash = hashlib.sha256(os.fsencode("\n".join([*build, self._name]))).hexdigest()[:16]
        return self._lock_folder / f"attempt-{stage_hash}-{number}.lock"


class _Console:
    """This process's output, which Jenkins keeps in a file on the agent and reads every few seconds."""

    def __init__(self) -> None:
        self._size = 0
        self._last_output = time.monotonic()
        self._last_read: float | None = None
        self._reads: INotify | None = None
        # A machine may have run out of watches. The other signs of abandonment still work then.
        with suppress(OSError):
            self._reads = INotify()
            path = f"/proc/self/fd/{sys.stdout.fileno()}"
            # A pipe's reader is a process on the agent, which says nothing about the controller.
            if os.path.isfile(path):
                self._reads.add_watch(path, flags.ACCESS)

    def close(self) -> None:
        if self._reads:
            self._reads.close()

    def refresh(self) -> None:
        size = os.fstat(sys.stdout.fileno()).st_size
        if size != self._size:
            self._size = size
            self.note_output()
        if self._reads and self._reads.read(timeout=0):
            self._last_read = time.monotonic()

    def note_output(self) -> None:
        self._last_output = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_output

    @property
    def unread_seconds(self) -> float:
        """The time since the last read. It is 0 until one was seen, since some file systems report none."""
        if self._last_read is None:
            return 0
        return time.monotonic() - self._last_read


@contextmanager
def _taking_over_workspace(say: Callable[[str], None]) -> Iterator[None]:
    """Wait until an abandoned stage in this workspace has ended, and remove what it wrote meanwhile."""
    lock = locks.Lock(files.make_ignored_folder(Path.cwd() / STATE_FOLDER) / "agent.lock")
    if not lock.try_acquire():
        say("waiting for an abandoned stage in this workspace to end")
        if not _acquire_within(lock, _TAKEOVER_SECONDS):
            raise NodeFault(
                f"an abandoned stage still runs in {Path.cwd()}, and did not end within "
                f"{format_seconds(_TAKEOVER_SECONDS)}. Kill the process that holds {lock.path}."
            )
    try:
        for folder in "logs", "artifacts", "tests", "junit":
            files.remove_tree(RUN / folder)
        yield
    finally:
        lock.release()


def _acquire_within(lock: locks.Lock, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not lock.try_acquire():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _identity_of(path: Path) -> tuple[int, int] | None:
    """Return what tells a file from a later one of the same name, or None if there is none."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def _orphan_seconds() -> int:
    try:
        return seconds_in(os.environ.get("CI_LIB_ORPHAN_TIMEOUT") or _DEFAULT_ORPHAN_TIMEOUT)
    except ValueError as error:
        raise UsageError(f"CI_LIB_ORPHAN_TIMEOUT: {error}") from None
