"""Writes the results of a stage's tests to its file as they come, and counts them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from ci_lib.logs.secrets import Secrets
from ci_lib.results.inherited import describe_blame
from ci_lib.results.run import TestCounts
from ci_lib.results.tests import Cause, ShardCoverage, TestResult, TestStatus, read_results, results_path
from ci_lib.system import files
from ci_lib.system.wording import one_line

_FAILURES_IN_COUNTS = 100
_FAILURES_IN_MESSAGE = 3
_LONGEST_NAME_IN_COUNTS = 500
_LONGEST_NAME_IN_MESSAGE = 120
_LONGEST_MESSAGE = 2_000
# When nearly everything fails, the first failures tell the story, and the file must not grow to gigabytes.
_MOST_OUTPUT_CHARACTERS = 20_000_000

# A test's suite and its id.
TestKey = tuple[str, str]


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
        self._names_by_status: dict[TestStatus, list[str]] = {TestStatus.FAILED: [], TestStatus.INHERITED: []}
        self._base: str | None = None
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
        self._count(result)
        return result

    def read(self) -> Iterator[TestResult]:
        """Yield the results that have been added so far."""
        if self._file:
            self._file.flush()
            yield from read_results(self._path)

    def revise(self, revised_results: Mapping[TestKey, TestResult], base: str | None = None) -> None:
        """Replace the results of some tests. `base` is the commit on which they ran again, if they did."""
        assert self._file
        self._base = base
        self._statuses.clear()
        for names in self._names_by_status.values():
            names.clear()
        with files.replacing(self._path) as new_file:
            for old_result in self.read():
                result = revised_results.get((old_result.suite, old_result.id), old_result)
                if result.on_base:
                    result = result.model_copy(update={"on_base": self._secrets.mask(result.on_base)})
                new_file.write(result.as_line().encode())
                self._count(result)
        self._file.close()
        self._file = self._path.open("a", encoding="utf-8")

    @property
    def has_dropped_output(self) -> bool:
        """Whether so many tests have failed that the output of further ones is not kept."""
        return self._output_characters >= _MOST_OUTPUT_CHARACTERS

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
            inherited=self._statuses[TestStatus.INHERITED],
            failures=tuple(self._names_by_status[TestStatus.FAILED]),
            inherited_failures=tuple(self._names_by_status[TestStatus.INHERITED]),
            base=self._base,
            results=self._name if has_file else None,
            coverage=self.coverage,
        )

    def _count(self, result: TestResult) -> None:
        if result.cause != Cause.NOT_CHOSEN:
            self._statuses[result.status] += 1
        names = self._names_by_status.get(result.status)
        if names is not None and len(names) < _FAILURES_IN_COUNTS:
            names.append(result.id[:_LONGEST_NAME_IN_COUNTS])

    def _fit_for_storing(self, result: TestResult) -> TestResult:
        texts = {
            "id": self._secrets.mask_name(result.id),
            "message": self._secrets.mask(result.message)[:_LONGEST_MESSAGE],
            "output": "" if self.has_dropped_output else self._secrets.mask(result.output),
            "error_lines": "" if self.has_dropped_output else self._secrets.mask(result.error_lines),
        }
        self._output_characters += len(texts["output"]) + len(texts["error_lines"])
        return result.model_copy(update=texts)


def describe_failures(tests: TestCounts) -> str:
    """Return "2 of 471 tests failed: a, b", and say so if the base has some of the failures too."""
    new_names = _first_names(tests.failures, tests.failed)
    if not tests.inherited:
        return f"{tests.failed} of {tests.total} tests failed: {new_names}"
    # The counts come before the names, since a status on GitHub has room only for the start.
    if not tests.failed:
        return f"{describe_blame(tests)}: {_first_names(tests.inherited_failures, tests.inherited)}"
    return f"{describe_blame(tests)}; new: {new_names}"


def _first_names(names: Sequence[str], count: int) -> str:
    shown_names = [one_line(name, _LONGEST_NAME_IN_MESSAGE) for name in names[:_FAILURES_IN_MESSAGE]]
    if count > _FAILURES_IN_MESSAGE:
        shown_names.append("...")
    return ", ".join(shown_names)
