"""The results of the tests that a partial package leaves out, and of the jobs that have no other tests to run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ci_lib.logs.secrets import Secrets
from ci_lib.plan.model import Job, Plan
from ci_lib.results.impact import Impact, UnchangedTests
from ci_lib.results.run import StageResult, Status
from ci_lib.results.tests import Cause, ShardCoverage, TestResult, TestSet, TestStatus
from ci_lib.testing import sharding
from ci_lib.testing.choosing import choose
from ci_lib.testing.ctest_entries import by_unique_id, tests_of
from ci_lib.testing.ctest_listing import Manifest
from ci_lib.testing.model import Test
from ci_lib.testing.result_log import ResultLog


def unchanged_results(suite: str, groups: Sequence[UnchangedTests]) -> Iterator[TestResult]:
    for group in groups:
        for test_id in group.ids:
            yield TestResult(suite=suite, id=test_id, status=TestStatus.UNCHANGED, vouched_by=group.vouched_by)


def count_unchanged(groups: Sequence[UnchangedTests]) -> int:
    return sum(len(group.ids) for group in groups)


def built_tests(tests: Sequence[Test], impact: Impact) -> list[Test]:
    """Return the tests that a package has the programs of. Their fixtures are among them."""
    left_out_ids = set(impact.left_out_ids)
    return [test for test in tests if test.id not in left_out_ids]


@dataclass(frozen=True)
class _BuiltSuite:
    """A suite of a partial package, as a job would find it."""

    chosen: list[Test]
    unchosen_ids: set[str]
    disabled_ids: set[str]
    unchanged: Sequence[UnchangedTests]


def result_if_idle(job: Job, plan: Plan, manifests: Mapping[str, Manifest], run_folder: Path) -> StageResult | None:
    """Return the result of a job that has nothing to run, and write its lines. Return None for any other job.

    `manifests` are those of the packages that one stage has just made, by their names.
    """
    stage = job.stage
    if stage.run or stage.benchmarks or stage.packages or stage.outputs or stage.junit:
        return None
    suites = {}
    for name, definition in stage.tests.items():
        manifest = manifests.get(definition.package or "")
        if manifest is None or manifest.impact is None:
            return None
        suites[name] = _built_suite(job, name, manifest, manifest.impact)

    own_ids = sharding.ids_of_job(job, plan, {name: suite.chosen for name, suite in suites.items()})
    for name, suite in suites.items():
        # A suite that has no test at all must run, in order to fail.
        has_any_test = bool(suite.unchanged) or len(suite.chosen) > len(own_ids[name])
        if not own_ids[name] <= suite.disabled_ids or not has_any_test:
            return None

    with closing(ResultLog(job.id, run_folder, Secrets())) as results:
        for name, suite in suites.items():
            _write_results(job, name, suite, own_ids[name], results)
    reason = "the change reaches none of its tests"
    return StageResult(status=Status.CACHED, reason=reason, allow_failure=stage.allow_failure, tests=results.counts)


def _built_suite(job: Job, name: str, manifest: Manifest, impact: Impact) -> _BuiltSuite:
    entries = by_unique_id(manifest.entries)
    tests = built_tests(tests_of(entries), impact)
    chosen = choose(name, job.stage.tests[name], tests, None, lambda _note: None)
    return _BuiltSuite(
        chosen=chosen,
        unchosen_ids={test.id for test in tests} - {test.id for test in chosen},
        disabled_ids={test_id for test_id, entry in entries.items() if entry.is_disabled},
        unchanged=impact.unchanged.get(job.cell_id, {}).get(name, ()),
    )


def _write_results(job: Job, name: str, suite: _BuiltSuite, own_ids: set[str], results: ResultLog) -> None:
    """Write the lines that the job would have written itself."""
    for test_id in sorted(own_ids):
        results.add(TestResult(suite=name, id=test_id, status=TestStatus.SKIPPED, message="it is disabled"))
    if job.shard is None or job.shard.number == 1:
        for test_id in sorted(suite.unchosen_ids):
            results.add(TestResult(suite=name, id=test_id, status=TestStatus.NOT_RUN, cause=Cause.NOT_CHOSEN))
        for result in unchanged_results(name, suite.unchanged):
            results.add(result)
    if job.shard:
        results.coverage[name] = ShardCoverage(
            chosen=TestSet.of(test.id for test in suite.chosen),
            judged=TestSet.of(iter(own_ids)),
            ran=0,
            unchanged=count_unchanged(suite.unchanged),
        )
