"""The table of stages: when each ran, where, and what it left."""

from typing import NamedTuple

from ci_lib.report.escaping import shortened
from ci_lib.report.summary import RANK, Stages, describe_compiler_cache, describe_passed_tests
from ci_lib.results.run import RunResult, StageResult

# A stage that took no time still gets a bar that can be seen.
_SHORTEST_BAR_PERCENT = 0.6
_LONGEST_DETAIL = 200


class Bar(NamedTuple):
    """When a stage ran, in percent of the timeline's width."""

    start: float
    length: float


class Row(NamedTuple):
    id: str
    stage: StageResult
    # The stage's position in the run, which also names the row's anchor.
    number: int
    # A stage that never started has no bar.
    bar: Bar | None
    details: str


class Timeline(NamedTuple):
    rows: list[Row]
    # The time that the whole width stands for.
    seconds: float

    def notable_rows(self, most: int) -> list[Row]:
        """Return all rows if they fit. Otherwise return those that did not pass, and then the longest."""
        if len(self.rows) <= most:
            return self.rows
        by_interest = sorted(self.rows, key=lambda row: (_trouble_rank(row.stage), -row.stage.seconds))
        chosen = by_interest[:most]
        return sorted(chosen, key=lambda row: (_trouble_rank(row.stage), row.number))


def _trouble_rank(stage: StageResult) -> int:
    """Return a sort key that puts the worst status first, and treats all that are not bad alike."""
    if stage.status.is_bad:
        return RANK[stage.status]
    return len(RANK)


def draw_timeline(run: RunResult, stages: Stages) -> Timeline:
    offsets = _start_offsets(run, stages)
    # Agents' clocks differ, so a stage may seem to end after its run.
    ends = [offset + stages[stage_id].seconds for stage_id, offset in offsets.items()]
    total_seconds = max([run.seconds, *ends])

    rows = []
    for number, (stage_id, stage) in enumerate(stages.items()):
        bar = None
        if stage_id in offsets:
            bar = _draw_bar(offsets[stage_id], stage.seconds, total_seconds)
        rows.append(Row(stage_id, stage, number, bar, _details(stage)))
    return Timeline(rows, total_seconds)


def _start_offsets(run: RunResult, stages: Stages) -> dict[str, float]:
    """Return for each stage that started how many seconds into the timeline it did."""
    start_times = {stage_id: stage.started.timestamp() for stage_id, stage in stages.items() if stage.started}
    # Agents' clocks differ, so a stage may seem to start before its run.
    all_start_times = list(start_times.values())
    if run.started:
        all_start_times.append(run.started.timestamp())
    origin = min(all_start_times, default=0)
    return {stage_id: start_time - origin for stage_id, start_time in start_times.items()}


def _draw_bar(offset: float, seconds: float, total_seconds: float) -> Bar:
    # A run that took no time at all must not divide by zero.
    total_seconds = total_seconds or 1
    length = max(_SHORTEST_BAR_PERCENT, 100 * seconds / total_seconds)
    # A bar that was lengthened must still end inside the frame.
    start = min(100 * offset / total_seconds, 100 - length)
    return Bar(round(start, 1), round(length, 1))


def _details(stage: StageResult) -> str:
    parts = [shortened(stage.reason, _LONGEST_DETAIL)]
    if stage.allow_failure and stage.status.is_bad:
        parts.append("allowed to fail")
    parts.append(describe_passed_tests(stage))
    parts.append(shortened(", ".join(stage.packages), _LONGEST_DETAIL))
    parts.append(describe_compiler_cache(stage))
    if stage.node:
        parts.append(f"on {stage.node}")
    return " · ".join(part for part in parts if part)
