"""Picks from the results of a run's tests the few that a person can read.

The files are streamed twice: once to count and to choose, and once, as far as needed, for the chosen tests' output.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ci_lib.errors import UsageError
from ci_lib.report.absent_tests import Absence, AbsenceCounter
from ci_lib.report.reasons_to_run import ReasonCounter, ReasonToRun
from ci_lib.report.shards import WholeStage
from ci_lib.report.summary import Stages, stage_name
from ci_lib.report.test_text import NOTICEABLE_SECONDS, name_of
from ci_lib.results.run import Status, cell_id_of
from ci_lib.results.tests import JUNIT_SUITE, TestResult, TestStatus, read_results, results_path

_MOST_SLOWEST = 10
_LONGEST_SUITE = 40
# A test that failed in more cells than this has only their names.
_MOST_OCCURRENCES = 4

# A hash that is the same for one test in every cell of its stage. It takes less memory than the id.
_Key = int


class Occurrence(NamedTuple):
    """A test's result in one stage."""

    stage_id: str
    result: TestResult
    # Whether the stage has other suites, in which a test may have the same id.
    has_other_suites: bool = False

    def name(self, most: int) -> str:
        """Return the test's id in at most `most` characters, behind its suite where that matters."""
        name = name_of(self.result.id, most)
        if self.has_other_suites and self.result.suite != JUNIT_SUITE:
            return f"[{name_of(self.result.suite, _LONGEST_SUITE)}] {name}"
        return name


class TestGroup(NamedTuple):
    """The tests that ended with one status in the same cells of a stage."""

    cell_ids: tuple[str, ...]
    total: int
    # For each test that was chosen, its results in the first few cells. Only the first has its output.
    tests: list[list[Occurrence]]


class TestList(NamedTuple):
    """The tests that ended with one status. A test counts once, however many cells of a matrix it ended so in."""

    groups: list[TestGroup]

    @property
    def total(self) -> int:
        return sum(group.total for group in self.groups)

    @property
    def shown_count(self) -> int:
        return sum(len(group.tests) for group in self.groups)

    @property
    def shown_groups(self) -> list[TestGroup]:
        return [group for group in self.groups if group.tests]

    @property
    def longest_output(self) -> int:
        return max((len(test[0].result.output) for group in self.groups for test in group.tests), default=0)

    def first(self, most: int) -> "TestList":
        """Return the list with at most this many tests chosen."""
        shares = _fair_shares([len(group.tests) for group in self.groups], most)
        groups_and_shares = zip(self.groups, shares, strict=True)
        return TestList([group._replace(tests=group.tests[:share]) for group, share in groups_and_shares])


@dataclass(frozen=True)
class TestDigest:
    """What a report says about the tests of a run."""

    __test__ = False

    failed: TestList
    inherited: TestList
    flaky: TestList
    quarantined: TestList
    slowest: list[Occurrence]
    absences: list[Absence]
    reasons_to_run: list[ReasonToRun]
    # The stages in which a test has failed that `--failed` can run again.
    rerunnable_stage_ids: list[str]
    # A sentence for each file of results that could not be read whole.
    problems: list[str]

    @property
    def has_several_to_rerun(self) -> bool:
        """Whether `--failed` would do more than the command of a single test does."""
        return self.failed.total + self.inherited.total > 1 and bool(self.rerunnable_stage_ids)

    def explains(self, failure: WholeStage) -> bool:
        """Return whether a stage ran its suites to their end and failed, so that its failed tests say why."""
        for stage_id, stage in failure.parts.items():
            has_ended_early = stage.tests is None or stage.tests.not_run > 0
            if stage.status is not Status.FAILED or has_ended_early or stage_id not in self.rerunnable_stage_ids:
                return False
        return True


def gather_tests(stages: Stages, folder: Path, most: int) -> TestDigest:
    """Read the results of the stages' tests in a run's folder, and keep at most `most` tests of each status."""
    reader = _Reader(stages, folder)
    survey = _Survey()
    # The stages that decide the run come first in every list.
    for stage_id in sorted(stages, key=lambda stage_id: stages[stage_id].allow_failure):
        survey.add_stage(stage_id, reader.cell_id(stage_id), reader.results(stage_id))

    def test_list(status: TestStatus) -> TestList:
        return _choose_tests(status, survey.stage_ids[status], reader, most)

    return TestDigest(
        failed=test_list(TestStatus.FAILED),
        inherited=test_list(TestStatus.INHERITED),
        flaky=test_list(TestStatus.FLAKY),
        quarantined=test_list(TestStatus.QUARANTINED),
        slowest=[reader.occurrence(test.stage_id, test.result) for test in survey.slowest],
        absences=survey.absence_counter.absences(),
        reasons_to_run=survey.reason_counter.reasons(),
        rerunnable_stage_ids=list(survey.rerunnable_stage_ids),
        problems=list(reader.problems.values()),
    )


def _key_of(name: str, result: TestResult) -> _Key:
    return hash((name, result.suite, result.id))


class _Reader:
    """Reads the results of a stage's tests, as far as its file is there and whole."""

    def __init__(self, stages: Stages, folder: Path) -> None:
        self.problems: dict[str, str] = {}
        self._stages = stages
        self._folder = folder
        self._suites: dict[str, set[str]] = defaultdict(set)

    def cell_id(self, stage_id: str) -> str:
        return cell_id_of(stage_id, self._stages[stage_id])

    def occurrence(self, stage_id: str, result: TestResult) -> Occurrence:
        """Return a result with what is known of its stage, whose file must have been read."""
        return Occurrence(stage_id, result, has_other_suites=len(self._suites[stage_name(stage_id)]) > 1)

    def results(self, stage_id: str) -> Iterator[TestResult]:
        counts = self._stages[stage_id].tests
        if counts is None:
            return
        found: Counter[TestStatus] = Counter()
        if counts.results:
            for result in self._results_in_file(stage_id, counts.total):
                found[result.status] += 1
                yield result
        # `run.json` names the first failures in the order of the file. Their suite is not known, so they get the
        # command that tests from JUnit reports get.
        for name in counts.failures[found[TestStatus.FAILED] :]:
            yield TestResult(suite=JUNIT_SUITE, id=name, status=TestStatus.FAILED)
        for name in counts.inherited_failures[found[TestStatus.INHERITED] :]:
            yield TestResult(suite=JUNIT_SUITE, id=name, status=TestStatus.INHERITED, base=counts.base)

    def _results_in_file(self, stage_id: str, least_count: int) -> Iterator[TestResult]:
        name = results_path(stage_id)
        suites = self._suites[stage_name(stage_id)]
        count = 0
        try:
            for result in read_results(self._folder / name):
                count += 1
                suites.add(result.suite)
                yield result
        except OSError as error:
            self.problems[stage_id] = f"{name} cannot be read: {error.strerror}"
        except UsageError:
            self.problems[stage_id] = f"{name} cannot be read from line {count + 1:,} on"
        else:
            if count < least_count:
                self.problems[stage_id] = f"{name} ends after {count:,} of {least_count:,} tests"


@dataclass
class _Survey:
    """What the first reading of the files finds."""

    # For each status that involves a failure, and each test with it, the stages in which it had that status.
    stage_ids: dict[TestStatus, dict[_Key, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    rerunnable_stage_ids: dict[str, None] = field(default_factory=dict)
    absence_counter: AbsenceCounter = field(default_factory=AbsenceCounter)
    reason_counter: ReasonCounter = field(default_factory=ReasonCounter)
    _slow_tests: dict[_Key, Occurrence] = field(default_factory=dict)
    # A test must take longer than this to be among the slowest.
    _slow_seconds: float = NOTICEABLE_SECONDS

    @property
    def slowest(self) -> list[Occurrence]:
        """The slowest tests, each in the cell where it took longest."""
        return heapq.nlargest(_MOST_SLOWEST, self._slow_tests.values(), key=lambda test: test.result.seconds)

    def add_stage(self, stage_id: str, cell_id: str, results: Iterator[TestResult]) -> None:
        name = stage_name(stage_id)
        for result in results:
            if not result.status.has_run:
                self.absence_counter.add(name, cell_id, result)
                continue
            if result.why:
                self.reason_counter.add(result.id, result.why)
            if result.seconds > self._slow_seconds:
                self._add_slow_test(_key_of(name, result), Occurrence(stage_id, result))
            if result.status.has_failed_once:
                self._add_failure(_key_of(name, result), stage_id, result)

    def _add_failure(self, key: _Key, stage_id: str, result: TestResult) -> None:
        stage_ids = self.stage_ids[result.status].setdefault(key, [])
        # JUnit reports may have one name twice.
        if stage_id not in stage_ids[-1:]:
            stage_ids.append(stage_id)
        if result.status.is_failure and result.suite != JUNIT_SUITE:
            self.rerunnable_stage_ids[stage_id] = None

    def _add_slow_test(self, key: _Key, test: Occurrence) -> None:
        rival = self._slow_tests.get(key)
        if rival is None or rival.result.seconds < test.result.seconds:
            self._slow_tests[key] = test
        if len(self._slow_tests) > _MOST_SLOWEST:
            quickest_key = min(self._slow_tests, key=lambda other_key: self._slow_tests[other_key].result.seconds)
            self._slow_seconds = self._slow_tests.pop(quickest_key).result.seconds


def _choose_tests(status: TestStatus, stage_ids: Mapping[_Key, list[str]], reader: _Reader, most: int) -> TestList:
    """Group the tests by their cells, and choose some of every group.

    So a test that fails in one cell alone is shown, even beside thousands that fail in all.
    """
    keys_by_stages: dict[tuple[str, ...], list[_Key]] = defaultdict(list)
    for key, own_stage_ids in stage_ids.items():
        keys_by_stages[tuple(own_stage_ids)].append(key)
    keys_by_cells: dict[tuple[str, ...], list[_Key]] = defaultdict(list)
    for shared_stage_ids, keys in keys_by_stages.items():
        cell_ids = dict.fromkeys(map(reader.cell_id, shared_stage_ids))
        keys_by_cells[tuple(cell_ids)] += keys

    shares = _fair_shares([len(keys) for keys in keys_by_cells.values()], most)
    chosen_keys = [keys[:share] for keys, share in zip(keys_by_cells.values(), shares, strict=True)]
    wanted = {key: stage_ids[key][:_MOST_OCCURRENCES] for key in itertools.chain(*chosen_keys)}
    occurrences = _read_occurrences(status, wanted, reader)

    groups = []
    for (own_cell_ids, keys), own_chosen_keys in zip(keys_by_cells.items(), chosen_keys, strict=True):
        tests = [occurrences[key] for key in own_chosen_keys if key in occurrences]
        groups.append(TestGroup(own_cell_ids, len(keys), tests))
    return TestList(groups)


def _read_occurrences(
    status: TestStatus, wanted: Mapping[_Key, Sequence[str]], reader: _Reader
) -> dict[_Key, list[Occurrence]]:
    """Return the results that each test had in the stages for which it is wanted, in their order."""
    keys_by_stage: dict[str, set[_Key]] = defaultdict(set)
    for key, stage_ids in wanted.items():
        for stage_id in stage_ids:
            keys_by_stage[stage_id].add(key)

    occurrences: dict[_Key, list[Occurrence]] = defaultdict(list)
    for stage_id, keys in keys_by_stage.items():
        for key, result in _find(keys, status, stage_id, reader):
            if stage_id == wanted[key][0]:
                occurrences[key].insert(0, reader.occurrence(stage_id, result))
            else:
                occurrences[key].append(reader.occurrence(stage_id, result.model_copy(update={"output": ""})))
    return occurrences


def _find(keys: set[_Key], status: TestStatus, stage_id: str, reader: _Reader) -> Iterator[tuple[_Key, TestResult]]:
    """Yield the results of these tests in a stage, and read its file no further than the last of them."""
    name = stage_name(stage_id)
    missing_keys = set(keys)
    for result in reader.results(stage_id):
        key = _key_of(name, result)
        if result.status is status and key in missing_keys:
            yield key, result
            missing_keys.remove(key)
            if not missing_keys:
                return


def _fair_shares(sizes: Sequence[int], most: int) -> list[int]:
    """Return how many to take of each size, one from each in turn, until there are `most` or none is left."""
    shares = [0] * len(sizes)
    room = min(most, sum(sizes))
    while room:
        for index, size in enumerate(sizes):
            if room and shares[index] < size:
                shares[index] += 1
                room -= 1
    return shares
