"""Answers questions about a pipeline's tests from their history."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ci_lib.config.model import Pipeline
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.errors import UsageError
from ci_lib.results.run import now
from ci_lib.results.tests import JUNIT_SUITE
from ci_lib.testing.history.access import read_history
from ci_lib.testing.history.durations import Durations
from ci_lib.testing.history.model import PastVerdict, SuiteName

if TYPE_CHECKING:
    from ci_lib.testing.history.reader import Reader

T = TypeVar("T")


class FlakyTest(NamedTuple):
    # Its flaky verdicts, newest first.
    flakes: list[PastVerdict]

    @property
    def latest(self) -> PastVerdict:
        return self.flakes[0]

    @property
    def count_on_main(self) -> int:
        return sum(flake.origin.is_main for flake in self.flakes)


class SlowTest(NamedTuple):
    name: SuiteName
    durations: Durations


def databases_to_read(pipeline: Pipeline, url: str | None, warn: Callable[[str], None]) -> list[Database]:
    """Return the database at `url`, or else `perf.database` and this machine's own, to which local runs write."""
    if url:
        return [Database(url)]
    if not pipeline.perf.database:
        return [default_database()]
    try:
        return [configured_database(pipeline.perf), default_database()]
    except UsageError as error:
        warn(f"only this machine's own history is read, not the shared one: {error}")
        return [default_database()]


@dataclass(frozen=True)
class PastTests:
    """The history of a pipeline's tests, or of those of one stage or cell."""

    pipeline: Pipeline
    databases: Sequence[Database]
    stage: str | None = None

    def flaky(self, days: int) -> list[FlakyTest]:
        """Return the tests that were flaky in the last days, those with the most flakes first."""
        since = now() - timedelta(days=days)
        flakes = self._verdicts(lambda reader, name, suite_id: reader.flakes_since(name, suite_id, since))
        flakes_by_test: dict[tuple[SuiteName, str], list[PastVerdict]] = {}
        for flake in flakes:
            flakes_by_test.setdefault((flake.name, flake.verdict.id), []).append(flake)
        return [FlakyTest(of_test) for of_test in sorted(flakes_by_test.values(), key=len, reverse=True)]

    def verdicts_of(self, test_id: str) -> list[PastVerdict]:
        """Return a test's verdicts in every suite that has it, newest first."""
        # An argument need not be UTF-8, but a recorded id is.
        recorded_id = test_id.encode(errors="backslashreplace").decode()
        return self._verdicts(lambda reader, name, suite_id: reader.verdicts_of_test(name, suite_id, recorded_id))

    def slowest(self, count: int) -> list[SlowTest]:
        """Return the slowest of the tests that the main branch has today."""

        def read_slowest(reader: "Reader", name: SuiteName, suite_id: int) -> list[SlowTest]:
            current = (durations for durations in reader.durations(suite_id) if durations.latest is not None)
            return heapq.nsmallest(count, (SlowTest(name, durations) for durations in current), key=_slowest_first)

        # As for a run, the first database that has times for a suite counts.
        tests_by_suite: dict[SuiteName, list[SlowTest]] = {}
        for name, tests in self._read_suites(read_slowest):
            if tests and self._is_configured(name):
                tests_by_suite.setdefault(name, tests)
        return heapq.nsmallest(count, (test for tests in tests_by_suite.values() for test in tests), key=_slowest_first)

    def _is_configured(self, name: SuiteName) -> bool:
        stage = self.pipeline.stages.get(name.stage.partition(".")[0])
        return stage is not None and (name.suite in stage.tests or name.suite == JUNIT_SUITE)

    def _verdicts(self, read_suite: Callable[["Reader", SuiteName, int], list[PastVerdict]]) -> list[PastVerdict]:
        """Return the verdicts from all databases, newest first, and each once even if two of them are the same."""
        verdicts = {}
        for _, of_suite in self._read_suites(read_suite):
            for past in of_suite:
                verdicts[past.origin.started, past.origin.run, past.name, past.verdict.id] = past
        by_name = sorted(verdicts.values(), key=lambda past: (past.name, past.verdict.id))
        return sorted(by_name, key=lambda past: past.origin.started, reverse=True)

    def _read_suites(self, read_suite: Callable[["Reader", SuiteName, int], T]) -> Iterator[tuple[SuiteName, T]]:
        def read_all(reader: "Reader") -> list[tuple[SuiteName, T]]:
            suite_ids = reader.suite_ids(self.pipeline.name)
            return [(name, read_suite(reader, name, suite_ids[name])) for name in suite_ids if self._is_asked_for(name)]

        for database in self.databases:
            yield from read_history(database, read_all) or ()

    def _is_asked_for(self, name: SuiteName) -> bool:
        return self.stage in (None, name.stage, name.stage.partition(".")[0])


def _slowest_first(test: SlowTest) -> tuple[float, SuiteName, str]:
    return -test.durations.estimate, test.name, test.durations.id
