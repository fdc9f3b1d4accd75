"""What the history of tests holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ci_lib.results.base import Printable, Record
from ci_lib.results.tests import TestStatus


class SuiteName(NamedTuple):
    """What the history knows a suite by."""

    pipeline: str
    # The values of the parameters in `perf.split_by`.
    split: str
    # The id of its stage or cell, without a shard.
    stage: str
    suite: str


class Origin(Record):
    """The run that a verdict comes from."""

    run: str
    started: datetime
    url: str | None = None
    commit: str | None = None
    # The commit of the main branch that a change builds on.
    base: str | None = None
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    edited: bool = False
    trigger: str = ""
    parameters: dict[str, bool | Printable] = {}
    # Whether it is a run of the main branch as committed, by the rule for the benchmarks' baseline.
    is_main: bool = False

    def has_parameters_of(self, other: "Origin") -> bool:
        """Return whether the runs agree on each parameter that both have. One may choose what is built or run."""
        shared_names = self.parameters.keys() & other.parameters.keys()
        return all(self.parameters[name] == other.parameters[name] for name in shared_names)


class Verdict(NamedTuple):
    """How one test ended in one run. It is stored as a JSON list, so the order of the fields must stay."""

    id: str
    # The value of a `TestStatus`. It is stored as text, so that a later release can add to them.
    status: str
    seconds: float
    attempts: int
    node: str | None
    cause: str | None = None
    message: str = ""
    # Whether it both failed and passed in this run: on a retry, or with `--repeat`.
    is_flake: bool = False

    @classmethod
    def from_entry(cls, entry: list[Any]) -> "Verdict":
        """Read a stored verdict. Fields that a later release has added at its end are passed over."""
        return cls(*entry[: len(cls._fields)])

    @property
    def has_passed(self) -> bool:
        return self.status in (TestStatus.PASSED, TestStatus.FLAKY)

    @property
    def is_skipped(self) -> bool:
        return self.status == TestStatus.SKIPPED


@dataclass(frozen=True)
class SuiteRecord:
    """The verdicts of one suite in one run, from all its shards."""

    name: SuiteName
    origin: Origin
    # The keys are the tests' ids.
    verdicts: Mapping[str, Verdict]
    # Whether every test that the suite's keys choose has a verdict.
    is_whole: bool


class PastVerdict(NamedTuple):
    """A verdict, and where it comes from."""

    name: SuiteName
    origin: Origin
    verdict: Verdict
