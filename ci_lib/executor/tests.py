"""Runs a stage's suites of tests, and lists the tests of its `ctest` packages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ci_lib.config.packages import CTestFolder
from ci_lib.config.tests import Suite
from ci_lib.errors import Cancelled, CiLibError, GpuLost, NoTestChosen, StageFailed, TimedOut
from ci_lib.executor.context import StageContext
from ci_lib.gpu import check
from ci_lib.results.run import TestCounts
from ci_lib.results.tests import Cause, ShardCoverage, SuiteTimes, TestResult, TestSet, TestStatus, describe_all_skipped
from ci_lib.system.cancellation import Deadline
from ci_lib.system.id_globs import matching_ids
from ci_lib.system.wording import abbreviate_list, one_line, plural
from ci_lib.testing import packing, sharding
from ci_lib.testing.capture import Capture, forbidden_patterns
from ci_lib.testing.choosing import choose
from ci_lib.testing.gpu_watch import GpuWatch
from ci_lib.testing.launcher import Launcher, open_launcher
from ci_lib.testing.model import Test
from ci_lib.testing.progress import Progress
from ci_lib.testing.result_log import describe_failures
from ci_lib.testing.runners import RUNNERS
from ci_lib.testing.runners.base import Runner, SuiteContext
from ci_lib.testing.suite_run import FirstFailure, SuiteOptions, SuiteRun
from ci_lib.testing.verdicts import Verdicts
from ci_lib.testing.workers import workers_for

# Whoever asks for so few tests wants to see what they print, even if they pass.
_MOST_TESTS_WITH_ALL_OUTPUT = 3
_MOST_NAMED_TESTS = 3
_LONGEST_ID = 120


@dataclass(frozen=True)
class _ListedSuite:
    """A suite whose runner has listed its tests."""

    runner: Runner
    tests: list[Test]
    # The tests that the stage's shards are to run between them.
    chosen: list[Test]
    # How many more it has that no change has reached. They are not among `tests`.
    unchanged_count: int = 0

    @property
    def name(self) -> str:
        return self.runner.context.name


def list_test_packages(context: StageContext) -> None:
    """Ask CTest for the tests of each `ctest` package, which can be done only while the session is open."""
    with open_launcher(context.session, context.deadline) as launcher:
        for name, source in context.job.stage.packages.items():
            if isinstance(source, CTestFolder):
                context.log.begin(f"listing the tests in {source.ctest}")
                listed = packing.list_tests(name, source, context.session, launcher)
                built_tests = context.collector.built_tests.get(name)
                if built_tests:
                    listed = listed.with_impact(built_tests.impact_for(listed.contents.manifest))
                context.collector.listed_tests[name] = listed
    if context.record.selection and context.record.selection.is_partial:
        from ci_lib.executor.selected_tests import spare_idle_jobs

        spare_idle_jobs(context)


def run_suites(context: StageContext, review_failures: Callable[[StageContext], None] | None = None) -> None:
    """Run this stage's share of every suite. Raise StageFailed unless that is a pass.

    If tests have failed, `review_failures` may revise their results before they are judged.
    """
    with GpuWatch(_gpu_check(context)) as gpu_watch, open_launcher(context.session, context.deadline) as launcher:
        suites = [_list_suite(context, name, suite, launcher) for name, suite in context.job.stage.tests.items()]
        _require_any_chosen(context, suites)
        _note_unknown_globs(context, suites)
        _record_unchosen(context, suites)
        shares = _shares_of(context, suites)
        runs = {suite.name: _prepare_run(context, suite, shares[suite.name], gpu_watch) for suite in suites}
        _run_in_order(list(runs.values()))
    if context.job.shard:
        for suite in suites:
            run = runs[suite.name]
            chosen = TestSet.of(test.id for test in suite.chosen)
            coverage = ShardCoverage(
                chosen=chosen, judged=run.judged, ran=run.ran_count, unchanged=suite.unchanged_count
            )
            context.collector.test_results.coverage[suite.name] = coverage
    counts = context.collector.test_results.counts
    if review_failures and counts and counts.failed:
        review_failures(context)
    _require_pass(context, suites, runs)


def list_suites(context: StageContext) -> dict[str, list[Test]]:
    """Return the tests of each suite that `run_suites` would run, without running any."""
    with open_launcher(context.session, context.deadline) as launcher:
        suites = [_list_suite(context, name, suite, launcher) for name, suite in context.job.stage.tests.items()]
    return _shares_of(context, suites)


def scripts_for_shell(context: StageContext) -> dict[str, str]:
    """Return, for each suite, a script with which a person runs it in the stage's shell."""
    scripts = {}
    with (
        context.deadline.paused() as without_time_limit,
        open_launcher(context.session, without_time_limit) as launcher,
    ):
        for name, suite in context.job.stage.tests.items():
            scripts[name] = _new_runner(context, name, suite, launcher).script_for_shell()
    return scripts


def _gpu_check(context: StageContext) -> Callable[[], None] | None:
    request = context.job.stage.gpu
    if request is None:
        return None
    # The tests go on meanwhile, so the check must not stop the stage's clock.
    return partial(check.require_healthy, request, context.gpus, context.session, Deadline(context.deadline.stop))


def _list_suite(context: StageContext, name: str, suite: Suite, launcher: Launcher) -> _ListedSuite:
    runner = _new_runner(context, name, suite, launcher)
    context.log.begin(f"listing the tests of {name}")
    tests = runner.list_tests()
    unchanged_count = 0
    manifest = runner.context.manifest
    if manifest and manifest.impact:
        from ci_lib.executor.selected_tests import apply_impact

        tests, unchanged_count = apply_impact(context, name, tests, manifest.impact)
    # A glob may well match nothing among the few tests that a change has reached.
    note = (lambda _text: None) if unchanged_count else context.log.note
    return _ListedSuite(runner, tests, choose(name, suite, tests, context.job.test_choice, note), unchanged_count)


def _new_runner(context: StageContext, name: str, suite: Suite, launcher: Launcher) -> Runner:
    session = context.session
    if suite.package and suite.package not in context.received_tests:
        raise StageFailed(f"suite {name}: the package {suite.package} was not made in this run")
    runner_context = SuiteContext(
        name=name,
        suite=suite,
        launcher=launcher,
        workers=workers_for(suite, context.job.stage.gpu, context.gpus),
        checkout=session.path(session.stage_folder.workspace),
        root=session.path(session.stage_folder.working_folder),
        prefix=session.variables.get("CI_PREFIX") or "",
        manifest=context.received_tests[suite.package] if suite.package else None,
        times=_times_of(context).get(name),
        new_capture=partial(Capture, forbidden_patterns(context.job.stage.fail_on)),
        note=context.log.note,
    )
    return RUNNERS[suite.runner](runner_context)


def _times_of(context: StageContext) -> Mapping[str, SuiteTimes]:
    return context.plan.test_times.get(context.job.cell_id, {})


def _require_any_chosen(context: StageContext, suites: Sequence[_ListedSuite]) -> None:
    choice = context.job.test_choice
    if choice and choice.is_narrowing and not any(suite.chosen for suite in suites):
        raise NoTestChosen("none of its tests is among those that were asked for")


def _note_unknown_globs(context: StageContext, suites: Sequence[_ListedSuite]) -> None:
    """Tell of each glob of `--test` that chooses nothing here, since the others may pass and hide a typing error."""
    choice = context.job.test_choice
    if choice is None:
        return
    chosen_ids = {test.id for suite in suites for test in suite.chosen}
    for glob in choice.globs:
        if not matching_ids([glob], chosen_ids):
            context.log.note(f"no test of this stage matches --test {one_line(glob, _LONGEST_ID)}")


def _record_unchosen(context: StageContext, suites: Sequence[_ListedSuite]) -> None:
    """Give a line to each test that no shard runs. The first shard does that for all."""
    if context.job.shard and context.job.shard.number > 1:
        return
    for suite in suites:
        chosen_ids = {test.id for test in suite.chosen}
        for test in suite.tests:
            if test.id not in chosen_ids:
                result = TestResult(suite=suite.name, id=test.id, status=TestStatus.NOT_RUN, cause=Cause.NOT_CHOSEN)
                context.collector.test_results.add(result)


def _shares_of(context: StageContext, suites: Sequence[_ListedSuite]) -> dict[str, list[Test]]:
    """Return the tests that this cell runs, for each suite."""
    chosen = {suite.name: suite.chosen for suite in suites}
    own_ids = sharding.ids_of_job(context.job, context.plan, chosen)
    return {name: [test for test in tests if test.id in own_ids[name]] for name, tests in chosen.items()}


def _prepare_run(context: StageContext, suite: _ListedSuite, tests: list[Test], gpu_watch: GpuWatch) -> SuiteRun:
    job = context.job
    choice = job.test_choice
    # Whether such a failure counts is known only once the suites have ended, and the base has run.
    may_be_excused = context.plan.is_change and suite.runner.context.suite.inherited == "warn"
    options = SuiteOptions(
        repeat=choice.repeat if choice else 1,
        fail_fast=context.plan.fail_fast and not job.stage.allow_failure and not may_be_excused,
        shows_all_output=choice is not None and len(tests) <= _MOST_TESTS_WITH_ALL_OUTPUT,
    )
    all_ids = {test.id for test in suite.tests}
    quarantine = suite.runner.context.suite.quarantine
    verdicts = Verdicts(suite.name, quarantine, all_ids, context.plan.started.date(), is_repeating=options.repeat > 1)
    show_activity = partial(context.run_context.listener.activity, job.id)
    test_ids = [test.id for test in tests]
    progress = Progress(suite.name, test_ids, options.repeat, suite.runner.context.times, context.log, show_activity)
    return SuiteRun(suite.runner, tests, options, verdicts, context.collector.test_results, progress, gpu_watch)


def _run_in_order(runs: Sequence[SuiteRun]) -> None:
    """Run the suites. However that ends, each of their tests has a result."""
    try:
        for run in runs:
            run.run()
    except FirstFailure:
        _abandon(runs, Cause.FAIL_FAST, "fail_fast stopped the tests")
    except GpuLost:
        _abandon(runs, Cause.GPU_FAULT, "a GPU broke")
        raise
    except TimedOut as error:
        _abandon(runs, Cause.STOPPED, f"the stage {error}")
        running_ids = [one_line(test_id, _LONGEST_ID) for run in runs for test_id in run.running_ids]
        if running_ids:
            raise TimedOut(f"{error}, while it ran {abbreviate_list(running_ids, _MOST_NAMED_TESTS)}") from error
        raise
    except CiLibError as error:
        _abandon(runs, Cause.FAIL_FAST if isinstance(error, Cancelled) else Cause.STOPPED, "the stage was stopped")
        raise


def _abandon(runs: Sequence[SuiteRun], cause: str, message: str) -> None:
    for run in runs:
        run.abandon(cause, message)


def _require_pass(context: StageContext, suites: Sequence[_ListedSuite], runs: Mapping[str, SuiteRun]) -> None:
    counts = context.collector.test_results.counts
    problems = []
    if counts and (counts.failed or _has_inherited_failure_that_counts(context, counts)):
        problems.append(describe_failures(counts))
    for run in runs.values():
        problems += run.problems
    if not problems:
        problems = _suites_in_which_nothing_ran(context, suites, runs)
    if problems:
        raise StageFailed("; ".join(problems))


def _has_inherited_failure_that_counts(context: StageContext, counts: TestCounts) -> bool:
    if not counts.inherited:
        return False
    results = context.collector.test_results.read()
    suite_names = {result.suite for result in results if result.status is TestStatus.INHERITED}
    return any(context.job.stage.tests[name].inherited == "fail" for name in suite_names)


def _suites_in_which_nothing_ran(
    context: StageContext, suites: Sequence[_ListedSuite], runs: Mapping[str, SuiteRun]
) -> list[str]:
    problems = []
    for suite in suites:
        problem = _why_nothing_ran(context, suite, runs[suite.name])
        if problem:
            problems.append(f"suite {suite.name}: {problem}")
    return problems


def _why_nothing_ran(context: StageContext, suite: _ListedSuite, run: SuiteRun) -> str | None:
    """Return why none of a suite's tests ran, or None if some did or none had to."""
    choice = context.job.test_choice
    if suite.unchanged_count:
        return None
    if not suite.tests:
        return "it has no tests"
    if not suite.chosen:
        # The user's own choice may well leave a suite out.
        if choice and choice.is_narrowing:
            return None
        return f"its globs and labels leave none of its {plural(len(suite.tests), 'test')}"
    # Whether nothing ran in any shard is judged once they have all ended.
    if run.ran_count or context.job.shard:
        return None
    return describe_all_skipped(len(suite.chosen))
