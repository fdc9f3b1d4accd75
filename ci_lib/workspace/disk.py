"""Checks free disk space, before a stage starts and while it runs."""

import errno
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_lib.config.fields import bytes_in
from ci_lib.errors import NodeFault, UsageError

_DEFAULT_MINIMUM = "1g"
_MEGABYTE = 1 << 20
# A disk with fewer free bytes than this counts as full.
_AS_GOOD_AS_FULL = _MEGABYTE
_SECONDS_BETWEEN_LOOKS = 0.2
_FULL_DISK_MESSAGES = (b"No space left on device", b"no space left on device", b"ENOSPC")
_QUOTA_MESSAGE = b"Disk quota exceeded"
_QUOTA_PROBE_BYTES = 64 * _MEGABYTE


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


class DiskWatch:
    """Remembers how full a stage's disks have been, since the space may be free again by the time that it fails."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self._least_free_bytes: dict[Path, int] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        has_ended = threading.Event()

        def watch() -> None:
            while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
                self._look()

        # Nobody waits for the thread, since a disk on the network may never answer.
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def blame_if_full(self, log_tail: bytes) -> None:
        """Raise a fault if a full disk explains why the stage failed."""
        # A compiler removes its partial file when the disk fills, so the moment may have fallen between two looks.
        log_reports_full_disk = any(message in log_tail for message in _FULL_DISK_MESSAGES)
        for folder, free_bytes in _free_space(self._folders):
            least_free_bytes = min(free_bytes, self._least_free_bytes.get(folder, free_bytes))
            was_nearly_full = least_free_bytes < minimum_free_bytes()
            if least_free_bytes < _AS_GOOD_AS_FULL or (log_reports_full_disk and was_nearly_full):
                state = "is full" if free_bytes < minimum_free_bytes() else "was full while the stage ran"
                raise NodeFault(f"the disk of {folder} {state}: no space left on device")
        if _QUOTA_MESSAGE in log_tail:
            # Free space does not show a user's quota.
            _require_quota(self._folders)

    def _look(self) -> None:
        for folder, free_bytes in _free_space(self._folders):
            self._least_free_bytes[folder] = min(free_bytes, self._least_free_bytes.get(folder, free_bytes))


def _require_quota(folders: Iterable[Path]) -> None:
    """Raise a fault if this user's quota on any of the folders' disks is used up."""
    for folder in folders:
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                os.posix_fallocate(file.fileno(), 0, _QUOTA_PROBE_BYTES)
        except OSError as error:
            if error.errno == errno.EDQUOT:
                raise NodeFault(f"the disk of {folder} is full: this user's quota is used up") from error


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
