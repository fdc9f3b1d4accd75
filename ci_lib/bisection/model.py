"""What a search asks of whoever runs commits, and what it answers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol


class Result(NamedTuple):
    """One figure that a run gives: a metric of a benchmark's case, or the outcome of a test."""

    case: str
    title: str


# Its value is 1 if the test failed, and 0 if it passed.
TEST_FAILED = Result("", "failed")

# What one run of one commit gave. A benchmark's values are costs: logarithms, signed so that more is worse.
# It is empty if the commit lacks the test, or skips it.
Sample = Mapping[Result, float]
# One sample of each of one or two commits, taken straight after one another.
Round = Mapping[str, Sample]


class Untestable(Exception):
    """A commit can give no evidence, as when it does not build."""

    def __init__(self, commit: str, reason: str) -> None:
        super().__init__(reason)
        self.commit = commit
        self.reason = reason


class NothingToRun(Untestable):
    """A commit lacks the test, or the cases of the benchmark. At the bad end, that is a mistake in the request."""


class Runner(Protocol):
    """Runs the test or the benchmark at given commits."""

    def is_stored(self, commit: str) -> bool:
        """Return whether the commit can run with nothing compiled."""

    def run_rounds(
        self, commits: Sequence[str], cases: Collection[str] | None, wants_more: Callable[[Round], bool]
    ) -> None:
        """Run rounds until `wants_more` returns false for one. Raises Untestable.

        A benchmark runs only `cases`, unless that is None.
        """


def order_in_round(commits: Sequence[str], round_number: int) -> Sequence[str]:
    """Return the commits as they take their turns. Each goes first half of the time, so that drift favours neither."""
    return commits[::-1] if round_number % 2 else commits


@dataclass(frozen=True)
class Evidence:
    """What the runs of one commit have shown."""

    commit: str
    runs: int = 0
    # How many of the runs of a test failed. It is None for a benchmark.
    failures: int | None = None
    # The share of time that a benchmark took beyond that of the good end, in the median of their common rounds.
    slowdown: float | None = None
    # Why the commit could not be run, if it could not.
    problem: str | None = None


@dataclass(frozen=True)
class Verdict:
    """How a search ended."""

    culprit: str | None
    # The commits of which one is the first bad one, oldest first. There are none if the ends do not differ.
    candidates: tuple[str, ...]
    # One sentence on how the search came to this.
    reason: str
    # Whether the ends do not differ because the test fails at both.
    is_good_end_bad: bool = False
