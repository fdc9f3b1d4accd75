"""A history whose every wait can be interrupted.

A driver may wait where no signal reaches it, as SQLite does for a lock. So each call is made in the background.
"""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from ci_lib.perf.history.model import History, Recording
from ci_lib.results.benchmarks import Baseline, Finding
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import StopSignal

T = TypeVar("T")


class InterruptibleHistory:
    """Implements `History` through another one, and raises Interrupted as soon as a signal has come."""

    def __init__(self, history: History, stop: StopSignal) -> None:
        self._history = history
        self._stop = stop

    def baseline(self, pipeline: str, stages: Collection[str], history_partition: str = "") -> Baseline:
        return self._call(lambda: self._history.baseline(pipeline, stages, history_partition))

    def record(self, recording: Recording) -> bool:
        return self._call(lambda: self._history.record(recording))

    def record_all(self, recordings: Iterable[Recording]) -> int:
        return self._call(lambda: self._history.record_all(recordings))

    def findings(self, pipeline: str) -> list[Finding]:
        return self._call(lambda: self._history.findings(pipeline))

    def accept(self, pipeline: str, chosen: Callable[[Finding], bool], note: str = "") -> list[Finding]:
        return self._call(lambda: self._history.accept(pipeline, chosen, note))

    def _call(self, function: Callable[[], T]) -> T:
        return call_in_background(function, self._stop.check)
