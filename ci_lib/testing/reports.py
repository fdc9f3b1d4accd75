"""Decides whether the JUnit reports that a stage's scripts wrote show a pass."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ci_lib.results.tests import JUNIT_SUITE, Cause, TestResult, TestStatus
from ci_lib.testing import junit
from ci_lib.testing.capture import likely_message


class Reports:
    """What a stage's reports add up to. Raises StageFailed if one of them cannot be trusted."""

    def __init__(self, paths: Mapping[str, Path], on_result: Callable[[TestResult], object]) -> None:
        """Read the reports, which are given by their names in the workspace, and pass each test's result on."""
        self._statuses: dict[str, Counter[TestStatus]] = {}
        for name, path in paths.items():
            self._statuses[name] = Counter()
            for case in junit.read_cases(path, name):
                self._statuses[name][case.status] += 1
                on_result(_as_result(case))

    @property
    def has_failure(self) -> bool:
        return any(statuses[TestStatus.FAILED] for statuses in self._statuses.values())

    def why_nothing_ran(self, names: Collection[str]) -> str | None:
        """Return the reason if no test ran in any of these reports."""
        statuses: Counter[TestStatus] = Counter()
        for name in names:
            statuses.update(self._statuses[name])
        if statuses.total() == 0:
            return "the JUnit reports hold no test"
        if statuses[TestStatus.SKIPPED] == statuses.total():
            return f"all {statuses.total()} tests were skipped"
        return None


def _as_result(case: junit.Case) -> TestResult:
    has_failed = case.status.has_failed_once
    return TestResult(
        suite=JUNIT_SUITE,
        id=case.id,
        status=case.status,
        cause=Cause.FAILURE if has_failed else None,
        attempts=2 if case.status is TestStatus.FLAKY else 1,
        seconds=case.seconds,
        message=case.message.strip() or (likely_message(case.output) if has_failed else ""),
        output=case.output,
    )
