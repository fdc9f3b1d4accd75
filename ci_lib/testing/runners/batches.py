"""Runs a suite as processes that each hold a few tests, so that a crash, a hang or an early exit costs one test.

- If a process ends during a test, that test has failed. Those before it keep their results, and those after it go
  back into the queue.
- If it ends badly outside any test, as by a crash at exit, its tests run again in two halves, until each that causes
  it stands alone. If none does, the suite fails.
- On a GPU, only a process's first failure is believed. After a kernel's illegal access, every later call of that
  process fails too. So the tests that failed or skipped after it run again.
- A process that can is handed further tests as it goes. Tests that run again get a fresh one, which is handed no more.

A failure goes to the judge at once, for the sake of `fail_fast` and the GPU check. A pass waits for its process to end.
"""

import time
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ci_lib.results.tests import Cause, TestStatus
from ci_lib.system.cancellation import format_seconds
from ci_lib.testing.capture import likely_message
from ci_lib.testing.launcher import Command, Process
from ci_lib.testing.lines import LineSplitter
from ci_lib.testing.model import Outcome, Test, describe_exit, failure
from ci_lib.testing.runners.base import Judge, Runner
from ci_lib.testing.runners.batch import Batch
from ci_lib.testing.runners.batch_queue import BatchQueue

# A test's timeout is not meant for loading a large program, so a process always gets this long outside its tests.
_LEAST_SECONDS_OUTSIDE_TESTS = 60


class BatchRunner(Runner):
    """A runner whose tests can be run in any groups, as long as each group belongs to one program."""

    # How long its process is taken to need for starting, until one has shown it.
    usual_start_seconds: float = 0
    # Whether its process can load a reserve and ask for tests of it. See `Batch.reserve_ids`.
    can_ask_for_more = False

    @abstractmethod
    def program_of(self, test_id: str) -> str:
        """Return a name that the tests which can share a process have in common."""

    @abstractmethod
    def new_batch(self, test_ids: list[str], judge: Judge) -> Batch:
        """Return what runs and follows these tests, which all belong to one program."""

    def run(self, tests: Sequence[Test], judge: Judge) -> None:
        _Pool(self, [test.id for test in tests], judge).run()


@dataclass
class _Running:
    """A batch whose process has been started."""

    batch: Batch
    lines: LineSplitter
    started: float
    process: Process | None = None
    has_timed_out: bool = False
    # Whether a test has failed on a GPU, and so may have spoiled the card for the rest of the process.
    may_have_lost_gpu: bool = False
    # The tests whose outcomes have been dealt with.
    reported_ids: set[str] = field(default_factory=set)
    # How many tests the process had when it last asked for more, and how long they had taken.
    count_when_asked: int = 0
    seconds_when_asked: float = 0
    # Whether it was handed nothing, and so is about to free its worker.
    is_leaving: bool = False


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
        worker_count = self._context.workers.count
        times = self._context.times
        self._queue = BatchQueue(test_ids, runner.program_of, times, worker_count, runner.usual_start_seconds)
        self._idle_workers = list(reversed(range(worker_count)))
        self._running: dict[int, _Running] = {}
        # For each worker, how many tests its last process with a reserve ran.
        self._last_process_sizes: dict[int, int] = {}
        self._suspicions: list[_Suspicion] = []
        self._ids_that_failed_outside: set[str] = set()

    def run(self) -> None:
        try:
            self._run_until_done()
        except Exception:
            # The stage cannot pass any more, so nothing is risked by showing how far it came.
            for running in self._running.values():
                self._report(running, running.batch.ids_with(TestStatus.PASSED))
            raise
        for suspicion in self._suspicions:
            if self._ids_that_failed_outside.isdisjoint(suspicion.test_ids):
                self._judge.fail_suite(suspicion.reason)
                return

    def _run_until_done(self) -> None:
        while self._queue or self._running:
            self._start_idle_workers()
            self._context.launcher.wait()
            self._report_new_failures()
            self._kill_overdue()
            self._judge.poll()
            for running in self._running.values():
                if running.batch.is_asking_for_more:
                    self._hand_over(running)

    def _start_idle_workers(self) -> None:
        while self._queue.put_back_count and self._idle_workers:
            self._start(self._idle_workers.pop(), self._queue.take(), reserve_ids=[])
        # All batches are taken first, so that none of their tests is in another's reserve.
        ids_by_worker = {}
        while self._queue and self._idle_workers:
            ids_by_worker[self._idle_workers.pop()] = self._queue.take()
        for worker, test_ids in ids_by_worker.items():
            reserve_ids = []
            if self._runner.can_ask_for_more:
                reserve_ids = self._queue.reserve_for(test_ids, self._last_process_sizes.get(worker))
            self._start(worker, test_ids, reserve_ids)

    def _start(self, worker: int, test_ids: list[str], reserve_ids: list[str]) -> None:
        batch = self._runner.new_batch(test_ids, self._judge)
        batch.reserve_ids = reserve_ids
        running = _Running(batch, LineSplitter(batch.read_line), time.monotonic())
        self._running[worker] = running
        command = Command(
            script=self._context.workers.preambles[worker] + batch.script(),
            on_exit=partial(self._finish, worker),
            on_output=running.lines.feed,
            on_report=batch.read_report if batch.has_report else None,
            reads_messages=bool(reserve_ids),
            kills_daemons=self._context.workers.have_gpus,
        )
        running.process = self._context.launcher.start(command)

    def _hand_over(self, running: _Running) -> None:
        """Reply to a process that asks for more tests."""
        batch = running.batch
        assert running.process and batch.first_began
        worked_seconds = time.monotonic() - batch.first_began
        self._queue.learn(
            batch.test_ids[running.count_when_asked :],
            test_seconds=worked_seconds - running.seconds_when_asked,
            start_seconds=batch.first_began - running.started,
        )
        running.count_when_asked = len(batch.test_ids)
        running.seconds_when_asked = worked_seconds
        test_ids = []
        if self._may_go_on(running):
            test_ids = self._queue.take_more(set(batch.reserve_ids), worked_seconds)
        running.is_leaving = not test_ids
        self._context.launcher.send(running.process, batch.hand_over(test_ids))

    def _may_go_on(self, running: _Running) -> bool:
        if running.has_timed_out or running.may_have_lost_gpu or running.batch.has_trouble_outside_tests:
            return False
        # The batches that were put back go first, and each needs a worker for its fresh process.
        leaving_count = sum(other.is_leaving for other in self._running.values())
        return self._queue.put_back_count <= leaving_count

    def _report_new_failures(self) -> None:
        for running in self._running.values():
            self._report(running, running.batch.newly_failed_ids)
            running.batch.newly_failed_ids.clear()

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
        if batch.reserve_ids:
            self._last_process_sizes[worker] = max(1, len(batch.outcomes))
        has_ended_well = not running.has_timed_out and batch.finish(exit_status)
        if has_ended_well and not batch.has_trouble_outside_tests:
            self._accept_sound_end(running)
            return

        cause, ending = describe_exit(exit_status)
        if running.has_timed_out:
            cause = Cause.TIMEOUT
            ending = f"timed out after {format_seconds(self._context.timeout_seconds or 0)}"
        elif has_ended_well and not batch.has_failure_outside_tests:
            cause = Cause.FAIL_ON
            ending = "printed a line that matches fail_on"
        if batch.current_id:
            self._blame_current_test(running, cause, ending)
        else:
            self._look_for_culprit(running, cause, ending)

    def _accept_sound_end(self, running: _Running) -> None:
        batch = running.batch
        if not running.count_when_asked:
            test_seconds = sum(outcome.seconds for outcome in batch.outcomes.values())
            self._queue.learn(batch.test_ids, test_seconds, time.monotonic() - running.started - test_seconds)
        self._report(running, batch.outcomes)
        missing_ids = _unreported_ids(running)
        if len(missing_ids) < len(batch.test_ids):
            # The process stopped early by its own settings, as at a first failure.
            self._queue.put_back(missing_ids)
            return
        message = "it was asked for, but is not in the report"
        missing = batch.output_outside_tests.complete(failure(Cause.NO_RESULT, message))
        batch.outcomes.update(dict.fromkeys(missing_ids, missing))
        self._report(running, missing_ids)

    def _blame_current_test(self, running: _Running, cause: str, ending: str) -> None:
        batch = running.batch
        message = f"it {ending}"
        if cause == Cause.NO_RESULT:
            message = f"its process {ending} before the test had ended"
        batch.end(failure(cause, message, seconds=time.monotonic() - batch.last_change))
        # The skipped tests run again, since only a process that ends well shows that no failure made them skip.
        settled_ids = set(batch.ids_with(TestStatus.FAILED))
        if not batch.has_trouble_outside_tests:
            settled_ids.update(batch.ids_with(TestStatus.PASSED))
        self._queue.put_back([test_id for test_id in _unreported_ids(running) if test_id not in settled_ids])
        self._report(running, [test_id for test_id in batch.outcomes if test_id in settled_ids])

    def _look_for_culprit(self, running: _Running, cause: str, ending: str) -> None:
        batch = running.batch
        failed_ids = batch.ids_with(TestStatus.FAILED)
        # The cause may as well be a file that was loaded for the reserve.
        if len(batch.test_ids) == 1 and not batch.reserve_ids:
            (test_id,) = batch.test_ids
            self._ids_that_failed_outside.add(test_id)
            if not failed_ids:
                batch.outcomes[test_id] = _failure_outside_test(batch, cause, ending)
            self._report(running, [test_id])
            return

        self._report(running, failed_ids)
        other_ids = _unreported_ids(running)
        middle = len(other_ids) // 2
        self._queue.put_back(other_ids[middle:])
        self._queue.put_back(other_ids[:middle])
        # A program that announces no test can time out merely because its tests are many.
        is_explained = bool(failed_ids) or (cause == Cause.TIMEOUT and batch.first_began is None)
        if not is_explained:
            program = self._runner.program_of(batch.test_ids[0])
            reason = f"{program} {ending} outside its tests, although none of them does so alone"
            self._suspicions.append(_Suspicion(_with_hint(reason, batch), batch.test_ids + batch.reserve_ids))

    def _report(self, running: _Running, test_ids: Iterable[str]) -> None:
        """Give the judge the outcomes of these tests, each only once. Those that are in doubt run again instead."""
        doubted_skips = []
        for test_id in test_ids:
            if test_id in running.reported_ids:
                continue
            running.reported_ids.add(test_id)
            outcome = running.batch.outcomes[test_id]
            has_failed = outcome.status is TestStatus.FAILED
            if running.may_have_lost_gpu and outcome.status is TestStatus.SKIPPED:
                doubted_skips.append(test_id)
            elif running.may_have_lost_gpu and has_failed:
                # It runs alone, so that many real failures cost only one more run each.
                self._queue.put_back([test_id])
            elif self._judge.ended(test_id, outcome):
                self._queue.put_back([test_id])
            running.may_have_lost_gpu |= has_failed and self._context.workers.have_gpus
        self._queue.put_back(doubted_skips)


def _unreported_ids(running: _Running) -> list[str]:
    return [test_id for test_id in running.batch.test_ids if test_id not in running.reported_ids]


def _with_hint(message: str, batch: Batch) -> str:
    """Return the message, followed by the most telling line that the process printed outside its tests."""
    output = batch.output_outside_tests
    hint = output.forbidden_line or likely_message(str(output))
    return f"{message}: {hint}" if hint else message


def _failure_outside_test(batch: Batch, cause: str, ending: str) -> Outcome:
    """Return the failure of a batch's only test, whose process ended badly before or after it."""
    own_outcome = batch.outcomes.get(batch.test_ids[0], Outcome(TestStatus.FAILED))
    message = f"its process {ending} outside the test"
    if cause in (Cause.NO_RESULT, Cause.FAIL_ON):
        message = _with_hint(message, batch)
    output = f"{own_outcome.output}\n{batch.output_outside_tests}".strip("\n")
    return replace(own_outcome, status=TestStatus.FAILED, cause=cause, message=message, output=output)
