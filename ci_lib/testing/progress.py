"""Tells the person who watches a suite how far it has come, and what has failed."""

import time
from collections.abc import Callable, Sequence

from ci_lib.logs.stage_log import StageLog
from ci_lib.results.tests import SuiteTimes, TestResult, TestStatus
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import one_line, plural

# In a larger suite only the tests that failed get a line of the log.
_MOST_TESTS_LISTED = 2_000
# The output of further failures is only in the file of results.
_MOST_OUTPUTS_LOGGED = 50
_SECONDS_BETWEEN_UPDATES = 0.5
_SECONDS_BETWEEN_LOG_LINES = 60
_LONGEST_ID = 200
_LEAST_WEIGHT = 0.001


class Progress:
    """Writes a suite's lines in the stage's log, and keeps its count and its estimate on the display."""

    def __init__(
        self,
        suite: str,
        test_ids: Sequence[str],
        rounds: int,
        times: SuiteTimes | None,
        log: StageLog,
        show_activity: Callable[[str], None],
    ) -> None:
        self._suite = suite
        self._times = times
        self._log = log
        self._show_activity = show_activity
        self._total_count = len(test_ids)
        self._verdict_count = 0
        # With `--repeat`, each test is done once in every round.
        self._count_to_do = rounds * len(test_ids)
        self._total_weight = rounds * sum(map(self._weight_of, test_ids))
        self._done_count = 0
        self._done_weight = 0.0
        self._failed_count = 0
        self._logged_outputs = 0
        self._started = time.monotonic()
        self._last_update = self._started
        self._last_log_line = self._started

    def announce(self, worker_count: int) -> None:
        """Say that the suite begins. The estimate counts from here, since other suites may have run before."""
        self._started = time.monotonic()
        self._last_log_line = self._started
        text = f"tests {self._suite}: {plural(self._total_count, 'test')}, {worker_count} at a time"
        if self._times:
            text += f", about {format_seconds(self._total_weight / worker_count)}"
        self._log.begin(text)

    def advance(self, test_id: str) -> None:
        """Count a test that has run. Its verdict may come much later, when its process ends."""
        self._done_count += 1
        self._done_weight += self._weight_of(test_id)

    def add(self, result: TestResult, output: str) -> None:
        """Show a verdict, and `output` with it."""
        self._verdict_count += 1
        self._failed_count += result.status is TestStatus.FAILED
        if output and self._logged_outputs < _MOST_OUTPUTS_LOGGED:
            self._logged_outputs += 1
            self._log.note(f"the output of {one_line(result.id, _LONGEST_ID)}:")
            self._log.quote(output)
        if self._total_count <= _MOST_TESTS_LISTED or result.status.has_failed_once:
            self._log.note(self._line_for(result))

    def poll(self) -> None:
        now = time.monotonic()
        if now - self._last_log_line > _SECONDS_BETWEEN_LOG_LINES:
            self._last_log_line = now
            self._log.begin(self._summary(now))
        elif now - self._last_update > _SECONDS_BETWEEN_UPDATES:
            self._last_update = now
            self._show_activity(self._summary(now))

    def _weight_of(self, test_id: str) -> float:
        return max(self._times.of(test_id), _LEAST_WEIGHT) if self._times else 1

    def _line_for(self, result: TestResult) -> str:
        width = len(str(self._total_count))
        position = f"[{self._verdict_count:>{width}}/{self._total_count}]"
        line = f"{position} {result.status} {one_line(result.id, _LONGEST_ID)} ({format_seconds(result.seconds)})"
        if result.why:
            line += f" [{one_line(result.why)}]"
        return f"{line}: {one_line(result.message)}" if result.message else line

    def _summary(self, now: float) -> str:
        text = f"tests {self._suite}: {self._done_count:,} of {self._count_to_do:,} done"
        if self._failed_count:
            text += f", {self._failed_count:,} failed"
        if 0 < self._done_count < self._count_to_do:
            remaining_weight = max(0, self._total_weight - self._done_weight)
            seconds_left = (now - self._started) * remaining_weight / self._done_weight
            text += f", about {format_seconds(seconds_left)} left"
        return text
