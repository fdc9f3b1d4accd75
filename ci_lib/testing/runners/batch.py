"""Follows one process that runs a few tests. `batches.py` decides what becomes of its outcomes."""

import itertools
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from ci_lib.results.tests import TestStatus
from ci_lib.testing.capture import Capture
from ci_lib.testing.model import Outcome
from ci_lib.testing.runners.base import Judge, SuiteContext

# A larger batch forgets what its passing tests printed, which could add up to hundreds of megabytes.
_MOST_TESTS_WITH_ALL_OUTPUT = 16
_FILE_NUMBERS = itertools.count()


class Batch(ABC):
    """Follows one process. A subclass reads what the process says, and calls `begin` and `end` for each test."""

    # Whether the process writes to the file `REPORT`.
    has_report = True

    def __init__(self, context: SuiteContext, test_ids: list[str], judge: Judge) -> None:
        self.context = context
        self.test_ids = test_ids
        # Further tests that the process is to load, so that it can be handed some of them later.
        self.reserve_ids: list[str] = []
        # Whether the process has come to the end of its last test, and waits for a reply from `hand_over`.
        self.is_asking_for_more = False
        # The outcomes so far. They stand only if the process ends in a way that agrees with them.
        self.outcomes: dict[str, Outcome] = {}
        # The tests whose outcomes are failures that the pool has not looked at yet.
        self.newly_failed_ids: list[str] = []
        # Whether the process has told of a failure that belongs to none of its tests.
        self.has_failure_outside_tests = False
        self.current_id: str | None = None
        # When the process last began or ended a test.
        self.last_change = time.monotonic()
        # When it began its first test.
        self.first_began: float | None = None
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

    def hand_over(self, test_ids: list[str]) -> str:
        """Add tests that follow each other in the reserve, or none. Return the reply: where they start and stop."""
        self.is_asking_for_more = False
        self.test_ids.extend(test_ids)
        start = self.reserve_ids.index(test_ids[0]) if test_ids else 0
        return f"{start} {start + len(test_ids)}"

    def begin(self, test_id: str) -> None:
        self.current_id = test_id
        self.last_change = time.monotonic()
        self.first_began = self.first_began or self.last_change
        self.output = self.context.new_capture()
        self._judge.started(test_id)

    def end(self, outcome: Outcome) -> None:
        assert self.current_id is not None
        outcome = self.output.complete(outcome)
        if outcome.status is TestStatus.FAILED:
            self.newly_failed_ids.append(self.current_id)
        elif outcome.output and len(self.test_ids) > _MOST_TESTS_WITH_ALL_OUTPUT:
            outcome = replace(outcome, output="")
        self.outcomes[self.current_id] = outcome
        self._judge.stopped(self.current_id)
        self.current_id = None
        self.last_change = time.monotonic()
        self.output = self.output_outside_tests

    @property
    def has_trouble_outside_tests(self) -> bool:
        return self.has_failure_outside_tests or self.output_outside_tests.forbidden_line is not None

    def ids_with(self, status: TestStatus) -> list[str]:
        return [test_id for test_id, outcome in self.outcomes.items() if outcome.status is status]
