"""Estimates how long each test takes, from the latest whole runs of the main branch.

The estimate is the median over those of the runs in which the test passed. So one slow machine, a timeout, an early
crash or a run that lacked the test does not move it. A test that passed in none of them has its latest time.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from statistics import median_low
from typing import NamedTuple

from ci_lib.results.tests import SuiteTimes, key_of_test
from ci_lib.testing.history.model import Verdict

RUNS_REMEMBERED = 5
# The tests with a time of their own in a plan, which travels to every agent. Each costs about 25 bytes.
MOST_TESTS_IN_PLAN = 20_000

_DECIMALS_OF_MEAN = 6


class Durations(NamedTuple):
    """One test's times. It is stored as a JSON list, so the order of the fields must stay."""

    id: str
    # Its seconds in each of the latest runs, oldest first, or None where it did not pass.
    passes: list[float | None]
    # Its seconds in the latest run, however it ended, or None if that run did not have it.
    latest: float | None

    @property
    def passed_seconds(self) -> list[float]:
        return [seconds for seconds in self.passes if seconds is not None]

    @property
    def estimate(self) -> float:
        return median_low(self.passed_seconds or [self.latest or 0])


class Estimates(NamedTuple):
    """What planning needs to know of a suite. It is stored as a JSON list, so the order of the fields must stay."""

    # The seconds of its slowest tests by `key_of_test`, slowest first.
    slowest: dict[str, float]
    test_count: int
    total_seconds: float

    def as_times(self, most_tests: int) -> SuiteTimes:
        """Return times that list at most so many tests. The guess for any other is the mean of those left out."""
        seconds = dict(list(self.slowest.items())[:most_tests])
        unlisted_count = self.test_count - len(seconds)
        if unlisted_count:
            mean = max(0, self.total_seconds - sum(seconds.values())) / unlisted_count
        else:
            mean = self.total_seconds / self.test_count
        return SuiteTimes(seconds=seconds, default=round(mean, _DECIMALS_OF_MEAN))


def after_run(earlier: Iterable[Durations], verdicts: Mapping[str, Verdict]) -> Iterator[Durations]:
    """Yield a suite's durations with one more run. A test that is gone is forgotten along with its last pass."""
    new_ids = dict.fromkeys(verdicts)
    for durations in earlier:
        verdict = verdicts.get(durations.id)
        new_ids.pop(durations.id, None)
        updated = _with_verdict(durations, verdict)
        if verdict or updated.passed_seconds:
            yield updated
    for test_id in new_ids:
        yield _with_verdict(Durations(test_id, [], None), verdicts[test_id])


def _with_verdict(durations: Durations, verdict: Verdict | None) -> Durations:
    passes = durations.passes[1 - RUNS_REMEMBERED :]
    if verdict is None:
        return Durations(durations.id, [*passes, None], None)
    passed_seconds = verdict.seconds if verdict.has_passed else None
    return Durations(verdict.id, [*passes, passed_seconds], verdict.seconds)


class Tally:
    """Works out what planning needs from one test after another, and remembers only the slowest."""

    def __init__(self) -> None:
        # A heap of seconds, precedence and id. Of two tests that are equally slow, the earlier one stays.
        self._slowest: list[tuple[float, int, str]] = []
        self._test_count = 0
        self._total_seconds = 0.0

    def add(self, test_id: str, seconds: float) -> None:
        self._test_count += 1
        self._total_seconds += seconds
        heapq.heappush(self._slowest, (seconds, -self._test_count, test_id))
        if len(self._slowest) > MOST_TESTS_IN_PLAN:
            heapq.heappop(self._slowest)

    def estimates(self) -> Estimates:
        slowest = {key_of_test(test_id): seconds for seconds, _, test_id in sorted(self._slowest, reverse=True)}
        return Estimates(slowest, self._test_count, self._total_seconds)


def estimates_of(seconds_by_id: Mapping[str, float]) -> Estimates:
    """Return what planning needs, given the estimate for each of a suite's tests."""
    tally = Tally()
    for test_id, seconds in seconds_by_id.items():
        tally.add(test_id, seconds)
    return tally.estimates()
