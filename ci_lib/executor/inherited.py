"""Runs a change's failed tests again on its base, and marks those that fail there in the same way as inherited."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from ci_lib.errors import CiLibError, Interrupted, NoTestChosen, StageFailed
from ci_lib.executor.base import open_base
from ci_lib.executor.context import StageContext
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.finding_base import Base, BaseUnavailable, find_base
from ci_lib.executor.tests import run_suites
from ci_lib.plan.model import TestChoice
from ci_lib.plan.subset import with_stage
from ci_lib.results.tests import Cause, TestResult, TestStatus
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import GitError, Repository
from ci_lib.system.wording import one_line, plural
from ci_lib.testing.failure_lines import EditedFiles
from ci_lib.testing.result_log import TestKey
from ci_lib.testing.same_failure import Difference, Failure, difference
from ci_lib.workspace.changes import changed_paths

# Their outputs are held in memory. With more failures than this, the change or its base is broken as a whole.
_MOST_TESTS_RUN_AGAIN = 5_000
_MOST_LOGGED_VERDICTS = 50
_LONGEST_ID = 200

# The results of one test in each run of the base.
_BaseResults = Mapping[TestKey, Sequence[TestResult]]


@dataclass(frozen=True)
class _Comparison:
    """Compares the failures of a stage with what the same tests did on its base."""

    context: StageContext
    base: Base
    edited_files: EditedFiles

    def revised(self, result: TestResult, base_results: Sequence[TestResult]) -> TestResult:
        found = self.difference(result, base_results)
        if found:
            return _as_new(result, found.description)
        return result.model_copy(update={"status": TestStatus.INHERITED, "base": self.base.commit})

    def difference(self, result: TestResult, base_results: Sequence[TestResult]) -> Difference | None:
        """Return what speaks against the failure's being inherited, or None if nothing does."""
        name = self.base.name
        if not base_results:
            return Difference(f"it did not run on the base, {name}")
        for base_result in base_results:
            if base_result.status is TestStatus.PASSED:
                return Difference(f"it passes on the base, {name}")
            if base_result.status is TestStatus.NOT_RUN:
                return Difference(f"it got no verdict on the base, {name}: {base_result.message}")
            if base_result.status is not TestStatus.FAILED:
                return Difference(f"it is {base_result.status} on the base, {name}")
        if not result.output and self.context.collector.test_results.has_dropped_output:
            return Difference(f"it fails on the base, {name}, too, but there was no room to keep its output")

        failure = Failure.of(result, self.context.plan.facts.revision.commit, self.edited_files)
        base_failures = [Failure.of(base_result, self.base.commit, self.edited_files) for base_result in base_results]
        found = difference(failure, base_failures)
        if found is None:
            return None
        return replace(found, description=f"it fails in another way on the base, {name}: {found.description}")


def mark_inherited_failures(context: StageContext) -> None:
    """Give each failed test of a change the status "inherited", or else the reason why it does not have it."""
    results = context.collector.test_results
    choice = context.job.test_choice
    # With --repeat the user asks how often a test fails, which one run of the base does not answer.
    if not context.plan.is_change or (choice and choice.repeat > 1):
        return
    failed_results = (result for result in results.read() if result.status is TestStatus.FAILED)
    failures = {(result.suite, result.id): result for result in islice(failed_results, _MOST_TESTS_RUN_AGAIN)}
    try:
        with context.deadline.paused():
            base = find_base(context)
            edited_files = _edited_files(context, base)
        comparison = _Comparison(context, base, edited_files)
        base_results = _run_on_base(comparison, failures)
    except BaseUnavailable as unavailable:
        if context.job.package_inputs:
            context.log.note(f"no failure counts as inherited: {unavailable}")
        results.revise({key: _as_new(result, str(unavailable)) for key, result in failures.items()})
        return

    revised = {key: comparison.revised(result, base_results.get(key, ())) for key, result in failures.items()}
    results.revise(revised, base=base.commit)
    for result in islice(revised.values(), _MOST_LOGGED_VERDICTS):
        verdict = f"new: {result.on_base}" if result.on_base else f"inherited: it fails the same way on {base.name}"
        context.log.note(f"the failure of {one_line(result.id, _LONGEST_ID)} is {verdict}")


def _edited_files(context: StageContext, base: Base) -> EditedFiles:
    if not context.job.stage.checkout:
        return EditedFiles()
    repository = Repository(context.settings.checkout, Deadline(context.run_context.stop))
    try:
        return EditedFiles.of(changed_paths(repository, base.commit, context.plan.project.cone))
    except (GitError, OSError):
        return EditedFiles()


def _benchmarks_may_follow(context: StageContext, failures: Collection[TestKey]) -> bool:
    stage = context.job.stage
    return bool(stage.benchmarks) and all(stage.tests[suite].inherited == "warn" for suite, _ in failures)


def _run_on_base(comparison: _Comparison, failures: Mapping[TestKey, TestResult]) -> _BaseResults:
    context = comparison.context
    base = comparison.base
    if not _benchmarks_may_follow(context, failures):
        # What the change has left running could hold the GPU's memory or a port, and so make the base fail too.
        context.session.finish_output(context.log.write, context.deadline)
        context.session.halt()
    with open_base(context, base) as base_context, context.deadline.paused():
        context.log.begin(f"running {plural(len(failures), 'failed test')} on the base, {base.name}")
        _run_tests(base_context, base, failures)
        base_results = _results_by_key(base_context)

        doubtful_keys = []
        for key, result in failures.items():
            found = comparison.difference(result, base_results.get(key, ()))
            if found and found.is_only_in_numbers:
                doubtful_keys.append(key)
        if doubtful_keys:
            context.log.begin(f"running {plural(len(doubtful_keys), 'test')} there again, to see which numbers vary")
            _run_tests(base_context, base, doubtful_keys)
        return _results_by_key(base_context)


def _run_tests(base_context: StageContext, base: Base, keys: Collection[TestKey]) -> None:
    """Run those of the tests that the base has. One that gets no result is not inherited."""
    ids_by_suite = defaultdict(list)
    for suite, test_id in keys:
        ids_by_suite[suite].append(test_id)
    suites = {name: suite for name, suite in base.job.stage.tests.items() if name in ids_by_suite}
    choice = TestChoice(ids={suite: tuple(test_ids) for suite, test_ids in ids_by_suite.items()})
    job = with_stage(base_context.job, tests=suites).model_copy(update={"test_choice": choice})
    try:
        with suppress(StageFailed, NoTestChosen), machine_errors():
            run_suites(replace(base_context, job=job))
    except Interrupted:
        raise
    except CiLibError as error:
        raise BaseUnavailable(f"the base, {base.name}, could not finish its tests: {error}") from error


def _results_by_key(base_context: StageContext) -> _BaseResults:
    results = defaultdict(list)
    for result in base_context.collector.test_results.read():
        if result.cause != Cause.NOT_CHOSEN:
            results[result.suite, result.id].append(result)
    return dict(results)


def _as_new(result: TestResult, reason: str) -> TestResult:
    return result.model_copy(update={"on_base": reason})
