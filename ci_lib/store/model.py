"""What the store holds besides files."""

from datetime import datetime

from ci_lib.results.base import Record
from ci_lib.results.run import StageResult

FORMAT = 1


class Entry(Record):
    """One pass of a stage. Its files are the packages and outputs of `result`."""

    format: int = FORMAT
    pipeline: str
    stage: str
    scope: str  # who may reuse it
    key: str
    parts: dict[str, str] = {}  # what the key was made of; none if the stage is not cached and only hands files on
    created: datetime
    run: str
    url: str | None = None
    commit: str | None = None
    result: StageResult


class Listed(Record):
    """An entry, as `cache list` shows it."""

    pipeline: str
    stage: str
    scope: str
    key: str
    reusable: bool
    run: str
    url: str | None
    commit: str | None
    created: datetime
    used: datetime
    size: int  # of its files, which other entries may share
    pinned: bool


class Listing(Record):
    location: str
    size: int
    entries: tuple[Listed, ...]  # the most recently used first
    unreadable: int  # entries that are damaged or of a later format


class Pruned(Record):
    """What a prune removed, or would remove."""

    entries: tuple[Listed, ...]
    damaged: int
    blobs: int
    partials: int
    freed: int
    left: int
