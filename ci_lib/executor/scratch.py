"""A run's foothold on this machine: its scratch folder, its snapshot, and clearing up after killed runs."""

import errno
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ci_lib.cache.access import StoreAccess
from ci_lib.errors import Fault, NodeFault, UsageError
from ci_lib.logs.stage_log import Listener
from ci_lib.runtime import ownership
from ci_lib.runtime.base import StageFolder
from ci_lib.system import files, locks
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.workspace.snapshot import STATE_FOLDER, take_snapshot

RUNTIMES = ("docker", "host")
# In an area, names an image whose root can hand the workspace back.
_IMAGE_NOTE = "image"


@dataclass(frozen=True)
class RunSettings:
    checkout: Path
    folder: Path  # the run's
    node: str
    runtime: str
    skip_missing_gpu: bool = False
    store_access: StoreAccess | None = None
    source: Path | None = None  # of the workspaces, if that is not the checkout
    signal_lag: float = 0  # the seconds by which a stop signal may reach the stage's processes before this one


@dataclass(frozen=True)
class RunContext:
    options: RunSettings
    owner: str
    scratch: Path
    stop: StopSignal
    listener: Listener

    @property
    def snapshot(self) -> Path:
        return self.scratch / "snapshot"

    @contextmanager
    def stage_folder(self, stage: str) -> Iterator[StageFolder]:
        stage_folder = StageFolder(self.scratch / "stages" / stage)
        try:
            stage_folder.root.mkdir(mode=0o700, parents=True)
            for folder in stage_folder.inputs, stage_folder.packages:
                folder.mkdir()
                folder.chmod(0o755)
            yield stage_folder
        finally:
            with suppress(OSError, Fault):  # what stays is tried again by the next run
                _remove_area(stage_folder, self.owner, self.stop)


def choose_runtime(name: str | None) -> str:
    chosen = name or os.environ.get("CI_LIB_RUNTIME") or RUNTIMES[0]
    if chosen not in RUNTIMES:
        raise UsageError(f"unknown runtime {chosen!r}; there are {' and '.join(RUNTIMES)}")
    return chosen


@contextmanager
def machine_errors() -> Iterator[None]:
    """The operating system's refusals are faults of the machine."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        full = "the disk is full: " if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        raise NodeFault(f"{full}{error.strerror or str(error)[:500]}{where}") from error


@contextmanager
def open_run_context(options: RunSettings, home: Path, stop: StopSignal, listener: Listener) -> Iterator[RunContext]:
    """Scratch space goes under `home`."""
    work = files.make_ignored_folder(home / STATE_FOLDER) / "work"
    with ownership.ownership() as name, _scratch_folder(work, name, stop) as scratch:
        ownership.clear_dead_processes()
        _clear_dead_scratch(work, name, stop)
        run_context = RunContext(options, name, scratch, stop, listener)
        take_snapshot(options.source or options.checkout, run_context.snapshot, Deadline(stop))
        yield run_context


@contextmanager
def _scratch_folder(work: Path, owner_name: str, stop: StopSignal) -> Iterator[Path]:
    while True:  # between its making and its locking, another run may take the folder for a dead run's
        lock = locks.Lock(work / uuid.uuid4().hex[:12])
        lock.path.mkdir(parents=True)
        if lock.try_acquire(create=False):
            break
        time.sleep(0.01)
    try:
        yield lock.path
    finally:
        _remove_scratch(lock.path, owner_name, stop)
        lock.release()


def _clear_dead_scratch(work: Path, owner_name: str, stop: StopSignal) -> None:
    for folder in work.iterdir():
        lock = locks.Lock(folder)
        with suppress(OSError):
            if lock.try_acquire(create=False):
                _remove_scratch(folder, owner_name, stop)
        lock.release()


def _remove_scratch(scratch: Path, owner_name: str, stop: StopSignal) -> None:
    with suppress(OSError, Fault):
        for root in scratch.glob("stages/*"):
            if (root / _IMAGE_NOTE).exists():
                from ci_lib.runtime.docker.engine import remove_orphans_if_reachable

                remove_orphans_if_reachable(stop)
            _remove_area(StageFolder(root), owner_name, stop)
        files.remove_tree(scratch)


def _remove_area(stage_folder: StageFolder, owner_name: str, stop: StopSignal) -> None:
    files.remove_tree(stage_folder.inputs)  # first, as it may hold secrets
    reclaim(stage_folder, owner_name, stop)
    for path in stage_folder.workspace, stage_folder.root:  # the image's note must outlast the workspace
        files.remove_tree(path)


def note_image(stage_folder: StageFolder, image: str) -> None:
    (stage_folder.root / _IMAGE_NOTE).write_text(image)


def reclaim(stage_folder: StageFolder, owner_name: str, stop: StopSignal) -> None:
    """Make whatever a container wrote as another user the caller's again."""
    note = stage_folder.root / _IMAGE_NOTE
    if note.exists() and stage_folder.workspace.exists() and _holds_foreign_files(stage_folder.workspace):
        from ci_lib.runtime.docker.engine import connect

        with connect(stop=stop) as engine:
            engine.restore_ownership(stage_folder.root, note.read_text(), owner_name)


def _holds_foreign_files(root: Path) -> bool:
    uid, pending = os.getuid(), [str(root)]
    try:
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.stat(follow_symlinks=False).st_uid != uid:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        return root.stat().st_uid != uid
    except PermissionError:
        return True
