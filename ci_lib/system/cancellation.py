"""How work is cut short: signals and time limits, which long operations poll for."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ci_lib.errors import Interrupted, TimedOut

POLL_SECONDS = 0.1


class StopSignal:
    """Remembers the first signal. Nothing is raised at a random line, so clean-up always runs whole."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._since = 0.0

    def request(self, number: int = signal.SIGINT, _frame: object = None) -> None:
        if not self.signal:
            self._since, self.signal = time.monotonic(), number

    @property
    def age(self) -> float:
        """Seconds since the signal, or 0."""
        return time.monotonic() - self._since if self.signal else 0

    def wait(self, seconds: float) -> None:
        """Wait until a signal has come, but no longer than `seconds`."""
        deadline = time.monotonic() + seconds
        while not self.signal and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def check(self, grace: float = 0) -> None:
        if self.signal and self.age >= grace:
            raise Interrupted(f"interrupted by {signal.Signals(self.signal).name}")


@contextmanager
def stop_on_signals() -> Iterator[StopSignal]:
    stop = StopSignal()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup means it
        numbers.append(signal.SIGHUP)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop.request) for number in numbers if on_main_thread}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Deadline:
    """A stop request and a time limit, checked together. The work may go on for `grace` seconds after a signal."""

    def __init__(self, stop: StopSignal | None = None, seconds: float | None = None, *, grace: float = 0) -> None:
        self._grace = grace
        self.stop = stop or StopSignal()
        self._seconds = seconds
        self._start = time.monotonic()

    def check(self) -> None:
        self.stop.check(self._grace)
        if self._seconds is not None and time.monotonic() - self._start > self._seconds:
            raise TimedOut(f"timed out after {format_seconds(self._seconds)}")

    def sleep_briefly(self) -> None:
        time.sleep(POLL_SECONDS)
        self.check()

    @contextmanager
    def paused(self, seconds: float | None = None) -> Iterator["Deadline"]:
        """Time that does not count against this limit, with a limit of its own."""
        start = time.monotonic()
        try:
            yield Deadline(self.stop, seconds)
        finally:
            self._start += time.monotonic() - start


def format_seconds(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return " ".join(f"{count}{unit}" for count, unit in parts if count)
