"""How builds and prunes keep out of each other's way without a lock, which neither S3 nor every NFS has.

A build writes its pins, then reads the notices. A prune writes a notice of the blobs that it means to remove, then
reads the pins. So at least one of them sees the other: the prune spares the blob, or the build waits for the prune to
end before it looks for the blob.
"""

import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from ci_lib.errors import CiLibError
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Item
from ci_lib.store.entries import read_small
from ci_lib.store.model import Entry
from ci_lib.system.cancellation import Deadline

PIN_SECONDS = 7 * 86400
# A prune acts on a notice for the first span. Builds heed it for the second, which allows for a slow last request.
ACT_SECONDS = 60
HEED_SECONDS = 300


def ours(backend: Backend, prefix: str, deadline: Deadline) -> list[Item]:
    return [item for item in backend.items(prefix, deadline) if layout.is_ours(item.name)]


def pin(backend: Backend, run: str, entry: Entry, deadline: Deadline) -> None:
    """From now on no prune removes the entry's blobs. They may have gone already."""
    hashes = {file.sha256 for file in entry.result.files}
    for target in layout.entry_id(layout.place_of(entry)), *hashes:
        backend.write(layout.pins_of(run) + target, (), 0, deadline)
    for notice in ours(backend, layout.NOTICES, deadline) if hashes else ():
        if not hashes.isdisjoint(read_small(backend, notice.name, deadline).decode(errors="replace").split()):
            _wait_out(backend, notice, deadline)


def _wait_out(backend: Backend, notice: Item, deadline: Deadline) -> None:
    end = time.monotonic() + HEED_SECONDS - max(0, clock(backend, deadline) - notice.modified)
    while time.monotonic() < end and backend.stat(notice.name, deadline):
        deadline.sleep_briefly()


def release(backend: Backend, run: str, deadline: Deadline) -> None:
    for item in ours(backend, layout.pins_of(run), deadline):
        backend.delete(item.name, deadline)


def read_pins(backend: Backend, now: float, deadline: Deadline) -> tuple[set[str], list[Item]]:
    """The hashes and entry ids that are pinned, and the pins that have expired."""
    pins = ours(backend, layout.PINS, deadline)
    held = {item.name.rpartition("-")[2] for item in pins if now - item.modified < PIN_SECONDS}
    return held, [item for item in pins if now - item.modified >= PIN_SECONDS]


@contextmanager
def _posted(backend: Backend, text: bytes, deadline: Deadline) -> Iterator[str]:
    name = layout.NOTICES + uuid.uuid4().hex
    try:
        backend.write(name, [text], len(text), deadline)
        yield name
    finally:
        with suppress(CiLibError, OSError):  # it expires
            backend.delete(name, Deadline(seconds=5))


@contextmanager
def prune_notice(backend: Backend, hashes: Collection[str], deadline: Deadline) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether it is still safe to act on the notice."""
    start = time.monotonic()
    with _posted(backend, "\n".join(hashes).encode(), deadline):
        yield lambda: time.monotonic() - start < ACT_SECONDS


def clock(backend: Backend, deadline: Deadline) -> float:
    """The store's time, so that a machine with a wrong clock takes no live pin for an expired one."""
    with _posted(backend, b"", deadline) as name:
        item = backend.stat(name, deadline)
    return item.modified if item else time.time()
