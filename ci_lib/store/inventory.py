"""Reads all that a store holds, for listing it and for pruning it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone

from ci_lib.store import entries, layout, pins
from ci_lib.store.backend import Backend, Item
from ci_lib.store.model import Entry, ListedEntry, Listing
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class EntryFile:
    """A file at an entry's path. If it has no `entry`, it is damaged, or a later release wrote it."""

    item: Item
    entry: Entry | None
    has_later_format: bool
    # The blobs that must stay for as long as this file does.
    blob_hashes: frozenset[str]

    @property
    def id(self) -> str:
        return layout.entry_id(self.item.name)

    @property
    def use_marker_path(self) -> str:
        return layout.use_marker_path(self.item.name)


def read_entry_files(backend: Backend, deadline: Deadline, known: Iterable[EntryFile] = ()) -> list[EntryFile]:
    """Return every entry file of the store. Those that are `known` are read again only if they have changed."""
    known_by_item = {entry_file.item: entry_file for entry_file in known}
    entry_files = []
    for item in entries.own_items(backend, layout.ENTRIES, deadline):
        if item in known_by_item:
            entry_files.append(known_by_item[item])
        else:
            entry_files.append(_read_entry_file(backend, item, deadline))
    return entry_files


def _read_entry_file(backend: Backend, item: Item, deadline: Deadline) -> EntryFile:
    content = entries.read_small(backend, item.name, deadline)
    entry = entries.parse(content, item.name)
    if entry is not None:
        return EntryFile(item, entry, has_later_format=False, blob_hashes=entry.blob_hashes)
    if entries.has_later_format(content):
        # This release cannot tell which fields name blobs, so any hash in the file may.
        hashes = layout.SHA256.findall(content.decode(errors="replace"))
        return EntryFile(item, entry=None, has_later_format=True, blob_hashes=frozenset(hashes))
    return EntryFile(item, entry=None, has_later_format=False, blob_hashes=frozenset())


class Inventory:
    """The blobs, use markers, pins and entries that a store held when it was read. Pins expire relative to `now`."""

    def __init__(self, backend: Backend, now: float, deadline: Deadline) -> None:
        blobs = entries.own_items(backend, layout.BLOBS, deadline)
        self.blobs_by_hash = {layout.blob_hash(blob.name): blob for blob in blobs}
        use_markers = entries.own_items(backend, layout.USED, deadline)
        self.use_markers_by_path = {marker.name: marker for marker in use_markers}
        # A build pins, writes its entry, and then releases its pins. Reading the pins before the entries therefore
        # sees at least one of the two.
        self.pins = pins.read_pins(backend, now, deadline)
        self.entry_files = read_entry_files(backend, deadline)

    @property
    def size(self) -> int:
        """The bytes of all blobs and entry files."""
        blob_bytes = sum(blob.size for blob in self.blobs_by_hash.values())
        entry_bytes = sum(entry_file.item.size for entry_file in self.entry_files)
        return blob_bytes + entry_bytes

    def is_pinned(self, entry_file: EntryFile) -> bool:
        return entry_file.id in self.pins.targets

    def last_used(self, entry_file: EntryFile) -> float:
        """Return when the entry was last written or reused, by the store's clock."""
        written = entry_file.item.modified
        marker = self.use_markers_by_path.get(entry_file.use_marker_path)
        if marker is None:
            return written
        return max(written, marker.modified)

    def least_recently_used_first(self, entry_files: Iterable[EntryFile]) -> list[EntryFile]:
        def recency(entry_file: EntryFile) -> tuple[float, float]:
            # S3 counts in whole seconds, so the entry's own time breaks ties.
            created = entry_file.entry.created.timestamp() if entry_file.entry else 0
            return self.last_used(entry_file), created

        return sorted(entry_files, key=recency)

    def describe(self, entry_files: Iterable[EntryFile]) -> tuple[ListedEntry, ...]:
        """Return the readable entries among these files, as `cache list` shows them."""
        descriptions = []
        for entry_file in entry_files:
            if entry_file.entry is not None:
                descriptions.append(self._describe_entry(entry_file, entry_file.entry))
        return tuple(descriptions)

    def _describe_entry(self, entry_file: EntryFile, entry: Entry) -> ListedEntry:
        return ListedEntry(
            pipeline=entry.pipeline,
            stage=entry.stage,
            scope=entry.scope,
            key=entry.key,
            reusable=entry.is_reusable,
            run=entry.run,
            url=entry.url,
            commit=entry.commit,
            created=entry.created,
            used=datetime.fromtimestamp(self.last_used(entry_file), timezone.utc),
            size=sum(file.size for file in entry.result.files),
            pinned=self.is_pinned(entry_file),
        )


def list_store(backend: Backend, deadline: Deadline) -> Listing:
    # This goes by the machine's clock, since reading the store's would mean writing to it.
    inventory = Inventory(backend, time.time(), deadline)
    oldest_first = inventory.least_recently_used_first(inventory.entry_files)
    readable_entries = inventory.describe(reversed(oldest_first))
    return Listing(
        location=backend.location,
        size=inventory.size,
        entries=readable_entries,
        unreadable=len(inventory.entry_files) - len(readable_entries),
    )
