"""Decides whether the JUnit reports that a stage's scripts wrote show a pass."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ci_lib.results.run import TestCounts
from ci_lib.results.tests import TestStatus
from ci_lib.testing import junit

_FAILURES_IN_RESULT = 100
_FAILURES_IN_MESSAGE = 3
_LONGEST_NAME = 500


class Reports:
    """What a stage's reports add up to. Raises StageFailed if one of them cannot be trusted."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        """Read the reports, which are given by their names in the workspace."""
        self._statuses: dict[str, Counter[TestStatus]] = {}
        self._failures: list[str] = []
        for name, path in paths.items():
            self._statuses[name] = Counter()
            for case in junit.read_cases(path, name):
                self._statuses[name][case.status] += 1
                if case.status is TestStatus.FAILED and len(self._failures) < _FAILURES_IN_RESULT:
                    self._failures.append(case.id[:_LONGEST_NAME])

    @property
    def counts(self) -> TestCounts:
        statuses = self._sum_of(self._statuses)
        return TestCounts(
            total=statuses.total(),
            failed=statuses[TestStatus.FAILED],
            skipped=statuses[TestStatus.SKIPPED],
            failures=tuple(self._failures),
        )

    def why_nothing_ran(self, names: Collection[str]) -> str | None:
        """Return the reason if no test ran in any of these reports."""
        statuses = self._sum_of(names)
        if statuses.total() == 0:
            return "the JUnit reports hold no test"
        if statuses[TestStatus.SKIPPED] == statuses.total():
            return f"all {statuses.total()} tests were skipped"
        return None

    def _sum_of(self, names: Iterable[str]) -> Counter[TestStatus]:
        total: Counter[TestStatus] = Counter()
        for name in names:
            total.update(self._statuses[name])
        return total


def describe_failures(tests: TestCounts) -> str:
    names = ", ".join(tests.failures[:_FAILURES_IN_MESSAGE])
    if tests.failed > _FAILURES_IN_MESSAGE:
        names += ", ..."
    return f"{tests.failed} of {tests.total} tests failed: {names}"
