"""Removes old runs from `.ci-lib/runs`."""

import math
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.local.run_folder import KEEP_FILE
from ci_lib.system.cancellation import StopSignal
from ci_lib.system.folder_locks import FolderLock
from ci_lib.system.locks import CannotLock
from ci_lib.workspace.snapshot import STATE_FOLDER

_KEEP_VARIABLE = "CI_LIB_KEEP_RUNS"
_FEWEST_RUNS_KEPT = 10
_MOST_RUNS_KEPT = 100
_KEPT_SECONDS = 30 * 24 * 3600
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


def prune_runs(checkout: Path, stop: StopSignal, *, spared: Path | None = None) -> None:
    """Remove the runs that are too old or too many. The latest stays, and so do `spared` and any that is running."""
    state_folder = checkout / STATE_FOLDER
    kept_paths = {os.path.realpath(path) for path in (state_folder / "latest", spared) if path}
    for folder in _expired(_newest_first(state_folder / "runs")):
        if stop.signal:
            return
        if os.path.realpath(folder) not in kept_paths:
            _remove_unless_running(folder)


def chosen_run_count() -> float | None:
    """Return how many runs the user has asked to keep, whatever their age, or None for the usual rule."""
    setting = os.environ.get(_KEEP_VARIABLE)
    if not setting:
        return None
    if setting == "all":
        return math.inf
    if not setting.isdecimal():
        raise UsageError(f"{_KEEP_VARIABLE} is {setting!r}", hint="Set it to a number of runs, or to 'all'.")
    return int(setting)


def _newest_first(runs_folder: Path) -> list[Path]:
    """Return the folders that ci-lib named itself and that are not marked to be kept. An id starts with its time."""
    folders = [folder for folder in runs_folder.glob("*") if _RUN_ID.fullmatch(folder.name)]
    return sorted((folder for folder in folders if not os.path.lexists(folder / KEEP_FILE)), reverse=True)


def _expired(folders: list[Path]) -> list[Path]:
    chosen_count = chosen_run_count()
    expired = []
    for position, folder in enumerate(folders, 1):
        if chosen_count is not None:
            is_expired = position > chosen_count
        else:
            is_expired = position > _MOST_RUNS_KEPT or (position > _FEWEST_RUNS_KEPT and _is_old(folder))
        if is_expired:
            expired.append(folder)
    return expired


def _is_old(folder: Path) -> bool:
    try:
        return time.time() - folder.stat().st_mtime > _KEPT_SECONDS
    except OSError:
        # Another run may just have removed it.
        return False


def _remove_unless_running(folder: Path) -> None:
    lock = FolderLock(folder)
    # Another user's run stays. What cannot be removed is tried again by the next run.
    with suppress(OSError, CannotLock):
        has_ended = (folder / "run.json").exists() and not folder.is_symlink()
        is_locked = lock.try_acquire() if has_ended else lock.try_acquire_if_abandoned()
        if is_locked:
            lock.remove_folder()
    lock.release_for_another_try()
