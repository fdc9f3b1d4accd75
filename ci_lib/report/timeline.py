"""The table of stages: when each ran, where, and what it left."""

import itertools
from typing import NamedTuple

from ci_lib.report.escaping import shortened
from ci_lib.report.shards import whole_stages
from ci_lib.report.statuses import RANK, rank_of
from ci_lib.report.summary import Stages, describe_compiler_cache, describe_tests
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
    is_shard: bool
    # The rows of its shards, if it has several.
    shards: tuple["Row", ...] = ()


class Timeline(NamedTuple):
    rows: list[Row]
    # The time that the whole width stands for.
    seconds: float

    def notable_rows(self, most: int) -> list[Row]:
        """Return all rows if they fit. Otherwise return those that did not pass, and then the longest.

        Shards get the room that their stages leave.
        """
        rows = _notable(self.rows, most)
        all_shards = [shard for row in rows for shard in row.shards]
        shard_ids = {shard.id for shard in _notable(all_shards, most - len(rows))}
        return [row._replace(shards=tuple(shard for shard in row.shards if shard.id in shard_ids)) for row in rows]


def with_shards(rows: list[Row]) -> list[Row]:
    """Return the rows, each followed by those of its shards."""
    return [part for row in rows for part in (row, *row.shards)]


def _notable(rows: list[Row], most: int) -> list[Row]:
    if len(rows) <= most:
        return rows
    by_interest = sorted(rows, key=lambda row: (_trouble_rank(row.stage), -row.stage.seconds))
    chosen = by_interest[:most]
    return sorted(chosen, key=lambda row: (_trouble_rank(row.stage), row.number))


def _trouble_rank(stage: StageResult) -> int:
    """Return a sort key that puts the worst status first, and treats all that are not bad alike."""
    if stage.status.is_bad:
        return rank_of(stage)
    return len(RANK)


def draw_timeline(run: RunResult, stages: Stages) -> Timeline:
    wholes = whole_stages(stages)
    stages = {**stages, **{whole.id: whole.stage for whole in wholes}}
    offsets = _start_offsets(run, stages)
    # Agents' clocks differ, so a stage may seem to end after its run.
    ends = [offset + stages[stage_id].seconds for stage_id, offset in offsets.items()]
    total_seconds = max([run.seconds, *ends])

    numbers = itertools.count()

    def draw_row(stage_id: str, *, is_shard: bool) -> Row:
        stage = stages[stage_id]
        bar = None
        if stage_id in offsets:
            bar = _draw_bar(offsets[stage_id], stage.seconds, total_seconds)
        return Row(stage_id, stage, next(numbers), bar, _details(stage), is_shard)

    rows = []
    for whole in wholes:
        row = draw_row(whole.id, is_shard=False)
        shard_rows = [draw_row(shard_id, is_shard=True) for shard_id in whole.shards]
        rows.append(row._replace(shards=tuple(shard_rows)))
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
    parts.append(describe_tests(stage))
    parts.append(shortened(", ".join(stage.packages), _LONGEST_DETAIL))
    parts.append(describe_compiler_cache(stage))
    if stage.node:
        parts.append(f"on {stage.node}")
    return " · ".join(part for part in parts if part)
