"""Calls that block, made so that the caller can still stop.

A thread pool would not do: Python waits for its threads at exit, so a silent server would hold up a run that
is stopping. These are daemon threads, which are simply left behind.
"""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from ci_lib.system.cancellation import POLL_SECONDS

T = TypeVar("T")


@dataclass(frozen=True)
class _Item(Generic[T]):
    value: T


@dataclass(frozen=True)
class _End:
    error: Exception | None = None


def iterate_in_background(start: Callable[[], Iterable[T]], check: Callable[[], None]) -> Iterator[T]:
    """Yield the items of `start()`. `check` is called while waiting, and ends the wait by raising."""
    messages: queue.SimpleQueue[_Item[T] | _End] = queue.SimpleQueue()

    def produce() -> None:
        try:
            for value in start():
                messages.put(_Item(value))
        except Exception as error:  # noqa: BLE001  # the caller's thread raises it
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
        elif message.error:
            raise message.error
        else:
            return


def call_in_background(function: Callable[[], T], check: Callable[[], None]) -> T:
    """Return `function()`. `check` is called while waiting, and ends the wait by raising."""
    return next(iterate_in_background(lambda: [function()], check))
