"""The folder in which a local run leaves its logs, artifacts, packages and `run.json`."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.system import files
from ci_lib.system.locks import Lock, is_held
from ci_lib.workspace.snapshot import STATE_FOLDER

# The marker keeps the folder out of git and out of workspaces, and shows that its contents may be replaced.
_MARKER_NAME = ".gitignore"
_MARKER_TEXT = "# A run of ci-lib\n*\n"
_WRITTEN_BY_A_RUN = ("run.json", "logs", "artifacts", "packages", "outputs", "report")

# A file that is still being written is named with a dot, the 32 digits of a UUID, and ".partial".
_PARTIAL_FILE_GLOB = "." + "[0-9a-f]" * 32 + ".partial"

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
    lock = Lock(folder)
    if not lock.try_acquire(create=False):
        raise UsageError(f"another run is writing to {folder}", hint="Wait for it, or choose another --out.")
    try:
        _claim_folder(folder)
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


def _claim_folder(folder: Path) -> None:
    """Empty the folder of a previous run, or mark an empty one as a run's. Refuse any other folder."""
    marker = folder / _MARKER_NAME
    is_from_a_run = marker.is_file() and marker.read_bytes() == _MARKER_TEXT.encode()
    if is_from_a_run:
        for name in _WRITTEN_BY_A_RUN:
            files.remove_tree(folder / name)
        for partial_file in folder.glob(_PARTIAL_FILE_GLOB):
            partial_file.unlink()
    elif any(folder.iterdir()):
        raise UsageError(f"{folder} holds files that are not from a run", hint="Give --out an empty or a new folder.")
    else:
        files.write_text(marker, _MARKER_TEXT)


def _clean_up_after_killed_runs(state_folder: Path) -> None:
    """Remove the hidden files that runs were still writing when they were killed."""
    for folder in state_folder.glob("runs/*"):
        with suppress(OSError):
            if _is_of_killed_run(folder):
                for partial_file in list(folder.rglob(_PARTIAL_FILE_GLOB)):
                    partial_file.unlink()


def _is_of_killed_run(folder: Path) -> bool:
    if (folder / "run.json").exists():
        return False
    # A run locks its folder before it writes the marker, so a marked folder without a lock has lost its run.
    return (folder / _MARKER_NAME).exists() and not is_held(folder)


def _point_latest_at(target: Path, state_folder: Path) -> None:
    # Renaming replaces the old link in one step, so that `latest` is never missing.
    new_symlink = _new_partial_path(state_folder)
    new_symlink.symlink_to(target)
    new_symlink.replace(state_folder / "latest")
