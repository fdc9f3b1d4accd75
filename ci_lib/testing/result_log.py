"""Writes the results of a stage's tests to its file as they come, and counts them."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from ci_lib.logs.secrets import Secrets
from ci_lib.results.run import TestCounts
from ci_lib.results.tests import Cause, ShardCoverage, TestResult, TestStatus, results_path
from ci_lib.system.wording import one_line

_FAILURES_IN_COUNTS = 100
_FAILURES_IN_MESSAGE = 3
_LONGEST_NAME_IN_COUNTS = 500
_LONGEST_NAME_IN_MESSAGE = 120
_LONGEST_MESSAGE = 2_000
# When nearly everything fails, the first failures tell the story, and the file must not grow to gigabytes.
_MOST_OUTPUT_CHARACTERS = 20_000_000


class ResultLog:
    """The file `tests/<stage>.jsonl`. It is made when the first result is added."""

    def __init__(self, stage_id: str, run_folder: Path, secrets: Secrets) -> None:
        # What this shard saw of each suite.
        self.coverage: dict[str, ShardCoverage] = {}
        self._name = results_path(stage_id)
        self._path = run_folder / self._name
        self._secrets = secrets
        self._file: TextIO | None = None
        self._statuses: Counter[TestStatus] = Counter()
        self._failures: list[str] = []
        self._output_characters = 0
        self._annotators: dict[str, Callable[[TestResult], TestResult]] = {}

    def annotate(self, suite: str, annotator: Callable[[TestResult], TestResult]) -> None:
        """Pass every later result of the suite through `annotator`."""
        self._annotators[suite] = annotator

    def add(self, result: TestResult) -> TestResult:
        """Write a result, and return it as it was written: with its secrets masked, and within the limits."""
        if result.suite in self._annotators:
            result = self._annotators[result.suite](result)
        result = self._fit_for_storing(result)
        if self._file is None:
            self._path.parent.mkdir(exist_ok=True)
            self._file = self._path.open("w", encoding="utf-8")
        self._file.write(result.as_line())
        if result.cause != Cause.NOT_CHOSEN:
            self._statuses[result.status] += 1
        if result.status is TestStatus.FAILED and len(self._failures) < _FAILURES_IN_COUNTS:
            self._failures.append(result.id[:_LONGEST_NAME_IN_COUNTS])
        return result

    def close(self) -> None:
        if self._file:
            self._file.close()

    @property
    def counts(self) -> TestCounts | None:
        """What the results add up to, or None if the stage has had no tests."""
        has_file = self._file is not None
        if not has_file and not self.coverage:
            return None
        return TestCounts(
            total=self._statuses.total(),
            failed=self._statuses[TestStatus.FAILED],
            skipped=self._statuses[TestStatus.SKIPPED],
            flaky=self._statuses[TestStatus.FLAKY],
            quarantined=self._statuses[TestStatus.QUARANTINED],
            unchanged=self._statuses[TestStatus.UNCHANGED],
            not_run=self._statuses[TestStatus.NOT_RUN],
            failures=tuple(self._failures),
            results=self._name if has_file else None,
            coverage=self.coverage,
        )

    def _fit_for_storing(self, result: TestResult) -> TestResult:
        has_room = self._output_characters < _MOST_OUTPUT_CHARACTERS
        texts = {
            "id": self._secrets.mask_name(result.id),
            "message": self._secrets.mask(result.message)[:_LONGEST_MESSAGE],
            "output": self._secrets.mask(result.output) if has_room else "",
        }
        self._output_characters += len(texts["output"])
        return result.model_copy(update=texts)


def describe_failures(tests: TestCounts) -> str:
    """Return "2 of 471 tests failed: a, b"."""
    names = [one_line(name, _LONGEST_NAME_IN_MESSAGE) for name in tests.failures[:_FAILURES_IN_MESSAGE]]
    if tests.failed > _FAILURES_IN_MESSAGE:
        names.append("...")
    return f"{tests.failed} of {tests.total} tests failed: {', '.join(names)}"
