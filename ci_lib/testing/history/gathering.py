"""Reads the verdicts of a finished run from its folder, and decides which of its suites ran whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.plan.model import Job
from ci_lib.results.run import RunResult, StageResult, Status, now
from ci_lib.results.tests import JUNIT_SUITE, Cause, TestResult, TestSet, TestStatus, read_results, results_path
from ci_lib.testing.history.model import Origin, SuiteName, SuiteRecord, Verdict
from ci_lib.testing.history.verdict_table import VerdictTable

_LONGEST_MESSAGE = 300
# When nearly everything fails, the first messages tell the story.
_MOST_MESSAGES = 1_000
# JUnit reports may name a test twice. Its verdict is then the one that comes last here.
_STATUSES_BY_WEIGHT = (
    TestStatus.SKIPPED,
    TestStatus.PASSED,
    TestStatus.FLAKY,
    TestStatus.QUARANTINED,
    TestStatus.INHERITED,
    TestStatus.FAILED,
)
_WEIGHTS = {status.value: weight for weight, status in enumerate(_STATUSES_BY_WEIGHT)}


@dataclass
class _GatheredSuite:
    verdicts: VerdictTable = field(default_factory=VerdictTable)
    was_cut_short: bool = False
    message_count: int = 0

    def add(self, result: TestResult, node: str | None) -> None:
        if result.status in (TestStatus.NOT_RUN, TestStatus.UNCHANGED):
            self.was_cut_short |= result.cause != Cause.NOT_CHOSEN
            return
        status = result.status.value
        earlier = self.verdicts.get(result.id)
        if earlier and _WEIGHTS[earlier.status] >= _WEIGHTS[status]:
            return
        message = ""
        if result.status.has_failed_once and self.message_count < _MOST_MESSAGES:
            self.message_count += 1
            message = result.message[:_LONGEST_MESSAGE]
        verdict = Verdict(
            id=result.id,
            status=status,
            seconds=round(result.seconds, 3),
            attempts=result.attempts,
            node=node,
            cause=result.cause,
            message=message,
            is_flake=result.status is TestStatus.FLAKY or result.intermittent,
        )
        self.verdicts.put(verdict)


def has_verdicts(stage: StageResult) -> bool:
    """Return whether the stage has run tests whose verdicts belong in the history."""
    # Verdicts from a sick node are no evidence, so a fault counts only if the history itself was to blame.
    is_sound = stage.status is not Status.FAULT or stage.blame == "history"
    return is_sound and stage.tests is not None and stage.tests.results is not None


def gather_cell(shards: Sequence[Job], run: RunResult, folder: Path) -> list[SuiteRecord]:
    """Return a record for each suite of a cell, given all its jobs. Raises UsageError if a file is not whole."""
    suites: dict[str, _GatheredSuite] = defaultdict(_GatheredSuite)
    for job in shards:
        stage = run.stages[job.id]
        if has_verdicts(stage):
            _read_into(suites, folder / results_path(job.id), stage)

    origin = _origin_of(run)
    records = []
    for suite, gathered in suites.items():
        if gathered.verdicts:
            name = SuiteName(run.pipeline, run.split, shards[0].cell_id, suite)
            is_whole = not gathered.was_cut_short and _ran_whole(suite, shards, run)
            records.append(SuiteRecord(name, origin, gathered.verdicts, is_whole))
    return records


def _read_into(suites: dict[str, _GatheredSuite], path: Path, stage: StageResult) -> None:
    chosen_count = 0
    try:
        for result in read_results(path):
            chosen_count += result.cause != Cause.NOT_CHOSEN
            suites[result.suite].add(result, stage.node)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if stage.tests and chosen_count < stage.tests.total:
        raise UsageError(f"{path} has only {chosen_count:,} of its {stage.tests.total:,} tests")


def _ran_whole(suite: str, shards: Sequence[Job], run: RunResult) -> bool:
    if any(job.test_choice and job.test_choice.is_narrowing for job in shards):
        return False
    # With `--repeat`, the first shard runs the tests of them all.
    jobs = [job for job in shards if job.test_choice] or shards
    stages = [run.stages[job.id] for job in jobs]
    for stage in stages:
        # A shard that was left with no tests has no file, and a cached one has its file in another run.
        has_no_tests = stage.tests is not None and stage.tests.total == 0
        if stage.status is Status.ABORTED or not (has_verdicts(stage) or has_no_tests):
            return False
    if suite == JUNIT_SUITE:
        # A script that failed may have stopped before it wrote the rest of its reports.
        return all(stage.status is not Status.FAILED for stage in stages)
    if any(job.shard for job in jobs):
        return _shards_cover(suite, stages)
    return True


def _shards_cover(suite: str, shards: Sequence[StageResult]) -> bool:
    coverages = [shard.tests.coverage[suite] for shard in shards if shard.tests and suite in shard.tests.coverage]
    if len(coverages) < len(shards):
        return False
    judged = sum((coverage.judged for coverage in coverages), TestSet())
    return all(coverage.chosen == judged for coverage in coverages)


def _origin_of(run: RunResult) -> Origin:
    return Origin(
        run=run.id,
        started=run.started or now(),
        url=run.url,
        commit=run.commit,
        base=run.base or run.since,
        branch=run.branch,
        tag=run.tag,
        pull_request=run.pull_request,
        edited=run.edited,
        trigger=run.trigger,
        parameters=run.parameters,
        is_main=run.sets_baseline,
    )
