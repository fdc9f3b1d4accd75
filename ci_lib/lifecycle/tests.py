"""A run's dealings with the history of tests: reading times before the stages, and recording verdicts after them.

A history that is down costs a warning, the balance of shards, the list of lost tests and the past of failed ones.
It fails no run.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.errors import Fault, Interrupted, UsageError
from ci_lib.lifecycle.baseline import DatabaseLocator, database_locator
from ci_lib.plan.model import Job, Plan
from ci_lib.results.failures import FailureHistory
from ci_lib.results.run import RunResult, Status
from ci_lib.results.tests import LostTest, SuiteTimes
from ci_lib.system.cancellation import StopSignal
from ci_lib.testing.history import failures, lost
from ci_lib.testing.history.access import add_to_history, read_history
from ci_lib.testing.history.durations import MOST_TESTS_IN_PLAN, Estimates
from ci_lib.testing.history.gathering import gather_cell, has_verdicts
from ci_lib.testing.history.model import SuiteName, SuiteRecord

if TYPE_CHECKING:
    from ci_lib.testing.history.reader import Reader

T = TypeVar("T")

_MOST_LOST_TESTS_LISTED = 100
# The cells in which tests have failed share these two evenly.
_MOST_FAILURE_HISTORIES = 200
_SECONDS_FOR_FAILURE_HISTORIES = 30


@dataclass
class Databases:
    """The histories that one run uses. One that has failed is not tried again, since each try may take long."""

    # Where two of them know a suite, the first counts.
    read_from: tuple[DatabaseLocator, ...]
    # It is None if the run may record nothing.
    write_to: DatabaseLocator | None
    failed: set[DatabaseLocator] = field(default_factory=set)

    @classmethod
    def of_build(cls, plan: Plan) -> "Databases":
        """A build on Jenkins uses `perf.database`, or else the agent's own history."""
        locator = database_locator(plan)
        return cls(read_from=(locator,), write_to=locator if plan.trust.may_record_history else None)

    @classmethod
    def of_local_run(cls, plan: Plan) -> "Databases":
        """A local run reads `perf.database` too, but writes only to this machine's own history."""
        shared = [database_locator(plan)] if plan.perf.database else []
        write_to = default_database if plan.trust.may_record_history else None
        return cls(read_from=(*shared, default_database), write_to=write_to)

    def read_in_turn(
        self, read: Callable[[Database], object], is_done: Callable[[], bool], warn: Callable[[str], None], trouble: str
    ) -> None:
        """Call `read` with each history until `is_done`. One that fails costs a warning that starts with `trouble`."""
        for locate_database in self.read_from:
            if locate_database in self.failed or is_done():
                continue
            try:
                read(locate_database())
            except (Fault, UsageError) as error:
                self.failed.add(locate_database)
                warn(f"{trouble}: {error}")


def with_test_times(plan: Plan, warn: Callable[[str], None], databases: Databases | None = None) -> Plan:
    """Return the plan with the times that its tests take on the main branch. By default it is a build on Jenkins."""
    names: set[SuiteName] = set()
    for job in plan.jobs.values():
        if job.action == "run":
            names.update(SuiteName(plan.pipeline, plan.split, job.cell_id, suite) for suite in job.stage.tests)
    if not names:
        return plan

    def read_estimates(reader: "Reader", suite_id: int, _name: SuiteName) -> Estimates | None:
        return reader.estimates(suite_id)

    estimates = _read_suites(databases or Databases.of_build(plan), sorted(names), read_estimates, warn)
    return plan.model_copy(update={"test_times": _times_within_limit(estimates)})


def _times_within_limit(estimates: dict[SuiteName, Estimates]) -> dict[str, dict[str, SuiteTimes]]:
    """Share the plan's room out evenly. What a small suite does not need goes to the larger ones."""
    times: dict[str, dict[str, SuiteTimes]] = {}
    room = MOST_TESTS_IN_PLAN
    smallest_first = sorted(estimates, key=lambda name: estimates[name].test_count)
    for position, name in enumerate(smallest_first):
        suites_left = len(smallest_first) - position
        suite_times = estimates[name].as_times(room // suites_left)
        room -= len(suite_times.seconds)
        times.setdefault(name.stage, {})[name.suite] = suite_times
    return times


def record_tests(
    run: RunResult,
    plan: Plan,
    folder: Path,
    warn: Callable[[str], None],
    databases: Databases | None = None,
    stop: StopSignal | None = None,
) -> RunResult:
    """Record the verdicts in the run's `folder`, and return the run with its lost tests and its failures' past.

    By default the run is a build on Jenkins. One of a fork is compared with the history, but is not recorded.
    """
    if run.status is Status.ABORTED:
        return run
    databases = databases or Databases.of_build(plan)
    cells = _cells_with_verdicts(plan, run)
    failed_cell_count = sum(_has_failed_tests(shards, run) for shards in cells)
    losses: list[_Loss] = []
    histories: list[FailureHistory] = []
    try:
        # One cell at a time, so that a large matrix needs no more memory than one of its cells.
        for shards in cells:
            records = _gather_or_warn(shards, run, folder, warn)
            losses += _read_losses(records, databases, warn, stop)
            if _has_failed_tests(shards, run):
                histories += _read_failure_histories(records, failed_cell_count, databases, warn, stop)
            _add_or_warn(records, databases, warn, stop)
    except Interrupted as interruption:
        warn(f"the tests were not recorded in the history: {interruption}")

    listed_tests = [test for loss in losses for test in loss.first_tests]
    findings = {
        "lost_tests": tuple(listed_tests[:_MOST_LOST_TESTS_LISTED]),
        "lost_test_count": sum(loss.count for loss in losses),
        "failure_histories": tuple(histories),
    }
    return run.model_copy(update=findings)


@dataclass(frozen=True)
class _Loss:
    """The tests that one suite has lost."""

    first_tests: list[LostTest]
    count: int


def _cells_with_verdicts(plan: Plan, run: RunResult) -> list[list[Job]]:
    jobs_by_cell: dict[str, list[Job]] = {}
    for job in plan.jobs.values():
        jobs_by_cell.setdefault(job.cell_id, []).append(job)
    return [jobs for jobs in jobs_by_cell.values() if any(has_verdicts(run.stages[job.id]) for job in jobs)]


def _has_failed_tests(shards: Sequence[Job], run: RunResult) -> bool:
    all_counts = (run.stages[job.id].tests for job in shards)
    return any(counts.failed or counts.inherited for counts in all_counts if counts)


def _gather_or_warn(
    shards: Sequence[Job], run: RunResult, folder: Path, warn: Callable[[str], None]
) -> list[SuiteRecord]:
    try:
        return gather_cell(shards, run, folder)
    except UsageError as error:
        warn(f"the tests of {shards[0].cell_id} were not recorded in the history: {error}")
        return []


def _add_or_warn(
    records: Sequence[SuiteRecord], databases: Databases, warn: Callable[[str], None], stop: StopSignal | None
) -> None:
    if records and databases.write_to and databases.write_to not in databases.failed:
        try:
            add_to_history(databases.write_to(), records, stop)
        except (Fault, UsageError) as error:
            databases.failed.add(databases.write_to)
            warn(f"the tests were not recorded in the history: {error}")


def _read_losses(
    records: Sequence[SuiteRecord], databases: Databases, warn: Callable[[str], None], stop: StopSignal | None
) -> list[_Loss]:
    whole_records = {record.name: record for record in records if record.is_whole}
    losses = _read_suites(databases, list(whole_records), partial(_read_loss, whole_records), warn, stop)
    return list(losses.values())


def _read_loss(records: dict[SuiteName, SuiteRecord], reader: "Reader", suite_id: int, name: SuiteName) -> _Loss | None:
    record = records[name]
    run_id = lost.run_to_compare_with(record.origin, reader.whole_main_runs(suite_id))
    if run_id is None:
        return None
    ids = lost.lost_ids(record, reader.verdicts(run_id))
    first_ids = heapq.nsmallest(_MOST_LOST_TESTS_LISTED, ids)
    return _Loss([lost.as_lost_test(record, test_id) for test_id in first_ids], len(ids))


def _read_failure_histories(
    records: Sequence[SuiteRecord],
    failed_cell_count: int,
    databases: Databases,
    warn: Callable[[str], None],
    stop: StopSignal | None,
) -> list[FailureHistory]:
    """Return the past of one cell's failed tests, within that cell's share of the limits."""
    failed_records = {record.name: record for record in records if failures.failed_ids(record, most=1)}
    if not failed_records:
        return []
    share_count = failed_cell_count * len(failed_records)

    def read_histories(reader: "Reader", suite_id: int, name: SuiteName) -> list[FailureHistory] | None:
        record = failed_records[name]
        runs = failures.runs_to_quote(record.origin, reader.main_runs(suite_id))
        if not runs:
            return None
        test_ids = failures.failed_ids(record, most=max(1, _MOST_FAILURE_HISTORIES // share_count))
        seconds = _SECONDS_FOR_FAILURE_HISTORIES / share_count
        return failures.trace_failures(record, test_ids, runs, reader.verdicts_among, seconds)

    histories_by_suite = _read_suites(databases, list(failed_records), read_histories, warn, stop)
    return [history for histories in histories_by_suite.values() for history in histories]


def _read_suites(
    databases: Databases,
    names: Sequence[SuiteName],
    read_suite: Callable[["Reader", int, SuiteName], T | None],
    warn: Callable[[str], None],
    stop: StopSignal | None = None,
) -> dict[SuiteName, T]:
    """Return what `read_suite` finds for each of a pipeline's suites, in the first history where it finds anything."""
    found: dict[SuiteName, T] = {}

    def read_missing(reader: "Reader") -> None:
        suite_ids = reader.suite_ids(names[0].pipeline)
        for name in names:
            if name in suite_ids and name not in found:
                value = read_suite(reader, suite_ids[name], name)
                if value is not None:
                    found[name] = value

    databases.read_in_turn(
        read=lambda database: read_history(database, read_missing, stop),
        is_done=lambda: len(found) == len(names),
        warn=warn,
        trouble="the history of tests was not read, so shards may be uneven and lost tests unnoticed",
    )
    return found
