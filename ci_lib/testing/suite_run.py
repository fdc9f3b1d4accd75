"""Runs the chosen tests of one suite, and sees to it that each of them gets exactly one result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ci_lib.results.tests import Cause, TestResult, TestSet, TestStatus
from ci_lib.system.cancellation import format_seconds
from ci_lib.testing.gpu_watch import GpuWatch
from ci_lib.testing.model import Outcome, Test, failure
from ci_lib.testing.progress import Progress
from ci_lib.testing.result_log import ResultLog
from ci_lib.testing.runners.base import Runner
from ci_lib.testing.verdicts import Attempts, Verdicts


class FirstFailure(Exception):
    """A test has failed, and `fail_fast` stops the rest."""


@dataclass(frozen=True)
class SuiteOptions:
    """How the user has asked for a suite to be run."""

    # Each test runs this many times, and is then not retried.
    repeat: int
    fail_fast: bool
    # Whether the output of a test that passes is shown too.
    shows_all_output: bool


class SuiteRun:
    """The judge of one runner's attempts. See `runners.base.Judge`."""

    def __init__(
        self,
        runner: Runner,
        tests: Sequence[Test],
        options: SuiteOptions,
        verdicts: Verdicts,
        results: ResultLog,
        progress: Progress,
        gpu_watch: GpuWatch,
    ) -> None:
        self.retries = runner.context.suite.retries if options.repeat == 1 else 0
        # The failures that belong to no single test.
        self.problems: list[str] = []
        self.ran_count = 0
        self._runner = runner
        self._tests = tests
        self._options = options
        self._verdicts = verdicts
        self._results = results
        self._progress = progress
        self._gpu_watch = gpu_watch
        # The tests that have no result yet, and the attempts that they have had.
        self._open_ids = dict.fromkeys(test.id for test in tests)
        self._attempts: dict[str, Attempts] = {}
        # When each running test began.
        self._start_times: dict[str, float] = {}
        # The tests for which the runner owes a last attempt in this round.
        self._awaited_ids: set[str] = set()
        # Those of them that have had an attempt in this round.
        self._attempted_ids: set[str] = set()
        self._is_last_round = False
        self._has_failure = False

    @property
    def judged(self) -> TestSet:
        """The tests that have a result."""
        return TestSet.of(test.id for test in self._tests if test.id not in self._open_ids)

    @property
    def running_ids(self) -> list[str]:
        return list(self._start_times)

    def run(self) -> None:
        """Run every round, and wait for the verdicts that a GPU check holds back."""
        self._progress.announce(self._runner.context.workers.count)
        for test in self._tests:
            if test.outcome:
                self._progress.advance(test.id)
                self._add_attempt(test.id, test.outcome)
                self._settle(test.id)
        runnable_tests = [test for test in self._tests if not test.outcome]
        for round_number in range(1, self._options.repeat + 1):
            self._is_last_round = round_number == self._options.repeat
            self._run_round([test for test in runnable_tests if test.id in self._open_ids])
        self.poll()
        while not self._gpu_watch.is_idle:
            self._runner.context.launcher.wait()
            self.poll()

    def abandon(self, cause: str, message: str) -> None:
        """Give every test that has no result yet the status "not-run"."""
        for test_id in self._open_ids:
            self._record_not_run(test_id, cause, message)

    def started(self, test_id: str) -> None:
        self._start_times[test_id] = time.monotonic()

    def stopped(self, test_id: str) -> None:
        self._start_times.pop(test_id, None)
        if test_id in self._awaited_ids and test_id not in self._attempted_ids:
            self._attempted_ids.add(test_id)
            self._progress.advance(test_id)

    def ended(self, test_id: str, outcome: Outcome, *, can_retry: bool = True) -> bool:
        self.stopped(test_id)
        if test_id not in self._awaited_ids:
            return False
        attempts = self._add_attempt(test_id, outcome)
        if outcome.status is TestStatus.FAILED and can_retry and attempts.count <= self.retries:
            return True
        self._awaited_ids.remove(test_id)
        self._attempted_ids.remove(test_id)
        if self._is_last_round:
            self._settle(test_id)
        return False

    def fail_suite(self, reason: str) -> None:
        self.problems.append(f"suite {self._runner.context.name}: {reason}")

    def poll(self) -> None:
        self._gpu_watch.poll()
        self._progress.poll()
        if self._has_failure and self._options.fail_fast:
            raise FirstFailure

    def _run_round(self, tests: Sequence[Test]) -> None:
        self._awaited_ids = {test.id for test in tests}
        if tests:
            self._runner.run(tests, self)
        silent_tests = [test for test in tests if test.id in self._awaited_ids]
        for test in silent_tests:
            self._end_silent_test(test.id)

    def _end_silent_test(self, test_id: str) -> None:
        has_begun = test_id in self._start_times or test_id in self._attempts
        if self.problems and not has_begun:
            # The suite has failed for a reason of its own, which this test had no part in.
            del self._open_ids[test_id]
            self._record_not_run(test_id, Cause.STOPPED, "its runner ended before it started")
        else:
            self.ended(test_id, failure(Cause.NO_RESULT, "its runner ended without a result for it"), can_retry=False)

    def _add_attempt(self, test_id: str, outcome: Outcome) -> Attempts:
        attempts = self._attempts.setdefault(test_id, Attempts(outcome))
        attempts.add(outcome)
        return attempts

    def _settle(self, test_id: str) -> None:
        if self._attempts[test_id].failed_count:
            self._gpu_watch.when_healthy(test_id, partial(self._record, test_id))
        else:
            self._record(test_id)

    def _record(self, test_id: str) -> None:
        attempts = self._attempts.pop(test_id)
        del self._open_ids[test_id]
        result = self._results.add(self._verdicts.result_of(test_id, attempts))
        self.ran_count += result.status.has_run
        self._has_failure |= result.status is TestStatus.FAILED
        output = result.output or (attempts.last.output if self._options.shows_all_output else "")
        self._progress.add(result, output)

    def _record_not_run(self, test_id: str, cause: str, message: str) -> None:
        if test_id in self._start_times:
            seconds = time.monotonic() - self._start_times[test_id]
            message += f", after this test had run for {format_seconds(seconds)}"
        attempts = self._attempts.get(test_id)
        result = TestResult(
            suite=self._runner.context.name,
            id=test_id,
            status=TestStatus.NOT_RUN,
            cause=cause,
            attempts=attempts.count if attempts else 0,
            message=message,
            output=attempts.first_failure.output if attempts and attempts.first_failure else "",
        )
        self._results.add(result)
