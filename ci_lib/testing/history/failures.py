"""Finds since when a run's failed tests have been failing on the main branch, and where they last passed.

The step that finishes a build has no checkout, so the order of commits is that in which they were first built. An old
commit that is built again thus keeps its place.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice

from ci_lib.results.failures import FailureHistory, PastBuild
from ci_lib.results.tests import TestStatus
from ci_lib.testing.history.model import Origin, SuiteRecord, Verdict

# This is in characters. It keeps `run.json` small.
_LONGEST_ID = 1_000

# It takes the key of a run and the ids of some tests, and returns the verdicts that the run has for them.
VerdictFinder = Callable[[int, Collection[str]], Iterable[Verdict]]


def failed_ids(record: SuiteRecord, most: int) -> list[str]:
    """Return the first of the tests that failed in a suite's run. New failures come before inherited ones."""
    ids = chain(_ids_with(TestStatus.FAILED, record), _ids_with(TestStatus.INHERITED, record))
    return list(islice(ids, most))


def _ids_with(status: TestStatus, record: SuiteRecord) -> Iterator[str]:
    for verdict in record.verdicts.values():
        if verdict.status == status and len(verdict.id) <= _LONGEST_ID:
            yield verdict.id


def runs_to_quote(origin: Origin, main_runs: Mapping[int, Origin]) -> dict[int, Origin]:
    """Return those runs of the main branch that can speak of a run's tests, the latest commit's first."""
    all_runs = list(main_runs.values())
    if origin.is_main:
        all_runs.append(origin)
    first_starts: dict[str | None, datetime] = {}
    for run in sorted(all_runs, key=lambda run: run.started):
        first_starts.setdefault(run.commit, run.started)

    def position(run: Origin) -> tuple[datetime, datetime]:
        return first_starts[run.commit], run.started

    quotable_runs = []
    for run_id, run in main_runs.items():
        comes_later = origin.is_main and position(run) >= position(origin)
        if run.commit and run.has_parameters_of(origin) and not comes_later:
            quotable_runs.append((run_id, run))
    return dict(sorted(quotable_runs, key=lambda item: position(item[1]), reverse=True))


def trace_failures(
    record: SuiteRecord,
    test_ids: Sequence[str],
    runs: Mapping[int, Origin],
    find_verdicts: VerdictFinder,
    seconds: float,
) -> list[FailureHistory]:
    """Follow each test back through `runs` until it passes. After `seconds`, the unfinished ones are left out."""
    give_up_at = time.monotonic() + seconds
    histories = {}
    for test_id in test_ids:
        history = FailureHistory(stage=record.name.stage, suite=record.name.suite, id=test_id)
        if record.origin.is_main:
            history = _with_earlier_failure(history, record.origin)
        histories[test_id] = history

    unfinished_ids = set(test_ids)
    for run_id, run in runs.items():
        if not unfinished_ids or time.monotonic() > give_up_at:
            return [history for history in histories.values() if history.id not in unfinished_ids]
        for verdict in find_verdicts(run_id, frozenset(unfinished_ids)):
            history = histories[verdict.id]
            if verdict.has_passed:
                histories[verdict.id] = history.model_copy(update={"last_passed": _as_past_build(run)})
                unfinished_ids.remove(verdict.id)
            elif not verdict.is_skipped:
                histories[verdict.id] = _with_earlier_failure(history, run)
    return list(histories.values())


def _with_earlier_failure(history: FailureHistory, run: Origin) -> FailureHistory:
    return history.model_copy(update={"first_failed": _as_past_build(run), "failed_builds": history.failed_builds + 1})


def _as_past_build(run: Origin) -> PastBuild:
    return PastBuild(commit=run.commit or "", url=run.url, started=run.started)
