"""Runs the test or the benchmark once, in a stage that is set up."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from ci_lib.bisection.model import TEST_FAILED, NothingToRun, Result, Sample
from ci_lib.errors import NoTestChosen, StageFailed
from ci_lib.executor.benchmarks.cases import CaseRunner, open_case_runner
from ci_lib.executor.benchmarks.measure import hardware_name
from ci_lib.executor.context import StageContext
from ci_lib.executor.tests import run_suites
from ci_lib.local.bisect.model import ChosenBenchmark, ChosenTest
from ci_lib.perf.gate import cost_sign
from ci_lib.results.benchmarks import result_title
from ci_lib.results.tests import Cause, TestResult
from ci_lib.system.id_globs import matching_ids
from ci_lib.system.wording import abbreviate_list
from ci_lib.testing.ctest_entries import by_unique_id
from ci_lib.testing.result_log import ResultLog
from ci_lib.workspace.disk import DiskWatch

_MOST_NAMED_CASES = 3


class Probe(ABC):
    """One commit's stage, ready to run. A method raises StageFailed if the commit can give no evidence."""

    @abstractmethod
    def parts(self, cases: Collection[str] | None) -> Sequence[str]:
        """Return the parts of a run. Two commits take turns part by part, so that little time lies between them."""

    @abstractmethod
    def run(self, part: str) -> Sample:
        """Run one part. The stage's time limit is for this alone."""

    def programs(self) -> set[str]:
        """Return the names of the programs that a `ctest` package runs for the test."""
        return set()


@contextmanager
def open_probe(context: StageContext, subject: ChosenTest | ChosenBenchmark) -> Iterator[Probe]:
    if isinstance(subject, ChosenTest):
        yield _TestProbe(context, subject.id)
        return
    with open_case_runner(context, subject.name, hardware_name(context)) as runner:
        yield _BenchmarkProbe(context, subject, runner)


class _TestProbe(Probe):
    def __init__(self, context: StageContext, test_id: str) -> None:
        self._context = context
        self._test_id = test_id

    def parts(self, _cases: Collection[str] | None) -> Sequence[str]:
        return [self._test_id]

    def programs(self) -> set[str]:
        entries = [by_unique_id(tests.entries).get(self._test_id) for tests in self._context.received_tests.values()]
        return {os.path.basename(word) for entry in entries if entry for word in entry.command if os.path.isabs(word)}

    def run(self, _part: str) -> Sample:
        context = self._context
        context.deadline.restart()
        failure = None
        # Each run has results of its own.
        with closing(ResultLog(context.job.id, context.settings.folder, context.secrets)) as result_log:
            context.collector.test_results = result_log
            # The suites have the stage's time limit as their own, which kills only the test.
            with context.deadline.paused() as without_time_limit:
                try:
                    run_suites(replace(context, deadline=without_time_limit))
                except NoTestChosen:
                    return {}
                except StageFailed as error:
                    failure = error
            results = list(filter(self._is_of_test, result_log.read()))

        if failure and not results:
            raise failure
        if not any(result.status.has_run for result in results):
            return {}
        has_failed = any(result.status.has_failed_once for result in results)
        if has_failed:
            # The suite has checked the GPUs already.
            DiskWatch([context.session.stage_folder.workspace]).blame_if_full(context.log.tail)
        return {TEST_FAILED: float(has_failed)}

    def _is_of_test(self, result: TestResult) -> bool:
        """A program that cannot be listed stands for all its cases, and so does its name as the test's id."""
        if result.cause == Cause.NOT_CHOSEN:
            return False
        return self._test_id in (result.id, result.id.partition(":")[0]) or result.id == self._test_id.partition(":")[0]


class _BenchmarkProbe(Probe):
    def __init__(self, context: StageContext, benchmark: ChosenBenchmark, runner: CaseRunner) -> None:
        self._context = context
        self._benchmark = benchmark
        self._runner = runner
        self._cases = list(runner.cases)
        if benchmark.case is not None:
            matching_cases = matching_ids([benchmark.case], runner.cases)
            self._cases = [case for case in runner.cases if case in matching_cases]

    def parts(self, cases: Collection[str] | None) -> Sequence[str]:
        if not self._cases:
            listing = abbreviate_list([repr(case) for case in self._runner.cases], _MOST_NAMED_CASES)
            commit = str(self._context.plan.facts.revision.commit)
            raise NothingToRun(commit, f"no case matches {self._benchmark.case!r}. The cases are {listing}")
        return [case for case in self._cases if cases is None or case in cases]

    def run(self, case: str) -> Sample:
        self._context.deadline.restart()
        rows = self._runner.run(case)
        if self._runner.log.forbidden:
            raise StageFailed(self._runner.log.forbidden)
        sample = {}
        for row in rows:
            row_title = result_title(self._benchmark.name, case, row.name)
            if row.failure:
                raise CaseFailed(f"{row_title} failed: {row.failure}")
            for reading in row.readings:
                title = f"{row_title} {reading.metric}"
                if reading.gated and reading.value > 0 and self._benchmark.result in (None, title):
                    sample[Result(case, title)] = cost_sign(reading.better) * math.log(reading.value)
        return sample


class CaseFailed(StageFailed):
    """One case of a benchmark has failed. The others can still run."""
