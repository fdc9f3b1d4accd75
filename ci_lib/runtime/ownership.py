"""Tells who owns a container, a process or a scratch folder, and whether that owner is still alive.

An owner is one ci-lib process, and is alive as long as it holds its lock. A process id would not do, since an
agent may itself be a container. An owner's name is the machine's identity, a hyphen, and a random id.
"""

import os
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.system import locks

# Every process of a stage on the host inherits this variable, so even a daemon that left its process group
# can be found. Its value, the marker, is "owner/stage".
MARKER_VARIABLE = "CI_LIB_STAGE_ID"
_MARKER_ASSIGNMENT = f"\0{MARKER_VARIABLE}=".encode()

_MOST_NAMES_TRIED = 20
_KILL_ROUNDS = 50
_PAUSE_SECONDS = 0.01


@contextmanager
def ownership() -> Iterator[str]:
    """Yield a new owner's name for this process. `is_dead` is false of that name until the block ends."""
    name, lock = _lock_new_name()
    try:
        yield name
    finally:
        lock.path.unlink(missing_ok=True)
        lock.release()


def _lock_new_name() -> tuple[str, locks.Lock]:
    # Another run may take a new lock first, for a dead owner's. Trying another name saves waiting for that run.
    for _ in range(_MOST_NAMES_TRIED):
        name = f"{locks.machine_identity()}-{uuid.uuid4().hex}"
        lock = locks.Lock(_lock_path(name))
        if lock.try_acquire():
            return name, lock
    raise locks.CannotLock(
        f"no new file in {locks.machine_folder()} can be locked",
        hint="Set CI_LIB_LOCK_DIR to a folder on a local disk.",
    )


def is_dead(owner: str) -> bool:
    """Return whether the owner is known to have ended.

    That is never known of an owner whose locks are out of sight, as those of another agent's container are.
    """
    machine, _, random_id = owner.partition("-")
    if machine != locks.machine_identity() or not random_id.isalnum():
        return False
    return not locks.is_held(_lock_path(owner))


def _lock_path(owner: str) -> Path:
    random_id = owner.rpartition("-")[2]
    return locks.machine_folder() / f"owner-{random_id}.lock"


def clear_dead_processes() -> None:
    """Kill the processes that dead owners left running on the host, and remove those owners' lock files."""
    kill_marked(_has_dead_owner)
    for path in locks.machine_folder().glob("owner-*.lock"):
        lock = locks.Lock(path)
        # Another user's lock file is theirs to remove.
        with suppress(OSError, locks.CannotLock):
            if not locks.is_held(path) and lock.try_acquire(create=False):
                path.unlink()
        lock.release()


def _has_dead_owner(marker: str) -> bool:
    owner = marker.partition("/")[0]
    return is_dead(owner)


def kill_marked(should_kill: Callable[[str], bool]) -> None:
    """Kill the processes whose marker `should_kill` accepts, and any that they start meanwhile."""
    for _ in range(_KILL_ROUNDS):
        pids = [pid for pid, marker in _marked_processes() if should_kill(marker)]
        if not pids:
            return
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(_PAUSE_SECONDS)


def _marked_processes() -> Iterator[tuple[int, str]]:
    """Yield the id and the marker of each process that has one, other than this process."""
    for process_folder in Path("/proc").glob("[0-9]*"):
        marker = _read_marker(process_folder)
        if marker is None:
            continue
        pid = int(process_folder.name)
        if pid != os.getpid():
            yield pid, marker


def _read_marker(process_folder: Path) -> str | None:
    try:
        # With a null byte put first, one comes before every variable.
        environment = b"\0" + (process_folder / "environ").read_bytes()
    except OSError:
        return None
    _, assignment, rest = environment.partition(_MARKER_ASSIGNMENT)
    if not assignment:
        return None
    value = rest.partition(b"\0")[0]
    return value.decode(errors="replace")
