"""Two builds, measured in turn: how much they differ, with a confidence interval that assumes no distribution.

Arithmetic is on costs: logarithms, signed so that more is worse. docs/compare.md gives the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from ci_lib.results.benchmarks import Better, MetricKey

RISK = 0.05  # that any interval of a whole comparison misses the truth
TOLERANCE = 0.01


class Interval(NamedTuple):
    low: float
    middle: float
    high: float


@dataclass(frozen=True)
class Difference:
    """`slowdown` is the share of time that the new build takes beyond the old. None: too few rounds."""

    measured: MetricKey
    old: float
    new: float
    slowdown: Interval | None
    status: Literal["slower", "faster", "same", "unclear"]


def difference(
    measured: MetricKey,
    old: Sequence[float],
    new: Sequence[float],
    better: Better,
    *,
    cases: int = 1,
    tolerance: float | None = None,
) -> Difference:
    """`old[i]` and `new[i]` are from the same round. `cases` counts the comparisons that share the risk."""
    sign = 1 if better == "lower" else -1
    before, after = ([sign * math.log(value) for value in values] for values in (old, new))
    # Two ends of two intervals. All hold together, so the narrower interval may be picked afterwards.
    risk = RISK / cases / 4
    found = [each for each in (_by_rounds(before, after, risk), _by_best(before, after, risk)) if each]
    best = [(min if better == "lower" else max)(values) for values in (old, new)]
    if not found:
        return Difference(measured, best[0], best[1], None, "unclear")
    share = Interval(*map(math.expm1, min(found, key=lambda each: each.high - each.low)))
    return Difference(measured, best[0], best[1], share, _status(share, TOLERANCE if tolerance is None else tolerance))


def _status(share: Interval, tolerance: float) -> Literal["slower", "faster", "same", "unclear"]:
    if share.low > 0 and share.middle > tolerance:
        return "slower"
    if share.high < 0 and share.middle < -tolerance:
        return "faster"
    return "same" if max(-share.low, share.high) <= 2 * tolerance else "unclear"


def _by_rounds(before: Sequence[float], after: Sequence[float], risk: float) -> Interval | None:
    """The median of the rounds' differences, by the sign test. A slow spell that hits both builds cancels out."""
    changes, count = sorted(b - a for a, b in zip(before, after, strict=True)), len(before)
    outside, ways = -1, 0
    while (ways := ways + math.comb(count, outside + 1)) / 2**count <= risk:
        outside += 1
    return Interval(changes[outside], median(changes), changes[-1 - outside]) if outside >= 0 else None


def _by_best(before: Sequence[float], after: Sequence[float], risk: float) -> Interval | None:
    """From each build's best few samples, which are steady where a kernel jumps between a fast and a slow mode.

    Between equal builds, the chance that the k best samples of all are one build's is C(n, k) / C(2n, k).
    """
    count, old, new = len(before), sorted(before), sorted(after)
    for k in range(1, count + 1):
        if math.comb(count, k) / math.comb(2 * count, k) <= risk:
            return Interval(new[0] - old[k - 1], median(new[:k]) - median(old[:k]), new[k - 1] - old[0])
    return None
