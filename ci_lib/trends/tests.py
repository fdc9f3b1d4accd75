"""Gathers the tests' part of the site: the flaky tests, the time of each suite, and the slowest tests."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ci_lib.database.model import Database
from ci_lib.report.escaping import shortened
from ci_lib.system.wording import plural
from ci_lib.testing.history.access import read_history
from ci_lib.testing.history.model import Origin, PastVerdict, SuiteName
from ci_lib.testing.history.reader import Reader
from ci_lib.trends import cards, charts
from ci_lib.trends.cards import Card, Point, Source
from ci_lib.trends.scope import Scope, in_utc

_MOST_FLAKY_TESTS = 200
_MOST_SLOW_TESTS = 20
_MOST_NODES_OF_TEST = 3
_LONGEST_MESSAGE = 1_000


class FlakyTest(NamedTuple):
    anchor: str
    id: str
    place: str
    flake_count: int
    count_on_main: int
    # The nodes with most of its flakes, and how many each had.
    nodes: list[tuple[str, int]]
    latest: Source
    message: str
    bars: str


@dataclass(frozen=True)
class TestTrends:
    # Without this, pytest would collect the class from any test module that imports it.
    __test__ = False

    is_recorded: bool = False
    # Those with the most flakes come first. There may be fewer of them than `flaky_count`.
    flaky: Sequence[FlakyTest] = ()
    flaky_count: int = 0
    suites: Sequence[Card] = ()
    slowest: Sequence[Card] = ()


class _SlowTest(NamedTuple):
    seconds: float
    card: Card


def read_tests(database: Database, scope: Scope) -> TestTrends | None:
    """Return None if the database has no tests of the pipeline."""
    return read_history(database, lambda reader: _gather(reader, scope))


def _gather(reader: Reader, scope: Scope) -> TestTrends | None:
    """Read one suite at a time, so that a large matrix needs no more memory than one of its cells."""
    suite_ids = reader.suite_ids(scope.pipeline.name)
    if not suite_ids:
        return None
    flaky: list[FlakyTest] = []
    flaky_count = 0
    suites: list[Card] = []
    slowest: list[_SlowTest] = []
    for name, suite_id in sorted(suite_ids.items()):
        flaky_of_suite = list(_flaky_tests(name, reader.flakes_since(name, suite_id, scope.since), scope))
        flaky_count += len(flaky_of_suite)
        flaky = heapq.nlargest(_MOST_FLAKY_TESTS, flaky + flaky_of_suite, key=_flakiness)

        runs = sorted(reader.whole_main_runs(suite_id).items(), key=lambda run: in_utc(run[1].started))
        if runs and scope.is_in_use(name.stage, runs[-1][1].started):
            suite, slow_of_suite = _read_times(reader, name, suite_id, runs, scope)
            suites.append(suite)
            slowest = heapq.nlargest(_MOST_SLOW_TESTS, slowest + slow_of_suite, key=lambda test: test.seconds)
    return TestTrends(True, flaky, flaky_count, suites, [test.card for test in slowest])


def _flakiness(test: FlakyTest) -> tuple[int, float]:
    return test.flake_count, in_utc(test.latest.started).timestamp()


def _flaky_tests(name: SuiteName, flakes: Sequence[PastVerdict], scope: Scope) -> Iterator[FlakyTest]:
    flakes_by_id = defaultdict(list)
    for flake in flakes:
        flakes_by_id[flake.verdict.id].append(flake)
    for test_id, of_test in flakes_by_id.items():
        latest = max(of_test, key=lambda flake: in_utc(flake.origin.started))
        nodes = Counter(flake.verdict.node for flake in of_test if flake.verdict.node)
        yield FlakyTest(
            anchor=cards.anchor_of("flaky", *name, test_id),
            id=test_id,
            place=_place_of(name),
            flake_count=len(of_test),
            count_on_main=sum(flake.origin.is_main for flake in of_test),
            nodes=nodes.most_common(_MOST_NODES_OF_TEST),
            latest=_source_of(latest.origin),
            message=shortened(latest.verdict.message, _LONGEST_MESSAGE),
            bars=charts.draw_bars((flake.origin.started for flake in of_test), scope),
        )


def _read_times(
    reader: Reader, name: SuiteName, suite_id: int, runs: Sequence[tuple[int, Origin]], scope: Scope
) -> tuple[Card, list[_SlowTest]]:
    """Return the card of a suite's total time, and those of its slowest tests. Each run is read once."""
    current_tests = (durations for durations in reader.durations(suite_id) if durations.latest is not None)
    slow_tests = heapq.nlargest(_MOST_SLOW_TESTS, current_tests, key=lambda durations: durations.estimate)
    passes: dict[str, list[Point]] = {test.id: [] for test in slow_tests}
    totals = []
    test_count = 0
    for run_id, origin in runs:
        source = _source_of(origin)
        seconds = 0.0
        test_count = 0
        for verdict in reader.verdicts(run_id):
            seconds += verdict.seconds
            test_count += 1
            if verdict.id in passes and verdict.has_passed:
                passes[verdict.id].append(Point(source, verdict.seconds))
        totals.append(Point(source, seconds))

    suite = cards.time_card(name.suite, cards.place_of(name.stage, name.split), totals, scope)
    slowest = []
    for test in slow_tests:
        # A test that has never passed has only its latest time.
        points = passes[test.id] or [Point(totals[-1].source, test.estimate)]
        card = cards.time_card(test.id, _place_of(name), points, scope)
        slowest.append(_SlowTest(test.estimate, replace(card, figure=cards.format_time(test.estimate))))
    return replace(suite, note=f"The sum of {plural(test_count, 'test')}."), slowest


def _place_of(name: SuiteName) -> str:
    return cards.place_of(name.stage, name.suite, name.split)


def _source_of(origin: Origin) -> Source:
    return Source(origin.started, origin.commit, origin.url)
