"""Calls that block, made so that the caller can still stop.

A thread pool would not do: Python waits for its threads at exit, so a silent server would hold up a run that
is stopping. These are daemon threads, which are simply left behind.
"""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from ci_lib.system.cancellation import POLL_SECONDS

T = TypeVar("T")


@dataclass(frozen=True)
class _Item(Generic[T]):
    """The background thread has produced one more value."""

    value: T


@dataclass(frozen=True)
class _End:
    """The background thread has finished, or has failed with `error`."""

    error: Exception | None = None


def iterate_in_background(start: Callable[[], Iterable[T]], check: Callable[[], None]) -> Iterator[T]:
    """Yield the items of `start()`. `check` is called while waiting, and ends the wait by raising."""
    messages: queue.SimpleQueue[_Item[T] | _End] = queue.SimpleQueue()

    def produce() -> None:
        try:
            for value in start():
                messages.put(_Item(value))
        except Exception as error:  # noqa: BLE001
            # The caller's thread raises it.
            messages.put(_End(error))
        else:
            messages.put(_End())

    threading.Thread(target=produce, daemon=True).start()
    while True:
        check()
        try:
            message = messages.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if isinstance(message, _Item):
            yield message.value
        elif message.error is not None:
            raise message.error
        else:
            return


def call_in_background(function: Callable[[], T], check: Callable[[], None]) -> T:
    """Return `function()`. `check` is called while waiting, and ends the wait by raising."""
    return next(iterate_in_background(lambda: [function()], check))


class BackgroundCall(Generic[T]):
    """A call that starts at once and is waited for later, so that several can run side by side."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._future: Future[T] = Future()
        threading.Thread(target=self._run, args=[function], daemon=True).start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._future.set_result(function())
        except BaseException as error:  # noqa: BLE001
            # The caller's thread raises it.
            self._future.set_exception(error)

    def result(self, check: Callable[[], None]) -> T:
        """Return what the call returned. `check` is called while waiting, and ends the wait by raising."""
        while not wait([self._future], timeout=POLL_SECONDS).done:
            check()
        return self._future.result()
