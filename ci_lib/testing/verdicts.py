"""Turns a test's attempts into its result: retries, repeats and quarantine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from ci_lib.config.tests import Quarantine
from ci_lib.results.tests import TestResult, TestStatus
from ci_lib.system.id_globs import matching_ids
from ci_lib.testing.model import Outcome


@dataclass(slots=True)
class Attempts:
    """The attempts at one test so far."""

    last: Outcome
    count: int = 0
    passed_count: int = 0
    failed_count: int = 0
    first_failure: Outcome | None = None

    def add(self, outcome: Outcome) -> None:
        for earlier_failure in outcome.earlier_failures:
            self.add(earlier_failure)
        self.last = outcome
        self.count += 1
        self.passed_count += outcome.status is TestStatus.PASSED
        if outcome.status is TestStatus.FAILED:
            self.failed_count += 1
            self.first_failure = self.first_failure or outcome


class Verdicts:
    """Makes the results of one suite's tests."""

    def __init__(
        self,
        suite: str,
        quarantine: Sequence[Quarantine],
        test_ids: Collection[str],
        today: date,
        *,
        is_repeating: bool,
    ) -> None:
        self._suite = suite
        self._today = today.isoformat()
        self._is_repeating = is_repeating
        # Of several entries for one test, the one that lasts longest counts. ISO dates sort as text.
        self._quarantine_by_id: dict[str, Quarantine] = {}
        for entry in sorted(quarantine, key=lambda entry: entry.until):
            self._quarantine_by_id |= dict.fromkeys(matching_ids([entry.test], test_ids), entry)

    def result_of(self, test_id: str, attempts: Attempts) -> TestResult:
        failure = attempts.first_failure
        if failure is None:
            return self._result(test_id, attempts, attempts.last.status, attempts.last.message)
        if self._is_repeating:
            message = f"it failed in {attempts.failed_count} of {attempts.count} runs: {failure.message}"
            return self._failed_result(test_id, attempts, message)
        # A skip on a retry shows no more than the failure did.
        if attempts.last.status is TestStatus.PASSED:
            return self._result(test_id, attempts, TestStatus.FLAKY, failure.message)
        return self._failed_result(test_id, attempts, failure.message)

    def _failed_result(self, test_id: str, attempts: Attempts, message: str) -> TestResult:
        entry = self._quarantine_by_id.get(test_id)
        if entry is None:
            return self._result(test_id, attempts, TestStatus.FAILED, message)
        if entry.until < self._today:
            message = f"its quarantine ended on {entry.until} ({entry.reason}): {message}"
            return self._result(test_id, attempts, TestStatus.FAILED, message)
        message = f"quarantined until {entry.until} ({entry.reason}): {message}"
        return self._result(test_id, attempts, TestStatus.QUARANTINED, message)

    def _result(self, test_id: str, attempts: Attempts, status: TestStatus, message: str) -> TestResult:
        failure = attempts.first_failure
        return TestResult(
            suite=self._suite,
            id=test_id,
            status=status,
            cause=failure.cause if failure else None,
            attempts=attempts.count,
            seconds=round(attempts.last.seconds, 3),
            message=message,
            output=failure.output if failure else "",
            error_lines=failure.error_lines if failure else "",
            intermittent=self._is_repeating and attempts.passed_count > 0 and attempts.failed_count > 0,
        )
