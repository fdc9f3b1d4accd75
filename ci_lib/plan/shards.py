"""Checks that the shards of a stage have, between them, run each test exactly once."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult
from ci_lib.results.tests import ShardCoverage, TestSet, describe_all_skipped


def shard_problems(
    jobs: Mapping[str, Job], results: Mapping[str, StageResult], among: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield the id of a stage's last shard, and what is wrong with its shards together.

    It looks at each stage all of whose shards are `among` these jobs and have passed.
    """
    shard_ids_by_cell: dict[str, list[str]] = {}
    for job_id in among:
        job = jobs[job_id]
        if job.shard and job_id in results and results[job_id].status.succeeded:
            shard_ids_by_cell.setdefault(job.cell_id, []).append(job_id)

    for cell_id, shard_ids in shard_ids_by_cell.items():
        shard = jobs[shard_ids[0]].shard
        if shard and len(shard_ids) == shard.count:
            problem = _problem_of([results[shard_id] for shard_id in shard_ids])
            if problem:
                yield shard_ids[-1], f"the shards of {cell_id} are no pass together: {problem}"


def _problem_of(shards: Sequence[StageResult]) -> str | None:
    coverages = [shard.tests.coverage if shard.tests else {} for shard in shards]
    suites = dict.fromkeys(suite for coverage in coverages for suite in coverage)
    for suite in suites:
        if not all(suite in coverage for coverage in coverages):
            return f"not all of them ran the suite {suite}"
        problem = _problem_of_suite([coverage[suite] for coverage in coverages])
        if problem:
            return f"in the suite {suite}, {problem}"
    return None


def _problem_of_suite(coverages: Sequence[ShardCoverage]) -> str | None:
    chosen = coverages[0].chosen
    if any(coverage.chosen != chosen for coverage in coverages):
        counts = ", ".join(f"{coverage.chosen.count:,}" for coverage in coverages)
        return f"they listed different tests ({counts}). Give each test an id that is the same in every run"
    judged = sum((coverage.judged for coverage in coverages), TestSet())
    if judged != chosen:
        return f"they did not run each of its {chosen.count:,} tests exactly once"
    if not any(coverage.ran or coverage.unchanged for coverage in coverages):
        return describe_all_skipped(chosen.count)
    return None
