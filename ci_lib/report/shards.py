"""Puts the shards of a stage together again, since to a reader they are one stage with parts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ci_lib.report.statuses import count_statuses, rank_of
from ci_lib.results.inherited import describe_blame
from ci_lib.results.run import StageResult, Status, TestCounts, cell_id_of
from ci_lib.system.wording import plural


class WholeStage(NamedTuple):
    """A stage or a cell, with what its shards add up to if it has several."""

    id: str
    stage: StageResult
    # The result of each shard by its id. It is empty unless the run has several of them.
    shards: dict[str, StageResult]

    @property
    def parts(self) -> dict[str, StageResult]:
        """The results that the run has for it: those of its shards, or else its own."""
        return self.shards or {self.id: self.stage}


def whole_stages(stages: Mapping[str, StageResult]) -> list[WholeStage]:
    """Return the stages in their order, each with all its shards. Their `needs` name whole stages too."""
    parts_by_cell: dict[str, dict[str, StageResult]] = defaultdict(dict)
    for stage_id, stage in stages.items():
        parts_by_cell[cell_id_of(stage_id, stage)][stage_id] = stage

    wholes = []
    whole_id_of_shard: dict[str, str] = {}
    for cell_id, parts in parts_by_cell.items():
        if len(parts) == 1:
            [(stage_id, stage)] = parts.items()
            wholes.append(WholeStage(stage_id, stage, {}))
        else:
            wholes.append(WholeStage(cell_id, _sum_of_shards(list(parts.values())), parts))
            whole_id_of_shard |= dict.fromkeys(parts, cell_id)
    if not whole_id_of_shard:
        return wholes
    return [_with_needs_renamed(whole, whole_id_of_shard) for whole in wholes]


def _with_needs_renamed(whole: WholeStage, new_ids: Mapping[str, str]) -> WholeStage:
    needs = dict.fromkeys(new_ids.get(need, need) for need in whole.stage.needs)
    return whole._replace(stage=whole.stage.model_copy(update={"needs": tuple(needs)}))


def _sum_of_shards(shards: Sequence[StageResult]) -> StageResult:
    worst = min(shards, key=rank_of)
    start_times = [shard.started for shard in shards if shard.started]
    end_times = [shard.started.timestamp() + shard.seconds for shard in shards if shard.started]
    started = min(start_times, default=None)
    tests = sum_of_tests(shards)
    reason = _describe_shards(shards)
    if worst.status is Status.FAILED and tests and tests.inherited:
        reason += f": {describe_blame(tests)}"
    elif worst.status is Status.FAILED and tests and tests.failed:
        reason += f": {tests.failed:,} of {plural(tests.total, 'test')} failed"
    return StageResult(
        status=worst.status,
        reason=reason,
        stopped_by=worst.stopped_by,
        allow_failure=worst.allow_failure,
        started=started,
        seconds=max(end_times) - started.timestamp() if started else 0,
        needs=worst.needs,
        tests=tests,
    )


def _describe_shards(shards: Sequence[StageResult]) -> str:
    """Return "3 shards" if they all ended alike, and otherwise "1 of 3 shards failed"."""
    worst_status, count = count_statuses(shards)[0]
    if count == len(shards):
        return f"{len(shards)} shards"
    return f"{count} of {len(shards)} shards {worst_status}"


def sum_of_tests(stages: Iterable[StageResult]) -> TestCounts | None:
    """Return the numbers that the tests of these stages add up to, or None if none of them has tests."""
    all_counts = [stage.tests for stage in stages if stage.tests]
    if not all_counts:
        return None
    return TestCounts(
        total=sum(counts.total for counts in all_counts),
        failed=sum(counts.failed for counts in all_counts),
        inherited=sum(counts.inherited for counts in all_counts),
        base=next((counts.base for counts in all_counts if counts.base), None),
        skipped=sum(counts.skipped for counts in all_counts),
        flaky=sum(counts.flaky for counts in all_counts),
        quarantined=sum(counts.quarantined for counts in all_counts),
        not_run=sum(counts.not_run for counts in all_counts),
        unchanged=sum(counts.unchanged for counts in all_counts),
    )
