"""What the store holds besides files, and what it reports about itself."""

from datetime import datetime

from ci_lib.results.base import Record
from ci_lib.results.run import StageResult

FORMAT = 1


class Entry(Record):
    """One pass of a stage. Its files are the packages and outputs of `result`."""

    format: int = FORMAT
    pipeline: str
    stage: str
    # The scope decides which runs may reuse the entry.
    scope: str
    key: str
    # What the key was made of. It is empty if the stage is not cached, and only hands files on.
    parts: dict[str, str] = {}
    created: datetime
    run: str
    url: str | None = None
    commit: str | None = None
    result: StageResult

    @property
    def is_reusable(self) -> bool:
        """Whether a later run may use the entry in place of running the stage."""
        return bool(self.parts)

    @property
    def blob_hashes(self) -> frozenset[str]:
        return frozenset(file.sha256 for file in self.result.files)


class ListedEntry(Record):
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
    # The bytes of its files, which other entries may share.
    size: int
    pinned: bool


class Listing(Record):
    """What a store holds, as `cache list` shows it."""

    location: str
    size: int
    # The most recently used entry comes first.
    entries: tuple[ListedEntry, ...]
    # How many more entries are damaged, or of a later format.
    unreadable: int


class PruneResult(Record):
    """What a prune removed, or would remove."""

    entries: tuple[ListedEntry, ...]
    # These three count the damaged entries, the blobs and the abandoned writes that went.
    damaged: int
    blobs: int
    partials: int
    # These two are in bytes.
    freed: int
    left: int
