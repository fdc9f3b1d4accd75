"""Frees space in a store while builds are using it. See `pins` for why that is safe."""

import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from ci_lib.errors import ServiceFault
from ci_lib.store import layout, pins
from ci_lib.store.backend import Backend, Item
from ci_lib.store.entries import own_items
from ci_lib.store.inventory import EntryFile, Inventory, read_entry_files
from ci_lib.store.model import PruneResult
from ci_lib.system.cancellation import Deadline

# An unfinished write that has not grown for a day has lost its writer.
STALE_SECONDS = 24 * 60 * 60
_BLOBS_PER_NOTICE = 2000


@dataclass(frozen=True)
class _Garbage:
    """What a prune has chosen to remove, or has removed."""

    entry_files: list[EntryFile]
    blobs: list[Item]
    partials: list[Item]


def prune(
    backend: Backend, deadline: Deadline, *, older_than: float | None, max_size: int | None, dry_run: bool
) -> PruneResult:
    """Remove what `Store.prune` describes, or only report it in a dry run."""
    # Reading the store's clock means writing to the store, which a dry run must not do.
    now = time.time() if dry_run else pins.store_time(backend, deadline)
    inventory = Inventory(backend, now, deadline)
    cutoff = float("-inf") if older_than is None else now - older_than

    space = _SpaceForecast(inventory)
    entry_files = _choose_entries(inventory, space, cutoff, max_size)
    garbage = _Garbage(entry_files, space.unreferenced_blobs(), _stale_partials(backend, now, deadline))
    if not dry_run:
        garbage = _remove(backend, inventory, garbage, now, deadline)
    return _summarize(inventory, garbage)


class _SpaceForecast:
    """Tracks the size that the store will have as entries are chosen. A blob goes with the last entry that names it."""

    def __init__(self, inventory: Inventory) -> None:
        self._blobs_by_hash = inventory.blobs_by_hash
        # A pin counts as a reference that is never dropped.
        self._references = Counter(inventory.pins.targets)
        for entry_file in inventory.entry_files:
            self._references.update(entry_file.blob_hashes)
        self.size = inventory.size - sum(blob.size for blob in self.unreferenced_blobs())

    def drop(self, entry_file: EntryFile) -> None:
        self.size -= entry_file.item.size
        for sha256 in entry_file.blob_hashes:
            self._references[sha256] -= 1
            if self._references[sha256] == 0 and sha256 in self._blobs_by_hash:
                self.size -= self._blobs_by_hash[sha256].size

    def unreferenced_blobs(self) -> list[Item]:
        return [blob for sha256, blob in self._blobs_by_hash.items() if self._references[sha256] == 0]


def _choose_entries(
    inventory: Inventory, space: _SpaceForecast, cutoff: float, max_size: int | None
) -> list[EntryFile]:
    """Choose the damaged entries, those not used since `cutoff`, and more until `max_size` is met.

    Every chosen entry is dropped from `space`.
    """
    removable = [entry_file for entry_file in inventory.entry_files if _is_removable(inventory, entry_file)]
    removable = inventory.least_recently_used_first(removable)
    damaged = [entry_file for entry_file in removable if entry_file.entry is None]
    readable = [entry_file for entry_file in removable if entry_file.entry is not None]

    chosen = []
    for entry_file in damaged:
        chosen.append(entry_file)
        space.drop(entry_file)
    for entry_file in readable:
        is_recent = inventory.last_used(entry_file) > cutoff
        store_fits = max_size is None or space.size <= max_size
        if is_recent and store_fits:
            break
        chosen.append(entry_file)
        space.drop(entry_file)
    return chosen


def _is_removable(inventory: Inventory, entry_file: EntryFile) -> bool:
    return not entry_file.has_later_format and not inventory.is_pinned(entry_file)


def _stale_partials(backend: Backend, now: float, deadline: Deadline) -> list[Item]:
    partials = backend.partials(layout.ROOT, deadline)
    return [partial for partial in partials if now - partial.modified > STALE_SECONDS]


def _remove(backend: Backend, inventory: Inventory, chosen: _Garbage, now: float, deadline: Deadline) -> _Garbage:
    """Remove what was chosen, except what a build has come to need meanwhile. Return what was really removed."""
    removed_entry_files = []
    for entry_file in chosen.entry_files:
        deadline.check()
        if _is_untouched(backend, inventory, entry_file, deadline):
            backend.delete(entry_file.item.name, deadline)
            removed_entry_files.append(entry_file)
    removed_blobs = _remove_blobs(backend, inventory, chosen.blobs, now, deadline)
    for partial in chosen.partials:
        backend.discard(partial, deadline)
    _remove_leftovers(backend, inventory, removed_entry_files, now, deadline)
    return _Garbage(removed_entry_files, removed_blobs, chosen.partials)


def _is_untouched(backend: Backend, inventory: Inventory, entry_file: EntryFile, deadline: Deadline) -> bool:
    """Return whether no build has used or replaced the entry since the inventory was read."""
    marker_path = entry_file.use_marker_path
    if backend.stat(marker_path, deadline) != inventory.use_markers_by_path.get(marker_path):
        return False
    return backend.stat(entry_file.item.name, deadline) == entry_file.item


def _remove_blobs(
    backend: Backend, inventory: Inventory, blobs: list[Item], now: float, deadline: Deadline
) -> list[Item]:
    """Remove those of the blobs that no pin and no entry names, a batch under each notice. Return the removed ones."""
    removed = []
    pending = {layout.blob_hash(blob.name): blob for blob in blobs}
    entry_files = inventory.entry_files
    while pending:
        batch = list(islice(pending, _BLOBS_PER_NOTICE))
        with pins.prune_notice(backend, batch, deadline) as notice:
            # The pins are read after the notice is posted, and before the entries. `Inventory` says why.
            needed_hashes = set(pins.read_pins(backend, now, deadline).targets)
            entry_files = read_entry_files(backend, deadline, known=entry_files)
            for entry_file in entry_files:
                needed_hashes |= entry_file.blob_hashes
            if not notice.is_active():
                raise ServiceFault(f"the store {backend.location} is too slow to be pruned safely; try again later")
            for sha256 in batch:
                if not notice.is_active():
                    # The rest of the batch stays pending, for the next notice.
                    break
                deadline.check()
                blob = pending.pop(sha256)
                if sha256 not in needed_hashes:
                    backend.delete(blob.name, deadline)
                    removed.append(blob)
    return removed


def _remove_leftovers(
    backend: Backend, inventory: Inventory, removed_entry_files: list[EntryFile], now: float, deadline: Deadline
) -> None:
    """Remove the use markers of entries that are gone, and the pins and notices of processes that died."""
    leftovers = _orphaned_use_markers(inventory, removed_entry_files)
    leftovers += inventory.pins.expired
    leftovers += _expired_notices(backend, now, deadline)
    for item in leftovers:
        deadline.check()
        # A build may have written it again since it was listed.
        if backend.stat(item.name, deadline) == item:
            backend.delete(item.name, deadline)


def _orphaned_use_markers(inventory: Inventory, removed_entry_files: list[EntryFile]) -> list[Item]:
    needed_paths = {entry_file.use_marker_path for entry_file in inventory.entry_files}
    needed_paths -= {entry_file.use_marker_path for entry_file in removed_entry_files}
    return [marker for path, marker in inventory.use_markers_by_path.items() if path not in needed_paths]


def _expired_notices(backend: Backend, now: float, deadline: Deadline) -> list[Item]:
    notices = own_items(backend, layout.NOTICES, deadline)
    return [notice for notice in notices if now - notice.modified > pins.NOTICE_EXPIRY_SECONDS]


def _summarize(inventory: Inventory, garbage: _Garbage) -> PruneResult:
    entry_bytes = sum(entry_file.item.size for entry_file in garbage.entry_files)
    blob_bytes = sum(blob.size for blob in garbage.blobs)
    partial_bytes = sum(partial.size for partial in garbage.partials)
    readable_entries = inventory.describe(garbage.entry_files)
    return PruneResult(
        entries=readable_entries,
        damaged=len(garbage.entry_files) - len(readable_entries),
        blobs=len(garbage.blobs),
        partials=len(garbage.partials),
        freed=entry_bytes + blob_bytes + partial_bytes,
        # The inventory's size never included the partials.
        left=inventory.size - entry_bytes - blob_bytes,
    )
