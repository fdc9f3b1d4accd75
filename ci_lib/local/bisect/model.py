"""What a bisect is asked, and what it answers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_lib.bisection.model import Evidence
from ci_lib.bisection.search import Progress
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import BuildContext
from ci_lib.results.base import Layer


@dataclass(frozen=True, kw_only=True)
class BisectRequest:
    """The arguments of `ci-lib bisect`. It has a stage or a run, which then supplies whatever else is left out."""

    stage: str | None = None
    run: str | os.PathLike[str] | None = None
    good: str | None = None
    bad: str | None = None
    test: str | None = None
    benchmark: str | None = None
    case: str | None = None
    parameters: Mapping[str, str | bool] = field(default_factory=dict)
    most_rounds: int
    runtime: str | None = None


@dataclass(frozen=True)
class ChosenTest:
    id: str
    # Without a suite, every suite that has the test runs it.
    suite: str | None = None

    def __str__(self) -> str:
        return f"the test {self.id}"


@dataclass(frozen=True)
class ChosenBenchmark:
    name: str
    # A glob over its cases.
    case: str | None = None
    # The title of the only result that counts.
    result: str | None = None

    def __str__(self) -> str:
        return f"the benchmark {self.result or self.name}"


@dataclass(frozen=True, kw_only=True)
class Question:
    """A request with nothing left open. Two bisects with the same question can share their builds and runs."""

    # The id of a stage or a cell, without a shard.
    cell_id: str
    subject: ChosenTest | ChosenBenchmark
    good: str
    bad: str
    # Whether ci-lib chose the good end. A flaky test may have passed there by luck, so it may be moved back.
    is_good_guessed: bool = False
    # Only those that were set, so that the others keep each commit's own defaults.
    parameters: Mapping[str, str | bool]
    # What conditions see. They see the same at every commit.
    facts: BuildContext
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class TriedCommit:
    """A commit that a bisect has run, or has tried to."""

    evidence: Evidence
    subject: str
    # Where its packages came from: "stored", "cached" or "built". It is empty if it got none.
    packages: str


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """How a bisect ended."""

    # The first bad commit, or None if no single one was proved to be it.
    culprit: str | None
    # The commits of which one is the first bad one, oldest first. There are none if the ends do not differ.
    candidates: tuple[str, ...]
    reason: str
    stage: str
    # The test's id, or the title of the benchmark's result that was followed.
    followed: str
    good: str
    bad: str
    # The share of time that the culprit takes beyond its parent.
    slowdown: float | None
    tried: tuple[TriedCommit, ...]
    # The first line of each candidate's message.
    subjects: Mapping[str, str]
    # It has a folder of logs for each commit that was tried.
    folder: Path


class BisectListener(Listener, Progress):
    """Follows a bisect. It hears of the stages that build, as a run's listener does, but not of those that test."""

    def searching(self, question: Question, commits: int, is_resumed: bool) -> None:
        """The search starts, among this many commits."""

    def building(self, commit: str, log: Path) -> None:
        """A stage is about to build the commit."""

    def ran(self, rounds: int) -> None:
        """The commits that are being tried have just run once more, which makes this many times in a row."""
