"""Checks free disk space, before a stage starts and after it has failed."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ci_lib.config.fields import bytes_in
from ci_lib.errors import NodeFault, UsageError

_DEFAULT_MINIMUM = "1g"
_MEGABYTE = 1 << 20
# A disk with fewer free bytes than this counts as full.
_AS_GOOD_AS_FULL = _MEGABYTE


def minimum_free_bytes() -> int:
    """Return how many bytes must be free on each of a stage's disks before the stage may start."""
    setting = os.environ.get("CI_LIB_MIN_FREE_DISK") or _DEFAULT_MINIMUM
    if setting == "0":
        return 0
    try:
        return bytes_in(setting)
    except ValueError as error:
        raise UsageError(f"CI_LIB_MIN_FREE_DISK: {error}") from None


def require_space(folders: Iterable[Path]) -> None:
    """Raise a fault if the disk of any of the folders has too little space for a stage."""
    for folder, free_bytes in _free_space(folders):
        needed_bytes = minimum_free_bytes()
        if free_bytes < needed_bytes:
            raise NodeFault(
                f"only {free_bytes // _MEGABYTE:,} MB of disk are free for {folder}, "
                f"and a stage needs {needed_bytes // _MEGABYTE:,} MB",
                hint="Free some, or lower CI_LIB_MIN_FREE_DISK.",
            )


def blame_full_disk(folders: Iterable[Path], log_tail: bytes) -> None:
    """Raise a fault if a full disk explains why a stage failed."""
    # A compiler removes its partial file when the disk fills, so the disk alone may no longer show it.
    log_reports_full_disk = b"No space left on device" in log_tail
    for folder, free_bytes in _free_space(folders):
        is_full = free_bytes < _AS_GOOD_AS_FULL
        was_full = log_reports_full_disk and free_bytes < minimum_free_bytes()
        if is_full or was_full:
            raise NodeFault(f"the disk of {folder} is full: no space left on device")


def _free_space(folders: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    """Yield each folder with the bytes that can still be written to its disk."""
    for folder in folders:
        try:
            usage = os.statvfs(folder)
        except OSError:
            # The container engine's folder may be out of this process's sight.
            continue
        is_out_of_inodes = usage.f_files > 0 and usage.f_favail == 0
        if is_out_of_inodes:
            yield folder, 0
        else:
            yield folder, usage.f_bavail * usage.f_frsize
