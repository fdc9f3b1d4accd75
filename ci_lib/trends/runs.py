"""Gathers the runs' part of the site: how long each kind of run takes to reach a verdict, and the nodes' faults."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ci_lib.database.model import Database
from ci_lib.outcomes.access import read_outcomes
from ci_lib.outcomes.model import Outcome
from ci_lib.results.run import Status
from ci_lib.trends import cards, charts
from ci_lib.trends.cards import Card, Point, Source
from ci_lib.trends.nodes import FaultTally, Health
from ci_lib.trends.scope import Scope

_PULL_REQUESTS = "Pull requests"
_MAIN = "The main branch"
_SCHEDULED = "Scheduled builds"
_OTHERS = "Other runs"
_KINDS = (_PULL_REQUESTS, _MAIN, _SCHEDULED, _OTHERS)

# A fault or an abort says nothing of the change.
_VERDICTS = (Status.PASSED.value, Status.FAILED.value)
# One run differs much from the next, by what it had to compile. So these levels and groups are of many runs.
_RUNS_IN_LEVEL = 50
_COLUMNS = 40


class RunKind(NamedTuple):
    """The whole runs of one kind, such as those of pull requests."""

    card: Card
    # Names and values that describe the recent runs.
    facts: list[tuple[str, str]]


@dataclass(frozen=True)
class RunTrends:
    is_recorded: bool = False
    kinds: Sequence[RunKind] = ()
    # In both, the one with the most incidents comes first.
    nodes: Sequence[Health] = ()
    other_causes: Sequence[Health] = ()

    @property
    def sick_nodes(self) -> list[Health]:
        return [node for node in self.nodes if node.incident_count]


class _Verdict(NamedTuple):
    point: Point
    status: str


def read_runs(database: Database, scope: Scope) -> RunTrends | None:
    """Return None if the database has no runs of the pipeline."""
    return read_outcomes(database, scope.pipeline.name, lambda outcomes: _gather(outcomes, scope))


def _gather(outcomes: Iterator[Outcome], scope: Scope) -> RunTrends | None:
    faults = FaultTally(scope)
    verdicts: defaultdict[str, list[_Verdict]] = defaultdict(list)
    recent_statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    is_recorded = False
    for outcome in outcomes:
        is_recorded = True
        source = Source(outcome.started, outcome.commit, outcome.url)
        is_recent = scope.is_recent(outcome.started)
        if is_recent:
            faults.add(outcome, source)
        if outcome.is_partial:
            continue
        kind = _kind_of(outcome)
        if is_recent:
            recent_statuses[kind][outcome.status] += 1
        if outcome.status in _VERDICTS:
            verdicts[kind].append(_Verdict(Point(source, outcome.seconds), outcome.status))
    if not is_recorded:
        return None
    kinds = [_describe(kind, verdicts[kind], recent_statuses[kind], scope) for kind in _KINDS if verdicts[kind]]
    return RunTrends(is_recorded, kinds, faults.nodes(), faults.other_causes())


def _kind_of(outcome: Outcome) -> str:
    if outcome.pull_request is not None:
        return _PULL_REQUESTS
    if outcome.trigger == "schedule":
        return _SCHEDULED
    return _MAIN if outcome.is_main else _OTHERS


def _describe(kind: str, verdicts: Sequence[_Verdict], recent_statuses: Counter[str], scope: Scope) -> RunKind:
    points = [verdict.point for verdict in verdicts]
    seconds = [point.value for point in points]
    starts = [point.source.started for point in points]
    recent = [verdict for verdict in verdicts if scope.is_recent(verdict.point.source.started)]
    card = Card(
        anchor=cards.anchor_of("verdict", kind),
        title=kind,
        place="",
        figure=_median_time(recent or verdicts),
        latest=points[-1].source,
        build_count=len(points),
        chart=charts.draw_line(seconds, starts, cards.TIME_UNITS, column_count=_COLUMNS),
        growth=cards.growth_of_time(points, scope, _RUNS_IN_LEVEL),
        note="" if recent else "None has had a verdict lately.",
    )
    return RunKind(card, list(_facts(recent, recent_statuses)))


def _facts(recent: Sequence[_Verdict], statuses: Counter[str]) -> Iterator[tuple[str, str]]:
    if recent:
        times = sorted(verdict.point.value for verdict in recent)
        yield "9 in 10 within", cards.format_time(times[math.ceil(0.9 * len(times)) - 1])
    for status, count in sorted(statuses.items(), key=lambda item: -item[1]):
        with_status = [verdict for verdict in recent if verdict.status == status]
        if with_status:
            yield status.capitalize(), f"{count:,}, in {_median_time(with_status)}"
        else:
            yield status.capitalize(), f"{count:,}"


def _median_time(verdicts: Sequence[_Verdict]) -> str:
    return cards.format_time(median(verdict.point.value for verdict in verdicts))
