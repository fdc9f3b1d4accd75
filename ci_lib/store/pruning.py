"""Freeing space beside running builds. See `pins` for why that is safe."""

import time
from collections import Counter

from ci_lib.errors import ServiceFault
from ci_lib.store import layout, pins
from ci_lib.store.backend import Backend, Item
from ci_lib.store.inventory import EntryFile, Inventory, read_shelves
from ci_lib.store.model import Pruned
from ci_lib.system.cancellation import Deadline

STALE_SECONDS = 86400
_BLOBS_A_NOTICE = 2000


def prune(
    backend: Backend, deadline: Deadline, *, older_than: float | None, max_size: int | None, dry_run: bool
) -> Pruned:
    now = time.time() if dry_run else pins.clock(backend, deadline)
    held = Inventory(backend, now, deadline)
    shelves, blobs = _choose(held, float("-inf") if older_than is None else now - older_than, max_size)
    partials = [item for item in backend.partials(layout.ROOT, deadline) if now - item.modified > STALE_SECONDS]
    if not dry_run:
        shelves = [shelved for shelved in shelves if _remove_entry(backend, held, shelved, deadline)]
        blobs = _remove_blobs(backend, held, blobs, now, deadline)
        for partial in partials:
            backend.discard(partial, deadline)
        _tidy(backend, held, shelves, now, deadline)
    freed = sum(shelved.item.size for shelved in shelves) + sum(blob.size for blob in blobs)
    return Pruned(
        entries=held.describe(shelves),
        damaged=sum(shelved.entry is None for shelved in shelves),
        blobs=len(blobs),
        partials=len(partials),
        freed=freed + sum(partial.size for partial in partials),
        left=held.size - freed,
    )


def _choose(held: Inventory, cutoff: float, max_size: int | None) -> tuple[list[EntryFile], list[Item]]:
    users = Counter(sha for shelved in held.shelves for sha in shelved.hashes)
    users.update(held.pinned)
    free = [shelved for shelved in held.shelves if not shelved.later and shelved.id not in held.pinned]
    size = held.size - sum(blob.size for sha, blob in held.blobs.items() if not users[sha])
    chosen = []
    for shelved in sorted(held.by_use(free), key=lambda shelved: shelved.entry is not None):
        if shelved.entry and held.last_used(shelved) > cutoff and (max_size is None or size <= max_size):
            break
        chosen.append(shelved)
        users.subtract(shelved.hashes)
        size -= shelved.item.size + sum(held.blobs[s].size for s in shelved.hashes if s in held.blobs and not users[s])
    return chosen, [blob for sha, blob in held.blobs.items() if not users[sha]]


def _remove_entry(backend: Backend, held: Inventory, shelved: EntryFile, deadline: Deadline) -> bool:
    """Unless a build has used or replaced it meanwhile."""
    deadline.check()
    place, mark = shelved.item.name, layout.used(shelved.item.name)
    if backend.stat(mark, deadline) != held.marks.get(mark) or backend.stat(place, deadline) != shelved.item:
        return False
    backend.delete(place, deadline)
    return True


def _remove_blobs(backend: Backend, held: Inventory, blobs: list[Item], now: float, deadline: Deadline) -> list[Item]:
    removed = []
    waiting, shelves = list(blobs), held.shelves
    while waiting:
        batch = {layout.hash_of(blob.name) for blob in waiting[-_BLOBS_A_NOTICE:]}
        with pins.prune_notice(backend, batch, deadline) as in_force:
            needed, _ = pins.read_pins(backend, now, deadline)
            shelves = read_shelves(backend, deadline, shelves)
            needed.update(sha for shelved in shelves for sha in shelved.hashes)
            if not in_force():
                raise ServiceFault(f"the store {backend.location} is too slow to be pruned safely; try again later")
            while waiting and (sha := layout.hash_of(waiting[-1].name)) in batch and in_force():
                deadline.check()
                blob = waiting.pop()
                if sha not in needed:
                    backend.delete(blob.name, deadline)
                    removed.append(blob)
    return removed


def _tidy(backend: Backend, held: Inventory, removed: list[EntryFile], now: float, deadline: Deadline) -> None:
    """Remove the marks of entries that are gone, and the pins and notices of processes that died."""
    kept = {layout.used(s.item.name) for s in held.shelves} - {layout.used(s.item.name) for s in removed}
    marks = [mark for name, mark in held.marks.items() if name not in kept]
    notices = [item for item in pins.ours(backend, layout.NOTICES, deadline) if now - item.modified > pins.HEED_SECONDS]
    for item in *marks, *held.expired_pins, *notices:
        deadline.check()
        if backend.stat(item.name, deadline) == item:
            backend.delete(item.name, deadline)
