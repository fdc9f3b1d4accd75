"""How much two builds that were measured in turn differ, with a confidence interval that assumes no distribution.

As in the gate, arithmetic is on costs: logarithms, signed so that more is worse.
docs/how-to/compare-two-builds.md gives the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple, TypeVar

from ci_lib.perf.gate import cost_sign
from ci_lib.results.benchmarks import Better, MetricKey

# The chance that any interval of a whole comparison misses the truth.
RISK = 0.05
# The smallest change that counts, unless a metric sets its own.
TOLERANCE = 0.01
# Each case has two intervals, with two ends each. All four hold together, so the narrower may be picked afterwards.
_INTERVAL_ENDS = 4

_Build = TypeVar("_Build")

DifferenceStatus = Literal["slower", "faster", "same", "unclear"]


class Interval(NamedTuple):
    """A confidence interval, with the best estimate in its `middle`."""

    low: float
    middle: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Difference:
    """How one metric differs between two builds. `old` and `new` are each build's best value.

    `slowdown` is the share of time that the new build takes beyond the old. It is None if there were too few rounds.
    """

    measured: MetricKey
    old: float
    new: float
    slowdown: Interval | None
    status: DifferenceStatus


def in_turn(old: _Build, new: _Build, round_index: int) -> tuple[_Build, _Build]:
    """Return two builds in a round's order. Each goes first half of the time, so that warming up favours neither."""
    return (new, old) if round_index % 2 == 1 else (old, new)


def difference(
    measured: MetricKey,
    old: Sequence[float],
    new: Sequence[float],
    better: Better,
    *,
    cases: int = 1,
    tolerance: float | None = None,
    risk: float = RISK,
) -> Difference:
    """Compare two builds' values of one metric.

    `old[i]` and `new[i]` are from the same round. `cases` is the number of comparisons that share the risk.
    """
    if tolerance is None:
        tolerance = TOLERANCE
    best_of = min if better == "lower" else max
    slowdown = _slowdown_interval(old, new, better, risk=risk / cases / _INTERVAL_ENDS)
    return Difference(measured, best_of(old), best_of(new), slowdown, _status(slowdown, tolerance))


def _slowdown_interval(old: Sequence[float], new: Sequence[float], better: Better, risk: float) -> Interval | None:
    """Return the narrower of two methods' intervals, in shares of time, or None if neither has enough rounds."""
    sign = cost_sign(better)
    old_costs = [sign * math.log(value) for value in old]
    new_costs = [sign * math.log(value) for value in new]
    candidates = [
        _interval_from_rounds(old_costs, new_costs, risk),
        _interval_from_best_samples(old_costs, new_costs, risk),
    ]
    intervals = [interval for interval in candidates if interval is not None]
    if not intervals:
        return None
    narrowest = min(intervals, key=lambda interval: interval.width)
    return Interval(math.expm1(narrowest.low), math.expm1(narrowest.middle), math.expm1(narrowest.high))


def _status(slowdown: Interval | None, tolerance: float) -> DifferenceStatus:
    if slowdown is None:
        return "unclear"
    if slowdown.low > 0 and slowdown.middle > tolerance:
        return "slower"
    if slowdown.high < 0 and slowdown.middle < -tolerance:
        return "faster"
    largest_possible_change = max(-slowdown.low, slowdown.high)
    if largest_possible_change <= 2 * tolerance:
        return "same"
    return "unclear"


def _interval_from_rounds(old_costs: Sequence[float], new_costs: Sequence[float], risk: float) -> Interval | None:
    """Return the sign test's interval for the median of the rounds' differences.

    A slow spell that hits both builds cancels out.
    """
    changes = sorted(new - old for old, new in zip(old_costs, new_costs, strict=True))
    rank = _sign_test_rank(len(changes), risk)
    if rank == 0:
        return None
    return Interval(changes[rank - 1], median(changes), changes[-rank])


def _sign_test_rank(rounds: int, risk: float) -> int:
    """Return the largest k for which the true median lies below the k-th smallest change with a chance within `risk`.

    That is the chance of fewer than k heads in `rounds` tosses of a coin. The result is 0 if no k will do.
    """
    rank = 0
    outcomes = 1
    while outcomes / 2**rounds <= risk:
        rank += 1
        outcomes += math.comb(rounds, rank)
    return rank


def _interval_from_best_samples(old_costs: Sequence[float], new_costs: Sequence[float], risk: float) -> Interval | None:
    """Return an interval from each build's best few samples.

    Those are steady even where a kernel jumps between a fast and a slow mode. Between equal builds of n samples each,
    the chance that the k best samples of all belong to one given build is C(n, k) / C(2n, k).
    """
    rounds = len(old_costs)
    old = sorted(old_costs)
    new = sorted(new_costs)
    for k in range(1, rounds + 1):
        chance = math.comb(rounds, k) / math.comb(2 * rounds, k)
        if chance <= risk:
            return Interval(
                low=new[0] - old[k - 1],
                middle=median(new[:k]) - median(old[:k]),
                high=new[k - 1] - old[0],
            )
    return None
