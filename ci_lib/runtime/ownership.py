"""Who owns a container, a process or a scratch folder, and whether that owner still lives.

A lock tells, not a process id: an agent may itself be a container.
"""

import os
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.system import locks

# Every process of a host stage inherits this, so even a daemon that left its group is found.
MARKER = "CI_LIB_STAGE_ID"


@contextmanager
def ownership() -> Iterator[str]:
    """A name for this process, which `is_dead` answers for."""
    name = f"{locks.machine_identity()}-{uuid.uuid4().hex}"
    lock = locks.Lock(_lock_path(name))
    while not lock.try_acquire():
        time.sleep(0.01)
    try:
        yield name
    finally:
        lock.path.unlink(missing_ok=True)
        lock.release()


def _lock_path(owner: str) -> Path:
    return locks.machine_folder() / f"owner-{owner.rpartition('-')[2]}.lock"


def is_dead(owner: str) -> bool:
    """False too for an owner whose locks are out of sight, as those of another agent container are."""
    identity, _, own = owner.partition("-")
    return identity == locks.machine_identity() and own.isalnum() and not locks.is_held(_lock_path(owner))


def kill_marked(doomed: Callable[[str], bool]) -> None:
    """Kill the processes whose marker `doomed` accepts, and any that they start meanwhile."""
    for _ in range(50):
        found = [pid for pid, marker in _marked_processes() if doomed(marker)]
        if not found:
            return
        for pid in found:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _marked_processes() -> Iterator[tuple[int, str]]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            _, found, rest = (b"\0" + (folder / "environ").read_bytes()).partition(f"\0{MARKER}=".encode())
            if found and int(folder.name) != os.getpid():
                yield int(folder.name), rest.partition(b"\0")[0].decode(errors="replace")


def clear_dead_processes() -> None:
    kill_marked(lambda marker: is_dead(marker.partition("/")[0]))
    for path in locks.machine_folder().glob("owner-*.lock"):
        lock = locks.Lock(path)
        with suppress(OSError):  # another user's is theirs to remove
            if not locks.is_held(path) and lock.try_acquire(create=False):
                path.unlink()
        lock.release()
