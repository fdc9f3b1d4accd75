"""Free disk space, before a stage and after it failed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ci_lib.config.fields import bytes_in
from ci_lib.errors import NodeFault, UsageError

_DEFAULT_MINIMUM = "1g"
_AS_GOOD_AS_FULL = 1 << 20


def minimum() -> int:
    setting = os.environ.get("CI_LIB_MIN_FREE_DISK") or _DEFAULT_MINIMUM
    try:
        return 0 if setting == "0" else bytes_in(setting)
    except ValueError as error:
        raise UsageError(f"CI_LIB_MIN_FREE_DISK: {error}") from None


def _free(folders: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    for folder in folders:
        with suppress(OSError):  # the engine's folder may be out of sight
            usage = os.statvfs(folder)
            out_of_inodes = usage.f_files and not usage.f_favail
            yield folder, 0 if out_of_inodes else usage.f_bavail * usage.f_frsize


def require_space(folders: Iterable[Path]) -> None:
    for folder, free in _free(folders):
        if free < minimum():
            raise NodeFault(
                f"only {free >> 20:,} MB of disk are free for {folder}, and a stage needs {minimum() >> 20:,} MB. "
                "Free some, or lower CI_LIB_MIN_FREE_DISK."
            )


def blame_full_disk(folders: Iterable[Path], log_tail: bytes) -> None:
    """Raise a fault if a full disk explains a failure. A compiler removes its partial file, so look at the log too."""
    complained = b"No space left on device" in log_tail
    for folder, free in _free(folders):
        if free < _AS_GOOD_AS_FULL or (complained and free < minimum()):
            raise NodeFault(f"the disk of {folder} is full: no space left on device")
