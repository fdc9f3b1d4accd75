"""Runs a suite as processes that each hold a few tests, so that a crash, a hang or an early exit costs one test.

- If a process ends during a test, that test has failed. Those before it keep their results, and those after it go
  back into the queue.
- If it ends badly outside any test, as by a crash at exit, its tests run again in two halves, until each that causes
  it stands alone. If none does, the suite fails.
"""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ci_lib.results.tests import Cause, TestStatus
from ci_lib.system.cancellation import format_seconds
from ci_lib.testing.capture import Capture, likely_message
from ci_lib.testing.launcher import Command, Process
from ci_lib.testing.lines import LineSplitter
from ci_lib.testing.model import Outcome, Test, describe_exit, failure
from ci_lib.testing.runners.base import Judge, Runner, SuiteContext
from ci_lib.testing.runners.batch_queue import BatchQueue

# A test's timeout is not meant for loading a large program, so a process always gets this long outside its tests.
_LEAST_SECONDS_OUTSIDE_TESTS = 60
_FILE_NUMBERS = itertools.count()


class Batch(ABC):
    """Follows one process. A subclass reads what the process says, and calls `begin` and `end` for each test."""

    def __init__(self, context: SuiteContext, test_ids: list[str], judge: Judge) -> None:
        self.context = context
        self.test_ids = test_ids
        # The outcomes so far. They stand only if the process ends in a way that agrees with them.
        self.outcomes: dict[str, Outcome] = {}
        self.current_id: str | None = None
        # When the process last began or ended a test.
        self.last_change = time.monotonic()
        self.has_begun_any = False
        self.output_outside_tests = context.new_capture()
        self.output: Capture = self.output_outside_tests
        self._judge = judge

    @abstractmethod
    def script(self) -> str:
        """Return the bash script that runs the tests."""

    @abstractmethod
    def finish(self, exit_status: int) -> bool:
        """Complete `outcomes` once the process has ended. Return whether they are whole and explain its status."""

    def read_line(self, line: str) -> None:
        """Take a line of the process's output."""
        self.output.add_line(line)

    def read_report(self, data: bytes) -> None:  # noqa: B027
        """Take a piece of what the process writes to the file `REPORT`."""

    def write_file(self, text: str) -> str:
        """Write a file for the process to read, and return its path as the process sees it."""
        return self.context.launcher.write_file(f"batch-{next(_FILE_NUMBERS)}", text)

    def begin(self, test_id: str) -> None:
        self.current_id = test_id
        self.last_change = time.monotonic()
        self.has_begun_any = True
        self.output = self.context.new_capture()
        self._judge.started(test_id)

    def end(self, outcome: Outcome) -> None:
        assert self.current_id is not None
        self.outcomes[self.current_id] = self.output.complete(outcome)
        self.current_id = None
        self.last_change = time.monotonic()
        self.output = self.output_outside_tests


class BatchRunner(Runner):
    """A runner whose tests can be run in any groups, as long as each group belongs to one program."""

    @abstractmethod
    def program_of(self, test_id: str) -> str:
        """Return a name that the tests which can share a process have in common."""

    @abstractmethod
    def new_batch(self, test_ids: list[str], judge: Judge) -> Batch:
        pass

    def run(self, tests: Sequence[Test], judge: Judge) -> None:
        _Pool(self, [test.id for test in tests], judge).run()


@dataclass
class _Running:
    batch: Batch
    lines: LineSplitter
    started: float
    process: Process | None = None
    has_timed_out: bool = False


@dataclass
class _Suspicion:
    """A process ended badly outside its tests. One of them must turn out to be the cause."""

    reason: str
    test_ids: list[str]


class _Pool:
    """Keeps every worker busy until the queue is empty."""

    def __init__(self, runner: BatchRunner, test_ids: list[str], judge: Judge) -> None:
        self._runner = runner
        self._context = runner.context
        self._judge = judge
        self._queue = BatchQueue(test_ids, runner.program_of, self._context.times, self._context.workers.count)
        self._idle_workers = list(reversed(range(self._context.workers.count)))
        self._running: dict[int, _Running] = {}
        self._suspicions: list[_Suspicion] = []
        self._ids_that_failed_outside: set[str] = set()

    def run(self) -> None:
        while self._queue or self._running:
            while self._queue and self._idle_workers:
                self._start(self._idle_workers.pop(), self._queue.take())
            self._context.launcher.wait()
            self._kill_overdue()
            self._judge.poll()
        for suspicion in self._suspicions:
            if self._ids_that_failed_outside.isdisjoint(suspicion.test_ids):
                self._judge.fail_suite(suspicion.reason)

    def _start(self, worker: int, test_ids: list[str]) -> None:
        batch = self._runner.new_batch(test_ids, self._judge)
        running = _Running(batch, LineSplitter(batch.read_line), time.monotonic())
        self._running[worker] = running
        command = Command(
            script=self._context.workers.preambles[worker] + batch.script(),
            on_exit=partial(self._finish, worker),
            on_output=running.lines.feed,
            on_report=batch.read_report,
        )
        running.process = self._context.launcher.start(command)

    def _kill_overdue(self) -> None:
        timeout = self._context.timeout_seconds
        if timeout is None:
            return
        for running in self._running.values():
            batch = running.batch
            limit = timeout if batch.current_id else max(timeout, _LEAST_SECONDS_OUTSIDE_TESTS)
            if running.process and time.monotonic() - batch.last_change > limit:
                running.has_timed_out = True
                self._context.launcher.kill(running.process)

    def _finish(self, worker: int, exit_status: int) -> None:
        running = self._running.pop(worker)
        self._idle_workers.append(worker)
        running.lines.flush()
        batch = running.batch
        is_sound = not running.has_timed_out and batch.finish(exit_status)
        if is_sound:
            test_seconds = sum(outcome.seconds for outcome in batch.outcomes.values())
            self._queue.learn(batch.test_ids, test_seconds, time.monotonic() - running.started)
            self._accept_sound_end(batch)
            return

        cause, ending = describe_exit(exit_status)
        if running.has_timed_out:
            cause = Cause.TIMEOUT
            ending = f"timed out after {format_seconds(self._context.timeout_seconds or 0)}"
        if batch.current_id:
            self._blame_current_test(batch, cause, ending)
        else:
            self._look_for_culprit(batch, cause, ending)

    def _accept_sound_end(self, batch: Batch) -> None:
        self._report(batch.outcomes)
        missing_ids = [test_id for test_id in batch.test_ids if test_id not in batch.outcomes]
        if len(missing_ids) < len(batch.test_ids):
            # The process stopped early by its own settings, as at a first failure.
            self._queue.put_back(missing_ids)
            return
        message = "it was asked for, but is not in the report"
        missing = batch.output_outside_tests.complete(failure(Cause.NO_RESULT, message))
        self._report(dict.fromkeys(missing_ids, missing))

    def _blame_current_test(self, batch: Batch, cause: str, ending: str) -> None:
        message = f"it {ending}"
        if cause == Cause.NO_RESULT:
            message = f"its process {ending} before the test had ended"
        batch.end(failure(cause, message, seconds=time.monotonic() - batch.last_change))
        # Only a process that ends well shows whether a test was skipped because something before it had failed.
        outcomes = {
            test_id: outcome for test_id, outcome in batch.outcomes.items() if outcome.status is not TestStatus.SKIPPED
        }
        self._queue.put_back([test_id for test_id in batch.test_ids if test_id not in outcomes])
        self._report(outcomes)

    def _look_for_culprit(self, batch: Batch, cause: str, ending: str) -> None:
        failures = {
            test_id: outcome for test_id, outcome in batch.outcomes.items() if outcome.status is TestStatus.FAILED
        }
        if len(batch.test_ids) == 1:
            self._ids_that_failed_outside.add(batch.test_ids[0])
            self._report(failures or {batch.test_ids[0]: _failure_outside_test(batch, cause, ending)})
            return

        self._report(failures)
        other_ids = [test_id for test_id in batch.test_ids if test_id not in failures]
        middle = len(other_ids) // 2
        self._queue.put_back(other_ids[middle:])
        self._queue.put_back(other_ids[:middle])
        # A program that announces no test can time out merely because its tests are many.
        is_explained = bool(failures) or (cause == Cause.TIMEOUT and not batch.has_begun_any)
        if not is_explained:
            program = self._runner.program_of(batch.test_ids[0])
            reason = f"{program} {ending} outside its tests, although none of them does so alone"
            hint = likely_message(str(batch.output_outside_tests))
            self._suspicions.append(_Suspicion(f"{reason}: {hint}" if hint else reason, batch.test_ids))

    def _report(self, outcomes: dict[str, Outcome]) -> None:
        for test_id, outcome in outcomes.items():
            if self._judge.ended(test_id, outcome):
                self._queue.put_back([test_id])


def _failure_outside_test(batch: Batch, cause: str, ending: str) -> Outcome:
    """Return the failure of a batch's only test, whose process ended badly before or after it."""
    own_outcome = batch.outcomes.get(batch.test_ids[0], Outcome(TestStatus.FAILED))
    output_outside = str(batch.output_outside_tests)
    message = f"its process {ending} outside the test"
    if cause == Cause.NO_RESULT and output_outside:
        message += f": {likely_message(output_outside)}"
    output = f"{own_outcome.output}\n{output_outside}".strip("\n")
    return replace(own_outcome, status=TestStatus.FAILED, cause=cause, message=message, output=output)
