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
from ci_lib.system.cancellation import Watch

PIN_SECONDS = 7 * 86400
# A prune acts on a notice for the first span. Builds heed it for the second, which allows for a slow last request.
ACT_SECONDS = 60
HEED_SECONDS = 300


def ours(backend: Backend, prefix: str, watch: Watch) -> list[Item]:
    return [item for item in backend.items(prefix, watch) if layout.is_ours(item.name)]


def pin(backend: Backend, run: str, entry: Entry, watch: Watch) -> None:
    """From now on no prune removes the entry's blobs. They may have gone already."""
    hashes = {file.sha256 for file in entry.result.files}
    for target in layout.entry_id(layout.place_of(entry)), *hashes:
        backend.write(layout.pins_of(run) + target, (), 0, watch)
    for notice in ours(backend, layout.NOTICES, watch) if hashes else ():
        if not hashes.isdisjoint(read_small(backend, notice.name, watch).decode(errors="replace").split()):
            _wait_out(backend, notice, watch)


def _wait_out(backend: Backend, notice: Item, watch: Watch) -> None:
    end = time.monotonic() + HEED_SECONDS - max(0, clock(backend, watch) - notice.modified)
    while time.monotonic() < end and backend.stat(notice.name, watch):
        watch.nap()


def release(backend: Backend, run: str, watch: Watch) -> None:
    for item in ours(backend, layout.pins_of(run), watch):
        backend.delete(item.name, watch)


def read_pins(backend: Backend, now: float, watch: Watch) -> tuple[set[str], list[Item]]:
    """The hashes and entry ids that are pinned, and the pins that have expired."""
    pins = ours(backend, layout.PINS, watch)
    held = {item.name.rpartition("-")[2] for item in pins if now - item.modified < PIN_SECONDS}
    return held, [item for item in pins if now - item.modified >= PIN_SECONDS]


@contextmanager
def _posted(backend: Backend, text: bytes, watch: Watch) -> Iterator[str]:
    name = layout.NOTICES + uuid.uuid4().hex
    try:
        backend.write(name, [text], len(text), watch)
        yield name
    finally:
        with suppress(CiLibError, OSError):  # it expires
            backend.delete(name, Watch(seconds=5))


@contextmanager
def announcing(backend: Backend, hashes: Collection[str], watch: Watch) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether it is still safe to act on the notice."""
    start = time.monotonic()
    with _posted(backend, "\n".join(hashes).encode(), watch):
        yield lambda: time.monotonic() - start < ACT_SECONDS


def clock(backend: Backend, watch: Watch) -> float:
    """The store's time, so that a machine with a wrong clock takes no live pin for an expired one."""
    with _posted(backend, b"", watch) as name:
        item = backend.stat(name, watch)
    return item.modified if item else time.time()
