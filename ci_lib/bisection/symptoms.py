"""The two things that can be searched for: a test's failure and a benchmark's slowdown.

Each turns runs into what the search works with, which is whether a run showed the symptom.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from statistics import fmean, median

from ci_lib.bisection.model import TEST_FAILED, Evidence, NothingToRun, Result, Round, Runner, Untestable
from ci_lib.bisection.posterior import Posterior
from ci_lib.bisection.sign_test import SignTest

# The ends need less proof than a culprit does, since a mistake about them costs only time.
_ODDS_FOR_ENDS = 20
_ODDS_FOR_CULPRIT = 250
# A commit that has failed in each of this many rounds leaves no room for a later one to be worse.
_ROUNDS_OF_CERTAIN_FAILURE = 8
# A comparison ends after this share of its rounds if the later commit has never failed.
_SHARE_OF_ROUNDS_WITHOUT_FAILURE = 1 / 3

_SMALLEST_SLOWDOWN = 0.005
# A culprit must be slower than its parent by this share of the slowdown between the ends.
_SHARE_OF_CULPRIT = 0.25
# To choose among a benchmark's results, all cases run for the first number of rounds, and the finalists for the second.
_ROUNDS_FOR_ALL_CASES = 3
_ROUNDS_FOR_FINALISTS = 5
_FINALISTS = 8


class Symptom(ABC):
    """Runs commits, and keeps every round as evidence. No one comparison takes more than `most_rounds`."""

    def __init__(self, runner: Runner, good: str, bad: str, most_rounds: int) -> None:
        self.runner = runner
        self.most_rounds = most_rounds
        self._good = good
        self._bad = bad
        self._rounds: list[Round] = []

    @abstractmethod
    def check_ends(self, posterior: Posterior) -> str | None:
        """Run both ends in turn, and add their runs to `posterior`. Unless the bad end is worse, return a reason."""

    @abstractmethod
    def observe(self, commit: str, wants_more: Callable[[bool], bool]) -> None:
        """Run a commit, and pass on whether each run shows the symptom, until `wants_more` returns false."""

    @abstractmethod
    def confirms(self, earlier: str, later: str) -> bool:
        """Run two commits in turn, and return whether these new runs alone prove the later one worse."""

    @abstractmethod
    def evidence_of(self, commit: str) -> Evidence:
        """Sum up all runs of the commit."""

    def observe_ends(self, posterior: Posterior, rounds: int) -> None:
        """Run both ends in turn for some more rounds, and add those to `posterior`."""
        last_round = len(self._rounds) + rounds
        self._run([self._good, self._bad], self._cases, lambda _round: len(self._rounds) + 1 < last_round)
        self._add_rounds_of_ends(posterior, self._rounds[-rounds:])

    @abstractmethod
    def _add_rounds_of_ends(self, posterior: Posterior, rounds: Sequence[Round]) -> None: ...

    @property
    def _cases(self) -> list[str] | None:
        """The cases of a benchmark that are to run."""
        return None

    def _run(self, commits: Sequence[str], cases: Collection[str] | None, wants_more: Callable[[Round], bool]) -> None:
        def keep(round_: Round) -> bool:
            # A round that makes a commit untestable is no evidence, so it is judged first.
            is_more_wanted = wants_more(round_)
            self._rounds.append(round_)
            return is_more_wanted

        self.runner.run_rounds(commits, cases, keep)


class Failure(Symptom):
    """A test fails, always or now and then."""

    # Whether the good end lacks the test, or skips it. Any other commit that does is then good too.
    _is_new_test = False

    def check_ends(self, posterior: Posterior) -> str | None:
        first_round = len(self._rounds)
        is_worse = self._compare(self._good, self._bad, _ODDS_FOR_ENDS)
        rounds = self._rounds[first_round:]
        if is_worse:
            self._add_rounds_of_ends(posterior, rounds)
            return None
        failures = {end: sum(self._has_failed(round_, end) for round_ in rounds) for end in (self._good, self._bad)}
        if not failures[self._bad]:
            return f"the test did not fail at the bad end in {len(rounds)} runs"
        counts = f"{failures[self._good]} of {len(rounds)} runs failed there, and {failures[self._bad]} at the bad end"
        if failures[self._good]:
            return f"the test fails at the good end too: {counts}"
        return f"the test fails too rarely to tell the bad end from the good end: {counts}"

    def observe(self, commit: str, wants_more: Callable[[bool], bool]) -> None:
        self._run([commit], None, lambda round_: wants_more(self._has_failed(round_, commit)))

    def confirms(self, earlier: str, later: str) -> bool:
        return self._compare(earlier, later, _ODDS_FOR_CULPRIT)

    def evidence_of(self, commit: str) -> Evidence:
        samples = [round_[commit] for round_ in self._rounds if commit in round_]
        outcomes = [sample[TEST_FAILED] for sample in samples if sample]
        if samples and not outcomes:
            return Evidence(commit, problem="it lacks the test or skips it, as the good end does")
        return Evidence(commit, runs=len(outcomes), failures=int(sum(outcomes)))

    def _add_rounds_of_ends(self, posterior: Posterior, rounds: Sequence[Round]) -> None:
        for round_ in rounds:
            for end in self._good, self._bad:
                posterior.add(end, self._has_failed(round_, end))

    def _compare(self, earlier: str, later: str, odds: float) -> bool:
        test = SignTest(odds, of_failures=True)
        failures = dict.fromkeys((earlier, later), 0)

        def wants_more(round_: Round) -> bool:
            earlier_failed = self._has_failed(round_, earlier)
            later_failed = self._has_failed(round_, later)
            failures[earlier] += earlier_failed
            failures[later] += later_failed
            test.add(later_failed - earlier_failed)
            if failures[earlier] == test.rounds >= _ROUNDS_OF_CERTAIN_FAILURE:
                return False
            if not failures[later] and test.rounds >= self.most_rounds * _SHARE_OF_ROUNDS_WITHOUT_FAILURE:
                return False
            return not test.is_decided and test.rounds < self.most_rounds

        self._run([earlier, later], None, wants_more)
        return test.shows_worse

    def _has_failed(self, round_: Round, commit: str) -> bool:
        if round_[commit]:
            return bool(round_[commit][TEST_FAILED])
        if commit == self._good:
            self._is_new_test = True
        if commit == self._bad or not self._is_new_test:
            raise NothingToRun(commit, "it lacks the test, or skips it")
        return False


class Slowdown(Symptom):
    """A benchmark is slower. Each run is paired with one of the good end, so the machine's own speed cancels out."""

    # The result that is followed. It is known once the ends have run.
    result: Result | None = None
    # How much more the result costs at the bad end than at the good end.
    _cost_of_bad_end = 0.0

    def check_ends(self, posterior: Posterior) -> str | None:
        self.result = self.result or self._clearest_slowdown()
        if self.result is None:
            return "the two ends have no result in common"
        first_round = len(self._rounds)
        is_worse = self._compare(self._good, self._bad, _SMALLEST_SLOWDOWN, _ODDS_FOR_ENDS)
        rounds = self._rounds[first_round:]
        self._cost_of_bad_end = median(self._change(round_, self._good, self._bad) for round_ in rounds)
        if not is_worse:
            change = f"{math.expm1(self._cost_of_bad_end):+.1%} in the median of {len(rounds)} rounds"
            return f"the bad end is not measurably slower than the good end: {self.result.title} takes {change}"
        self._add_rounds_of_ends(posterior, rounds)
        return None

    def observe(self, commit: str, wants_more: Callable[[bool], bool]) -> None:
        def judge(round_: Round) -> bool:
            return wants_more(self._is_slow(self._change(round_, self._good, commit)))

        self._run([self._good, commit], self._cases, judge)

    def confirms(self, earlier: str, later: str) -> bool:
        return self._compare(earlier, later, self._cost_of_bad_end * _SHARE_OF_CULPRIT, _ODDS_FOR_CULPRIT)

    def evidence_of(self, commit: str) -> Evidence:
        runs = sum(commit in round_ for round_ in self._rounds)
        return Evidence(commit, runs=runs, slowdown=self.slowdown_between(self._good, commit))

    def slowdown_between(self, earlier: str, later: str) -> float | None:
        """Return the share of time that the later commit takes beyond the earlier, if they have run in turn."""
        changes = [
            self._change(round_, earlier, later)
            for round_ in self._rounds
            if self.result in round_.get(earlier, ()) and self.result in round_.get(later, ())
        ]
        return math.expm1(median(changes)) if changes else None

    @property
    def _cases(self) -> list[str]:
        assert self.result
        return [self.result.case]

    def _add_rounds_of_ends(self, posterior: Posterior, rounds: Sequence[Round]) -> None:
        for round_ in rounds:
            posterior.add(self._bad, self._is_slow(self._change(round_, self._good, self._bad)))
        # The good end's runs, compared with each other, show how often noise alone looks like the slowdown.
        for first, second in zip(rounds[::2], rounds[1::2], strict=False):
            posterior.add(self._good, self._is_slow(self._cost(second, self._good) - self._cost(first, self._good)))

    def _is_slow(self, change: float) -> bool:
        return change > self._cost_of_bad_end / 2

    def _cost(self, round_: Round, commit: str) -> float:
        assert self.result
        if self.result not in round_[commit]:
            raise Untestable(commit, f"it gives no result for {self.result.title}")
        return round_[commit][self.result]

    def _change(self, round_: Round, earlier: str, later: str) -> float:
        return self._cost(round_, later) - self._cost(round_, earlier)

    def _compare(self, earlier: str, later: str, margin: float, odds: float) -> bool:
        """Return whether the later commit costs more than the earlier one by over `margin`, in the median."""
        test = SignTest(odds, of_failures=False)

        def wants_more(round_: Round) -> bool:
            test.add(1 if self._change(round_, earlier, later) > margin else -1)
            return not test.is_decided and test.rounds < self.most_rounds

        self._run([earlier, later], self._cases, wants_more)
        return test.shows_worse

    def _clearest_slowdown(self) -> Result | None:
        """Return the result whose slowdown between the ends stands out most from its noise."""
        changes: dict[Result, list[float]] = defaultdict(list)

        def run_ends(cases: Collection[str] | None, rounds: int) -> None:
            rounds_left = rounds

            def wants_more(round_: Round) -> bool:
                nonlocal rounds_left
                rounds_left -= 1
                for result, cost in round_[self._bad].items():
                    if result in round_[self._good]:
                        changes[result].append(cost - round_[self._good][result])
                return rounds_left > 0 and len(changes) > 1

            self._run([self._good, self._bad], cases, wants_more)

        def clarity(result: Result) -> float:
            middle = median(changes[result])
            spread = fmean(abs(change - middle) for change in changes[result])
            return middle / (spread + _SMALLEST_SLOWDOWN)

        run_ends(None, _ROUNDS_FOR_ALL_CASES)
        finalists = sorted(changes, key=clarity, reverse=True)[:_FINALISTS]
        if len(finalists) > 1:
            run_ends(sorted({result.case for result in finalists}), _ROUNDS_FOR_FINALISTS)
        return max(finalists, key=clarity, default=None)
