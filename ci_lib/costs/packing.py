"""Packs the times of a run into one row, since a row for each file would make millions in a thousand builds.

A stage's files are named once, in pages, and numbered. A run's times are two lists of equal length: the steps from one
file's number to the next, and the milliseconds. Most steps are 1, and compress to almost nothing.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise

from ci_lib.costs.model import CompiledFile
from ci_lib.database import columns

# This keeps a page far below the size of statement that a MySQL server accepts.
FILES_IN_PAGE = 2_000


def pack_times(seconds_by_number: Mapping[int, float | None]) -> bytes:
    numbers = sorted(seconds_by_number)
    steps = [number - previous for previous, number in pairwise([0, *numbers])]
    milliseconds = [_as_milliseconds(seconds_by_number[number]) for number in numbers]
    return columns.pack([steps, milliseconds])


def _as_milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def unpack_milliseconds(content: bytes) -> dict[int, int | None]:
    """Return each file's time by its number. Lists that a later release has added are passed over."""
    steps, milliseconds, *_ = columns.unpack(content)
    return dict(zip(accumulate(steps), milliseconds, strict=True))


def unpack_files(first_number: int, content: bytes) -> dict[int, CompiledFile]:
    """Return the files of a page by their numbers."""
    entries = enumerate(columns.unpack(content), first_number)
    return {number: CompiledFile(source, object_name) for number, (source, object_name, *_) in entries}
