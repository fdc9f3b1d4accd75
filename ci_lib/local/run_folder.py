"""The folder in which a local run leaves its logs, artifacts, packages and `run.json`."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.system import files, walking
from ci_lib.system.folder_locks import LOCK_FILE, FolderLock
from ci_lib.system.locks import CannotLock
from ci_lib.workspace.snapshot import STATE_FOLDER

# The marker keeps the folder out of git and out of workspaces, and shows that its contents may be replaced.
_MARKER_NAME = ".gitignore"
_MARKER_TEXT = "# A run of ci-lib\n*\n"
_WRITTEN_BY_A_RUN = ("run.json", "logs", "artifacts", "packages", "outputs", "tests", "report")
# A run's folder that has this file is never pruned.
KEEP_FILE = ".keep"

# A file that is still being written is named with a dot, the 32 digits of a UUID, and ".partial".
_PARTIAL_FILE = re.compile(r"\.[0-9a-f]{32}\.partial")

_RESERVED_BYTES_PER_RUN = 64 * 1024
_RESERVED_BYTES_PER_STAGE = 2 * 1024


@contextmanager
def open_run_folder(checkout: Path, run_id: str, out: Path | None, *, becomes_latest: bool = True) -> Iterator[Path]:
    """Lock and yield the run's folder, emptied of any previous run. That is `out`, or a new one in `.ci-lib/runs`.

    With `becomes_latest`, the symbolic link `.ci-lib/latest` points at it.
    """
    state_folder = files.make_ignored_folder(checkout / STATE_FOLDER)
    if out:
        folder = out.resolve()
        latest_target = folder
    else:
        latest_target = Path("runs", run_id)
        folder = state_folder / latest_target

    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out needs a folder, and {out} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    # This comes first, since locking writes a file.
    _refuse_users_folder(folder)
    lock = FolderLock(folder)
    if not lock.try_acquire():
        raise UsageError(f"another run is writing to {folder}", hint="Wait for it, or choose another --out.")
    try:
        _claim_folder(folder)
        if out and folder.parent.parent.name == STATE_FOLDER:
            (folder / KEEP_FILE).touch()
        _clean_up_after_killed_runs(state_folder)
        if becomes_latest:
            _point_latest_at(latest_target, state_folder)
        yield folder
    finally:
        lock.release()


@contextmanager
def reserve_space_for_result(folder: Path, stage_count: int) -> Iterator[None]:
    """Occupy the disk space that `run.json` will need until the block ends, in case a log fills the disk."""
    placeholder = _new_partial_path(folder)
    size = _RESERVED_BYTES_PER_RUN + _RESERVED_BYTES_PER_STAGE * stage_count
    try:
        # The bytes are random because a file system may compress any others.
        placeholder.write_bytes(os.urandom(size))
        yield
    finally:
        placeholder.unlink(missing_ok=True)


def _new_partial_path(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex}.partial"


def _is_marked(folder: Path) -> bool:
    marker = folder / _MARKER_NAME
    return marker.is_file() and marker.read_bytes() == _MARKER_TEXT.encode()


def _refuse_users_folder(folder: Path) -> None:
    """Raise a usage error unless the folder is empty or a run's. A run may have been killed before it marked it."""
    if _is_marked(folder):
        return
    for path in folder.iterdir():
        if path.name != LOCK_FILE and not _PARTIAL_FILE.fullmatch(path.name):
            raise UsageError(
                f"{folder} holds files that are not from a run", hint="Give --out an empty or a new folder."
            )


def _claim_folder(folder: Path) -> None:
    """Empty the folder of a previous run, or mark a new one as a run's."""
    if not _is_marked(folder):
        files.write_text(folder / _MARKER_NAME, _MARKER_TEXT)
    for name in _WRITTEN_BY_A_RUN:
        files.remove_tree(folder / name)
    _remove_partial_files(folder)


def _clean_up_after_killed_runs(state_folder: Path) -> None:
    """Remove the hidden files that runs were still writing when they were killed."""
    for folder in state_folder.glob("runs/*"):
        lock = FolderLock(folder)
        with suppress(OSError, CannotLock):
            if _is_unfinished(folder) and lock.try_acquire_if_abandoned():
                _remove_partial_files(folder)
        lock.release_for_another_try()


def _is_unfinished(folder: Path) -> bool:
    # A run locks its folder before it writes the marker, so this never takes the lock from one that is starting.
    return _is_marked(folder) and not (folder / "run.json").exists()


def _remove_partial_files(folder: Path) -> None:
    for entry in walking.walk(folder, on_error=walking.ignore_error):
        if _PARTIAL_FILE.fullmatch(os.path.basename(entry.name)):
            (folder / entry.name).unlink()


def _point_latest_at(target: Path, state_folder: Path) -> None:
    # Renaming replaces the old link in one step, so that `latest` is never missing.
    new_symlink = _new_partial_path(state_folder)
    new_symlink.symlink_to(target)
    new_symlink.replace(state_folder / "latest")
