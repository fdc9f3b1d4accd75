"""How builds and prunes keep out of each other's way without a lock, which neither S3 nor every NFS has.

A build writes its pins, then reads the notices. A prune writes a notice of the blobs that it means to remove, then
reads the pins. So at least one of them sees the other: the prune spares the blob, or the build waits for the prune to
end before it looks for the blob.
"""

import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ci_lib.errors import CiLibError
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Item
from ci_lib.store.entries import own_items, read_small
from ci_lib.store.model import Entry
from ci_lib.system.cancellation import Deadline

# A run that dies never releases its pins, so they expire after a week.
PIN_SECONDS = 7 * 24 * 60 * 60
# A prune removes blobs for this long after it has posted their notice.
NOTICE_ACTIVE_SECONDS = 60
# Builds wait for a notice until it is this old, which allows for the prune's last request being slow.
NOTICE_EXPIRY_SECONDS = 300
_NOTICE_REMOVAL_SECONDS = 5


@dataclass(frozen=True)
class Pins:
    """The pins of all runs."""

    # The blobs' hashes and the entries' ids that a live pin protects.
    targets: frozenset[str]
    expired: tuple[Item, ...]


@dataclass(frozen=True)
class PruneNotice:
    """A notice that this process has posted."""

    # This time is by `time.monotonic`.
    posted_at: float

    def is_active(self) -> bool:
        """Return whether it is still safe to remove the blobs that the notice names."""
        return time.monotonic() - self.posted_at < NOTICE_ACTIVE_SECONDS


def pin(backend: Backend, run_id: str, entry: Entry, deadline: Deadline) -> None:
    """Protect an entry and its blobs from every prune, once this returns. The blobs may have gone already."""
    entry_id = layout.entry_id(layout.path_of(entry))
    blob_hashes = entry.blob_hashes
    for target in (entry_id, *blob_hashes):
        backend.write(layout.pin_path(run_id, target), (), 0, deadline)
    if blob_hashes:
        _wait_for_prunes_of(backend, blob_hashes, deadline)


def _wait_for_prunes_of(backend: Backend, blob_hashes: frozenset[str], deadline: Deadline) -> None:
    """Wait for every prune that has announced one of these blobs, since it may have missed the new pins."""
    for notice in own_items(backend, layout.NOTICES, deadline):
        content = read_small(backend, notice.name, deadline)
        announced_hashes = content.decode(errors="replace").split()
        if blob_hashes.intersection(announced_hashes):
            _wait_until_removed_or_expired(backend, notice, deadline)


def _wait_until_removed_or_expired(backend: Backend, notice: Item, deadline: Deadline) -> None:
    waiting_since = time.monotonic()
    notice_age = max(0, store_time(backend, deadline) - notice.modified)
    expires_at = waiting_since + NOTICE_EXPIRY_SECONDS - notice_age
    while time.monotonic() < expires_at and backend.stat(notice.name, deadline) is not None:
        deadline.sleep_briefly()


def release(backend: Backend, run_id: str, deadline: Deadline) -> None:
    """Remove all of a run's pins."""
    for pin_item in own_items(backend, layout.pin_prefix(run_id), deadline):
        backend.delete(pin_item.name, deadline)


def read_pins(backend: Backend, now: float, deadline: Deadline) -> Pins:
    targets = set()
    expired = []
    for pin_item in own_items(backend, layout.PINS, deadline):
        if now - pin_item.modified < PIN_SECONDS:
            targets.add(layout.pin_target(pin_item.name))
        else:
            expired.append(pin_item)
    return Pins(frozenset(targets), tuple(expired))


@contextmanager
def prune_notice(backend: Backend, blob_hashes: Collection[str], deadline: Deadline) -> Iterator[PruneNotice]:
    """Announce, for the length of the block, that these blobs are about to be removed."""
    notice = PruneNotice(posted_at=time.monotonic())
    content = "\n".join(blob_hashes).encode()
    with _temporary_notice(backend, content, deadline):
        yield notice


def store_time(backend: Backend, deadline: Deadline) -> float:
    """Return the time by the store's clock, so that a machine with a wrong clock sees no live pin as expired."""
    # The only way to read that clock is to write something and look at its time.
    with _temporary_notice(backend, b"", deadline) as name:
        empty_notice = backend.stat(name, deadline)
    if empty_notice is None:
        return time.time()
    return empty_notice.modified


@contextmanager
def _temporary_notice(backend: Backend, content: bytes, deadline: Deadline) -> Iterator[str]:
    """Write a notice, yield its name, and remove it when the block ends."""
    name = layout.NOTICES + uuid.uuid4().hex
    try:
        backend.write(name, [content], len(content), deadline)
        yield name
    finally:
        # The caller's deadline may be what ended the block. A notice that cannot be removed expires by itself.
        with suppress(CiLibError, OSError):
            backend.delete(name, Deadline(seconds=_NOTICE_REMOVAL_SECONDS))
