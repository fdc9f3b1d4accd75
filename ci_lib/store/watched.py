"""Keeps a shared folder whose server has gone from holding up a run.

On a hard NFS mount, a system call then blocks for as long as the server stays away, and no signal handler gets to run.
So each operation runs in the background, and is left behind if it stops making progress.
"""

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ci_lib.errors import ServiceFault
from ci_lib.store.backend import Backend, Item, Purpose
from ci_lib.system.background import BackgroundCall
from ci_lib.system.cancellation import Deadline

T = TypeVar("T")

STALL_SECONDS = 60
# Once an operation has stalled, the folder is not waited for again for this long.
_OUTAGE_SECONDS = 60
# An operation that can still run sees the end of its deadline by itself. It gets this long to, and to clean up.
_CLEAN_UP_SECONDS = 1


class _Progress(Deadline):
    """The deadline of one operation. Each time that the operation checks it, it has got further."""

    def __init__(self, deadline: Deadline) -> None:
        super().__init__(deadline.stop)
        self._deadline = deadline
        self._checked_at = time.monotonic()

    def check(self) -> None:
        self.restart()
        self._deadline.check()

    def restart(self) -> None:
        self._checked_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._checked_at


class WatchedBackend:
    """Implements `Backend` with another, whose operations may block for ever."""

    def __init__(self, backend: Backend, purpose: Purpose) -> None:
        self._backend = backend
        self._title = f"the {purpose.noun} {backend.location}"
        self.location = backend.location
        self.shared = backend.shared
        # This time is by `time.monotonic`.
        self._stalled_until = 0.0

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        progress = _Progress(deadline)
        chunks = self._backend.read(name, progress)
        try:
            while chunk := self._wait_for(partial(next, chunks, b""), progress, deadline):
                yield chunk
        finally:
            # A generator that is still blocked in its thread cannot be closed, and says so with a ValueError.
            with suppress(ValueError):
                chunks.close()

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        self._call(partial(self._backend.write, name, chunks, size), deadline)

    def write_if_unchanged(self, name: str, content: bytes, version: str | None, deadline: Deadline) -> bool:
        return self._call(partial(self._backend.write_if_unchanged, name, content, version), deadline)

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        return self._call(partial(self._backend.stat, name), deadline)

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        return self._call(partial(self._backend.items, prefix), deadline)

    def delete(self, name: str, deadline: Deadline) -> None:
        self._call(partial(self._backend.delete, name), deadline)

    def keeps_deleted_items(self, deadline: Deadline) -> bool:
        return self._call(self._backend.keeps_deleted_items, deadline)

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        return self._call(partial(self._backend.partials, prefix), deadline)

    def discard(self, partial: Item, deadline: Deadline) -> None:
        self._call(lambda progress: self._backend.discard(partial, progress), deadline)

    def _call(self, operation: Callable[[Deadline], T], deadline: Deadline) -> T:
        progress = _Progress(deadline)
        return self._wait_for(partial(operation, progress), progress, deadline)

    def _wait_for(self, operation: Callable[[], T], progress: _Progress, deadline: Deadline) -> T:
        def check() -> None:
            if progress.idle_seconds > STALL_SECONDS:
                self._stalled_until = time.monotonic() + _OUTAGE_SECONDS
                raise self._stall_fault()
            if progress.idle_seconds > _CLEAN_UP_SECONDS:
                deadline.check()

        if time.monotonic() < self._stalled_until:
            raise self._stall_fault()
        progress.restart()
        return BackgroundCall(operation).result(check)

    def _stall_fault(self) -> ServiceFault:
        return ServiceFault(
            f"cannot use {self._title}: its file system gave no answer for {STALL_SECONDS} seconds",
            hint="Check the share's server, and its mount.",
        )
