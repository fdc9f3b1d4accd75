"""How work is cut short: signals and time limits, which long operations poll for."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ci_lib.errors import Cancelled, Interrupted, TimedOut

# How long a waiting operation sleeps before it looks for a signal again.
POLL_SECONDS = 0.1
# A duration that is shorter than this is shown with tenths of a second.
_SHORT_SECONDS = 10


class StopSignal:
    """Remembers the first signal that asks the run to stop.

    The handler raises nothing, so no exception arrives at a random line and clean-up always runs to its end.
    Long operations call `check` instead.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        # The stage whose failure is the reason to stop, if no real signal is.
        self.failed_stage: str | None = None
        self._received_at = 0.0

    def request(self, number: int = signal.SIGINT, _frame: object = None) -> None:
        """Ask the run to stop. This method can serve as a signal handler."""
        if self.signal:
            return
        # The time comes first, since another thread reads it as soon as it sees the signal.
        self._received_at = time.monotonic()
        self.signal = number

    def cancel(self, failed_stage: str) -> None:
        """Ask to stop because a stage has failed."""
        if not self.signal:
            self.failed_stage = failed_stage
            self.request(signal.SIGTERM)

    @property
    def age(self) -> float:
        """The seconds since the signal came, or 0 if none has."""
        if not self.signal:
            return 0
        return time.monotonic() - self._received_at

    def wait(self, seconds: float) -> None:
        """Wait until a signal has come, but no longer than `seconds`."""
        give_up_at = time.monotonic() + seconds
        while not self.signal and time.monotonic() < give_up_at:
            time.sleep(POLL_SECONDS)

    def check(self, grace: float = 0) -> None:
        """Raise Interrupted if a signal came at least `grace` seconds ago."""
        if self.signal and self.age >= grace:
            if self.failed_stage:
                raise Cancelled(self.failed_stage)
            signal_name = signal.Signals(self.signal).name
            raise Interrupted(f"interrupted by {signal_name}")


@contextmanager
def stop_on_signals() -> Iterator[StopSignal]:
    """Send SIGINT, SIGTERM and SIGHUP to a new StopSignal, until the block ends."""
    stop = StopSignal()
    previous_handlers = {}
    # Python lets only the main thread set handlers.
    if threading.current_thread() is threading.main_thread():
        for number in _stopping_signals():
            previous_handlers[number] = signal.signal(number, stop.request)
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _stopping_signals() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup SIGHUP is ignored, because the user wants the run to outlive its terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


class Deadline:
    """A stop request and a time limit, checked together. The work may go on for `grace` seconds after a signal."""

    def __init__(self, stop: StopSignal | None = None, seconds: float | None = None, *, grace: float = 0) -> None:
        self.stop = stop or StopSignal()
        self._grace = grace
        self._seconds = seconds
        self._started_at = time.monotonic()

    def check(self) -> None:
        """Raise Interrupted if a signal has come, or TimedOut if the time limit has passed."""
        self.stop.check(self._grace)
        if self._seconds is None:
            return
        elapsed = time.monotonic() - self._started_at
        if elapsed > self._seconds:
            raise TimedOut(f"timed out after {format_seconds(self._seconds)}")

    def restart(self) -> None:
        """Give the work its whole time limit again."""
        self._started_at = time.monotonic()

    def sleep_briefly(self) -> None:
        """Sleep for one round of a polling loop, and then check the deadline."""
        time.sleep(POLL_SECONDS)
        self.check()

    @contextmanager
    def paused(self, seconds: float | None = None) -> Iterator["Deadline"]:
        """Stop this deadline's clock during the block, and give the block a deadline of its own, of `seconds`."""
        paused_at = time.monotonic()
        try:
            yield Deadline(self.stop, seconds)
        finally:
            self._started_at += time.monotonic() - paused_at


def format_seconds(seconds: float) -> str:
    """Return a duration as people read it: "0.4s", "2m", "1h 5m 20s"."""
    if seconds < _SHORT_SECONDS:
        return f"{round(seconds, 1):g}s"
    total_minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    counts = {"h": hours, "m": minutes, "s": whole_seconds}
    return " ".join(f"{count}{unit}" for unit, count in counts.items() if count)
