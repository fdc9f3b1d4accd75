"""A run's scratch folder on this machine, its stages' folders, and clearing up after runs that were killed."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.errors import Fault
from ci_lib.executor.context import RunContext, RunSettings
from ci_lib.logs.listener import Listener
from ci_lib.packages.relocation import remove_aliases
from ci_lib.plan.model import Job, Plan
from ci_lib.runtime import all_runtimes, ownership
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.system.folder_locks import FolderLock
from ci_lib.system.locks import CannotLock
from ci_lib.workspace.folder import StageFolder
from ci_lib.workspace.snapshot import STATE_FOLDER, take_snapshot

_MOST_FOLDERS_TRIED = 20


@contextmanager
def open_run_context(
    settings: RunSettings, plan: Plan, jobs: Iterable[Job], home: Path, stop: StopSignal, listener: Listener
) -> Iterator[RunContext]:
    """Make a scratch folder under `home`, and take into it as much of a snapshot as these jobs of the plan need."""
    scratch_root = files.make_ignored_folder(home / STATE_FOLDER) / "work"
    with ownership.ownership() as owner, _scratch_folder(scratch_root, owner, stop) as scratch:
        ownership.clear_dead_processes()
        _remove_scratch_of_dead_runs(scratch_root, owner, stop)
        run_context = RunContext(settings, owner, home, scratch, stop, listener)
        if any(job.action == "run" and job.stage.checkout for job in jobs):
            source = settings.source or settings.checkout
            take_snapshot(source, run_context.snapshot, Deadline(stop), listener.warning, plan.project.cone)
        else:
            _write_dockerfiles(plan, run_context.snapshot)
        yield run_context


@contextmanager
def open_scratch_folder(home: Path, stop: StopSignal) -> Iterator[Path]:
    """Make a scratch folder under `home` for work that runs no stage in it. A later run removes it if this cannot."""
    scratch_root = files.make_ignored_folder(home / STATE_FOLDER) / "work"
    with ownership.ownership() as owner, _scratch_folder(scratch_root, owner, stop) as scratch:
        _remove_scratch_of_dead_runs(scratch_root, owner, stop)
        yield scratch


def _write_dockerfiles(plan: Plan, snapshot: Path) -> None:
    snapshot.mkdir()
    for name, text in plan.dockerfiles.items():
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).write_bytes(text.encode())


@contextmanager
def open_stage_folder(run_context: RunContext, job: Job) -> Iterator[StageFolder]:
    """Make a stage's private folder, and remove it afterwards."""
    stage_folder = StageFolder(run_context.scratch / "stages" / job.id, job.root)
    try:
        stage_folder.root.mkdir(mode=0o700, parents=True)
        for folder in stage_folder.inputs, stage_folder.packages:
            folder.mkdir()
            folder.chmod(0o755)
        yield stage_folder
    finally:
        # The next run tries again to remove what stays.
        with suppress(OSError, Fault):
            remove_aliases(stage_folder)
            _remove_stage_folder(stage_folder, run_context.owner, run_context.stop)


def restore_ownership(stage_folder: StageFolder, owner: str, stop: StopSignal) -> None:
    """Make this user the owner of everything in the stage's workspace, whichever runtime the stage had."""
    for runtime in all_runtimes():
        runtime.restore_ownership(stage_folder, owner, stop)


@contextmanager
def _scratch_folder(scratch_root: Path, owner: str, stop: StopSignal) -> Iterator[Path]:
    lock = _make_locked_folder(scratch_root)
    try:
        yield lock.folder
    finally:
        _remove_scratch(lock, owner, stop)


def _make_locked_folder(parent: Path) -> FolderLock:
    # Between the making of a folder and its locking, another run may take it for a dead run's and remove it.
    for _ in range(_MOST_FOLDERS_TRIED):
        lock = FolderLock(parent / uuid.uuid4().hex[:12])
        lock.folder.mkdir(parents=True)
        if lock.try_acquire():
            return lock
    raise CannotLock(f"no new folder in {parent} can be locked", hint="Run in a checkout on a local disk.")


def _remove_scratch_of_dead_runs(scratch_root: Path, owner: str, stop: StopSignal) -> None:
    for scratch in scratch_root.iterdir():
        stop.check()
        lock = FolderLock(scratch)
        with suppress(OSError, CannotLock):
            if lock.try_acquire_if_abandoned():
                _remove_scratch(lock, owner, stop)


def _remove_scratch(lock: FolderLock, owner: str, stop: StopSignal) -> None:
    """Remove a locked scratch folder as far as possible, and release its lock."""
    with suppress(OSError, Fault):
        # A stage's folder is left only if the stage did not end cleanly, so something may still write to it.
        left_behind = list(lock.folder.glob("stages/*"))
        if left_behind:
            for runtime in all_runtimes():
                runtime.remove_orphans(stop)
        for root in left_behind:
            _remove_stage_folder(StageFolder(root), owner, stop)
        lock.remove_folder()
    lock.release_for_another_try()


def _remove_stage_folder(stage_folder: StageFolder, owner: str, stop: StopSignal) -> None:
    # The inputs go first, as they may hold secrets.
    files.remove_tree(stage_folder.inputs)
    restore_ownership(stage_folder, owner, stop)
    # The root goes last, as it holds what a runtime needs to restore the workspace's ownership.
    files.remove_tree(stage_folder.workspace)
    files.remove_tree(stage_folder.root)
