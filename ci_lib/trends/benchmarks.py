"""Gathers the benchmarks' part of the site: a card for each series, the open findings, and the builds with steps."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ci_lib.database import schema
from ci_lib.database.access import read_tables
from ci_lib.database.model import Database
from ci_lib.perf.history.reader import BenchmarkName, PastSeries, read_past_series
from ci_lib.perf.verdicts import describe_change, quantity
from ci_lib.results.benchmarks import Finding
from ci_lib.trends import cards, charts
from ci_lib.trends.cards import Card, Change, Marker, Source
from ci_lib.trends.charts import AxisUnit
from ci_lib.trends.scope import Scope
from ci_lib.trends.steps import LEVEL_LENGTH, Step, find_steps, level_before

CHARTS_IN_PAGE = 40
_LEAST_STEP = 0.03
_UNITS = (AxisUnit(1e12, "T"), AxisUnit(1e9, "G"), AxisUnit(1e6, "M"), AxisUnit(1e3, "k"), AxisUnit(1, ""))
# A ratio of two values can overflow where the difference of their logarithms cannot.
_LARGEST_LOSS = 700


@dataclass(frozen=True)
class Result:
    """One series."""

    card: Card
    # Its title without the name of its benchmark.
    label: str
    findings: Sequence[Finding]
    is_retired: bool


class Placed(NamedTuple):
    """A result, and the page that has its chart."""

    result: Result
    page: str

    @property
    def link(self) -> str:
        return f"{self.page}#{self.result.card.anchor}"


@dataclass(frozen=True)
class Benchmark:
    """One benchmark of one stage on one GPU model."""

    name: BenchmarkName
    # Those with open findings come first, and those that are no longer measured last.
    results: Sequence[Result]

    @property
    def place(self) -> str:
        return cards.place_of(self.name.stage, self.name.gpu, self.name.split)

    @property
    def page(self) -> str:
        """The page that lists its results. It has their charts too, if they are few."""
        return f"benchmark-{cards.anchor_of(*self.name)}.html"

    @property
    def chart_pages(self) -> dict[str, Sequence[Result]]:
        if len(self.results) <= CHARTS_IN_PAGE:
            return {self.page: self.results}
        stem = self.page.removesuffix(".html")
        starts = enumerate(range(0, len(self.results), CHARTS_IN_PAGE), start=1)
        return {f"{stem}-{number}.html": self.results[start : start + CHARTS_IN_PAGE] for number, start in starts}

    @property
    def placed_results(self) -> list[Placed]:
        return [Placed(result, page) for page, results in self.chart_pages.items() for result in results]

    @property
    def open_count(self) -> int:
        return sum(bool(result.findings) for result in self.results)

    @property
    def latest(self) -> Source:
        return max((result.card.latest for result in self.results), key=lambda source: source.started)


class OpenSlowdown(NamedTuple):
    """The regressions that one build opened in one benchmark, or all its drift. One bad commit can open hundreds."""

    finding: Finding
    # The result of the worst finding, and the number of the others.
    worst: Placed
    other_count: int
    benchmark: Benchmark


class Move(NamedTuple):
    """The steps that one build made."""

    source: Source
    # The largest comes first.
    steps: list[tuple[Placed, Marker]]

    @property
    def worse_count(self) -> int:
        return sum(marker.change.is_worse for _, marker in self.steps)


@dataclass(frozen=True)
class BenchmarkTrends:
    benchmarks: Sequence[Benchmark] = ()
    # Regressions come before drift, and the worst of each first.
    slowdowns: Sequence[OpenSlowdown] = ()
    # The latest comes first.
    moves: Sequence[Move] = ()

    @property
    def open_count(self) -> int:
        return sum(benchmark.open_count for benchmark in self.benchmarks)

    @property
    def result_count(self) -> int:
        return sum(len(benchmark.results) for benchmark in self.benchmarks)


def read_benchmarks(database: Database, scope: Scope) -> BenchmarkTrends | None:
    """Return None if the database has no benchmarks of the pipeline."""
    read_series = partial(read_past_series, pipeline=scope.pipeline.name, most_values=cards.MOST_BUILDS)
    benchmarks = read_tables(database, schema.BENCHMARKS, lambda session: _gather(read_series(session)), None)
    if not benchmarks:
        return None
    return BenchmarkTrends(benchmarks, _open_slowdowns(benchmarks), _moves(benchmarks))


def _gather(all_series: Iterator[PastSeries]) -> list[Benchmark]:
    """Keep only each series' card, whose size does not grow with the number of builds."""
    results = defaultdict(list)
    for series in all_series:
        results[series.benchmark].append(_result_of(series))
    benchmarks = [Benchmark(name, sorted(results[name], key=_rank_of_result)) for name in results]
    return sorted(benchmarks, key=lambda benchmark: (not benchmark.open_count, benchmark.name))


def _rank_of_result(result: Result) -> tuple[bool, float, list[str]]:
    worst_slowdown = max((finding.slowdown for finding in result.findings), default=0)
    # With this padding, M=256 comes before M=1024.
    padded_parts = [part.rjust(20) if part.isdigit() else part for part in re.split("([0-9]+)", result.label)]
    return result.is_retired, -worst_slowdown, padded_parts


def _result_of(series: PastSeries) -> Result:
    name = series.benchmark
    key = series.key
    sources = [Source(*run) for run in series.runs]
    steps = _steps_of(series)
    card = Card(
        anchor=cards.anchor_of(*name, *key.key),
        title=key.title,
        place=cards.place_of(name.stage, name.gpu, name.split),
        figure=_rounded(series.values[-1], key.unit),
        latest=sources[-1],
        build_count=len(sources),
        chart=charts.draw_line(series.values, [source.started for source in sources], _UNITS, steps),
        markers=cards.markers_of(steps, sources, partial(_change_of, series)),
        note="No longer measured." if series.is_retired else f"{series.better.capitalize()} is better.",
    )
    findings = sorted(series.findings, key=lambda finding: finding.kind == "drift")
    return Result(card, key.title.removeprefix(f"{key.benchmark} "), findings, series.is_retired)


def _steps_of(series: PastSeries) -> list[Step]:
    """Return the steps that the values show, and each regression that the gate confirmed, however brief."""
    steps = {step.position: step for step in find_steps(series.values, _LEAST_STEP)}
    for position, baseline in series.regressions.items():
        if position == 0 or position in steps:
            continue
        # Near a step the gate knows better, since it has measured again.
        for nearby in range(position - LEVEL_LENGTH // 2, position + LEVEL_LENGTH // 2 + 1):
            step = steps.get(nearby)
            if step and nearby not in series.regressions and _loss(series, step.before, step.after) > 0:
                del steps[nearby]
        before = baseline or level_before(series.values, position)
        steps[position] = Step(position, before, series.values[position])
    return sorted(steps.values())


def _loss(series: PastSeries, before: float, after: float) -> float:
    """Return the logarithm of the factor by which the same work takes longer."""
    change = math.log(after) - math.log(before)
    return change if series.better == "lower" else -change


def _change_of(series: PastSeries, before: float, after: float) -> Change:
    slowdown = math.expm1(min(_loss(series, before, after), _LARGEST_LOSS))
    unit = series.key.unit
    return Change(slowdown, describe_change(slowdown), _rounded(before, ""), _rounded(after, unit))


def _rounded(value: float, unit: str) -> str:
    """Return a value to four digits, since noise lies in the rest."""
    return quantity(float(f"{value:.4g}"), unit)


def _open_slowdowns(benchmarks: Sequence[Benchmark]) -> list[OpenSlowdown]:
    slowdowns = []
    for benchmark in benchmarks:
        groups = defaultdict(list)
        for placed in benchmark.placed_results:
            for finding in placed.result.findings:
                opened_by = finding.since if finding.kind == "regression" else None
                groups[opened_by].append((finding, placed))
        for group in groups.values():
            finding, placed = max(group, key=lambda member: member[0].slowdown)
            slowdowns.append(OpenSlowdown(finding, placed, len(group) - 1, benchmark))
    return sorted(slowdowns, key=lambda slowdown: (slowdown.finding.kind == "drift", -slowdown.finding.slowdown))


def _moves(benchmarks: Sequence[Benchmark]) -> list[Move]:
    steps_by_build = defaultdict(list)
    for benchmark in benchmarks:
        for placed in benchmark.placed_results:
            for marker in placed.result.card.markers:
                steps_by_build[marker.source].append((placed, marker))
    moves = []
    for source, steps in steps_by_build.items():
        moves.append(Move(source, sorted(steps, key=lambda step: -abs(step[1].change.share))))
    return sorted(moves, key=lambda move: move.source.started, reverse=True)
