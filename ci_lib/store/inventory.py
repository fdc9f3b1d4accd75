"""All that a store holds."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone

from ci_lib.store import entries, layout, pins
from ci_lib.store.backend import Backend, Item
from ci_lib.store.model import Entry, Listed, Listing
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class EntryFile:
    """A file in an entry's place. Without an `entry` it is damaged, or a later release wrote it."""

    item: Item
    entry: Entry | None
    later: bool
    hashes: frozenset[str]

    @property
    def id(self) -> str:
        return layout.entry_id(self.item.name)


def read_shelves(backend: Backend, deadline: Deadline, known: Iterable[EntryFile] = ()) -> list[EntryFile]:
    """Every entry. Those that are `known` are read again only if they changed."""
    unchanged = {shelved.item: shelved for shelved in known}
    return [
        unchanged.get(item) or _read(backend, item, deadline) for item in pins.ours(backend, layout.ENTRIES, deadline)
    ]


def _read(backend: Backend, item: Item, deadline: Deadline) -> EntryFile:
    data = entries.read_small(backend, item.name, deadline)
    if entry := entries.parse(data, item.name):
        return EntryFile(item, entry, False, frozenset(file.sha256 for file in entry.result.files))
    if entries.is_later(data):  # any hash in it may name a blob
        return EntryFile(item, None, True, frozenset(layout.SHA256.findall(data.decode(errors="replace"))))
    return EntryFile(item, None, False, frozenset())


class Inventory:
    def __init__(self, backend: Backend, now: float, deadline: Deadline) -> None:
        self.blobs = {layout.hash_of(item.name): item for item in pins.ours(backend, layout.BLOBS, deadline)}
        self.marks = {item.name: item for item in pins.ours(backend, layout.USED, deadline)}
        # A build pins, writes its entry and releases, so in this order one of the two is seen.
        self.pinned, self.expired_pins = pins.read_pins(backend, now, deadline)
        self.shelves = read_shelves(backend, deadline)
        self.size = sum(item.size for item in self.blobs.values()) + sum(each.item.size for each in self.shelves)

    def last_used(self, shelved: EntryFile) -> float:
        return max(shelved.item.modified, self.marks.get(layout.used(shelved.item.name), shelved.item).modified)

    def by_use(self, shelves: Iterable[EntryFile]) -> list[EntryFile]:
        """The least recently used first."""
        return sorted(shelves, key=lambda s: (self.last_used(s), s.entry.created.timestamp() if s.entry else 0))

    def describe(self, shelves: Iterable[EntryFile]) -> tuple[Listed, ...]:
        return tuple(
            Listed(
                **entry.model_dump(include={"pipeline", "stage", "scope", "key", "run", "url", "commit", "created"}),
                reusable=bool(entry.parts),
                used=datetime.fromtimestamp(self.last_used(shelved), timezone.utc),
                size=sum(file.size for file in entry.result.files),
                pinned=shelved.id in self.pinned,
            )
            for shelved in shelves
            if (entry := shelved.entry)
        )


def listing(backend: Backend, deadline: Deadline) -> Listing:
    held = Inventory(backend, time.time(), deadline)
    listed = held.describe(reversed(held.by_use(held.shelves)))
    return Listing(
        location=backend.location, size=held.size, entries=listed, unreadable=len(held.shelves) - len(listed)
    )
