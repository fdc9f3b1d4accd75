"""The table of stages: when each ran, where, and what it left."""

from typing import NamedTuple

from ci_lib.report.escaping import shortened
from ci_lib.report.summary import RANK, Stages, plural
from ci_lib.results.run import RunResult, StageResult

_THINNEST = 0.6  # percent


class Row(NamedTuple):
    id: str
    stage: StageResult
    number: int
    bar: tuple[float, float] | None  # its start and its length, in percent of the run
    details: str


class Timeline(NamedTuple):
    rows: list[Row]
    seconds: float

    def notable(self, most: int) -> list[Row]:
        """All of them if they fit. Otherwise those that did not pass, and then the longest."""
        if len(self.rows) <= most:
            return self.rows
        rows = sorted(self.rows, key=lambda row: (_urgency(row.stage), -row.stage.seconds))
        return sorted(rows[:most], key=lambda row: (_urgency(row.stage), row.number))


def _urgency(stage: StageResult) -> int:
    return RANK[stage.status] if stage.status.is_bad else len(RANK)


def draw_timeline(run: RunResult, stages: Stages) -> Timeline:
    starts = {id_: stage.started.timestamp() for id_, stage in stages.items() if stage.started}
    # Agents' clocks differ, so a stage may seem to lie outside its run.
    first = min([*starts.values(), *([run.started.timestamp()] if run.started else [])], default=0)
    span = max([run.seconds, *(start - first + stages[id_].seconds for id_, start in starts.items())])
    bars = {id_: _bar(start - first, stages[id_].seconds, span or 1) for id_, start in starts.items()}
    rows = [Row(id_, stage, n, bars.get(id_), _details(stage)) for n, (id_, stage) in enumerate(stages.items())]
    return Timeline(rows, span)


def _bar(start: float, seconds: float, span: float) -> tuple[float, float]:
    length = max(_THINNEST, 100 * seconds / span)
    return round(min(100 * start / span, 100 - length), 1), round(length, 1)


def _details(stage: StageResult) -> str:
    parts = [shortened(stage.reason, 200)]
    if stage.allow_failure and stage.status.is_bad:
        parts.append("allowed to fail")
    if (tests := stage.tests) and stage.status.succeeded:
        skipped = f", {tests.skipped:,} skipped" if tests.skipped else ""
        parts.append(f"{plural(tests.total - tests.skipped, 'test')} passed{skipped}")
    if stage.packages:
        parts.append(shortened(", ".join(stage.packages), 200))
    if (used := stage.compiler_cache) and (calls := used.hits + used.misses):
        parts.append(f"{used.tool} hit {used.hits:,} of {calls:,} ({used.hits / calls:.0%})")
    if stage.node:
        parts.append(f"on {stage.node}")
    return " · ".join(filter(None, parts))
