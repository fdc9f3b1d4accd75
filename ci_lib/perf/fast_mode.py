"""Judges a case that jumps between a fast and a slow mode by its fast mode alone.

How often such a case is slow changes from minute to minute, and says nothing of the code. Where its fast mode lies is
much steadier. So the runs of the history and the samples are each split into fast and slow ones, and a t-test compares
the fast ones. As in the gate, all values are costs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist, fmean, median

# Fewer runs cannot show two modes.
_FEWEST_RUNS = 10
# Runs that lie closer together than this count as one mode. Nodes, and small changes of the code, differ by as much.
_LEAST_GAP = math.log1p(0.15)
# The deciles of a single normal mode lie about four deviations of its faster half apart.
_DISTINCT_SIGMAS = 8
# One fast run may be a fluke.
_FEWEST_FAST_RUNS = 2
# Fast runs that are rarer than this may be mere outliers.
_RARE_SHARE = 1 / 3
# A history that crosses its divide only once has taken a step.
_FEWEST_SPELLS = 3
# The fast mode itself wanders, by this share of its noise, and no number of samples averages that away.
_WANDER = 1 / 2
# Runs that were slow for a part of their time inflate the noise, and a few fast runs inflate Student's t. So a slowdown
# is plain whatever the t-test says, if the fast samples and the best sample have both moved far. Each must have moved
# by a share of the gap between the modes, and by a least amount.
_PLAIN_SHIFT_PER_GAP = 1 / 5
_LEAST_PLAIN_SHIFT = math.log1p(0.1)
_PLAIN_LIFT_PER_GAP = 1 / 8
_LEAST_PLAIN_LIFT = math.log1p(0.06)

_NORMAL = NormalDist()


@dataclass(frozen=True)
class FastMode:
    """The fast runs of a case's history, and what tells them from the slow ones."""

    level: float
    # The standard deviation of a fast run.
    noise: float
    runs: int
    # The share of the history's runs that were fast.
    share: float
    # The history's deciles: one run in ten costs less than the first, and one in ten more than the second.
    fast_edge: float
    slow_edge: float
    # The median of all runs.
    middle: float
    # The last few runs of the history, whatever their mode.
    latest: Sequence[float]

    @classmethod
    def of(cls, costs: Sequence[float], least_noise: float = 0) -> "FastMode | None":
        """Return the fast mode of a history, or None if it does not keep coming back to one."""
        if len(costs) < _FEWEST_RUNS:
            return None
        # The deciles, because a single outlier on either side must not move the divide.
        fast_edge, slow_edge = deciles(costs)
        if slow_edge - fast_edge < _LEAST_GAP:
            return None
        divide = (fast_edge + slow_edge) / 2
        fast_costs = [cost for cost in costs if cost <= divide]
        spells = list(groupby(cost <= divide for cost in costs))
        if len(fast_costs) < _FEWEST_FAST_RUNS or len(spells) < _FEWEST_SPELLS:
            return None
        noise = max(_deviation(fast_costs), least_noise)
        return cls(
            level=_level(fast_costs),
            noise=noise,
            runs=len(fast_costs),
            share=len(fast_costs) / len(costs),
            fast_edge=fast_edge,
            slow_edge=slow_edge,
            middle=median(costs),
            latest=costs[-_FEWEST_RUNS:],
        )

    @property
    def divide(self) -> float:
        """A run that costs more than this is slow."""
        return (self.fast_edge + self.slow_edge) / 2

    @property
    def is_distinct(self) -> bool:
        """Whether the modes lie so far apart that they cannot be the two halves of one wide mode."""
        return self.slow_edge - self.fast_edge > _DISTINCT_SIGMAS * self.noise

    def shift(self, costs: Sequence[float]) -> float:
        """Return how far the fast mode of these samples lies beyond the history's."""
        return _level(self._fast_samples(costs)) - self.level

    def usual_margin(self, sample_count: int, risk: float) -> float:
        """Return the margin that this many samples will have, if they are fast as often as the history's runs were."""
        fast_samples = max(1, round(sample_count * self.share))
        return min(self._margin(self.noise, fast_samples, risk), self._plain_shift)

    def margin(self, costs: Sequence[float], risk: float) -> float:
        """Return the shift that such samples of unchanged code exceed with no greater chance than `risk`."""
        fast_samples = self._fast_samples(costs)
        squares = (self.runs - 1) * self.noise**2 + (len(fast_samples) - 1) * _deviation(fast_samples) ** 2
        pooled_noise = math.sqrt(squares / (self.runs + len(fast_samples) - 2))
        margin = self._margin(pooled_noise, len(fast_samples), risk)
        if min(costs) - self.fast_edge > self._plain_lift:
            return min(margin, self._plain_shift)
        return margin

    def clears(self, costs: Sequence[float], slowdown: float) -> bool:
        """Return whether the samples so far speak against a slowdown of this size."""
        standard_error = self.noise / math.sqrt(len(self._fast_samples(costs)))
        return self.shift(costs) + standard_error <= slowdown

    def could_be_slow_spell(self, costs: Sequence[float]) -> bool:
        """Return whether the samples look like the history's slow mode, and no worse. A spell can outlast them all."""
        # A slowdown that lifts every sample over the divide lifts the slow ones by as much.
        _, slow_edge = deciles(costs)
        return min(costs) > self.divide and slow_edge - self.slow_edge <= self.divide - self.level

    def lacks_only_outliers(self, costs: Sequence[float]) -> bool:
        """Return whether the history's fast runs were rare, and most samples are where most of its runs were."""
        return self.share < _RARE_SHARE and abs(median(costs) - self.middle) <= self._plain_lift / 2

    def is_like_latest_runs(self, costs: Sequence[float], margin: float) -> bool:
        """Return whether the latest runs were no better at either end. The main branch may have lost its fast mode."""
        _, slow_edge = deciles(costs)
        return max(min(costs) - min(self.latest), slow_edge - max(self.latest)) <= margin / 2

    @property
    def _plain_shift(self) -> float:
        return max(_LEAST_PLAIN_SHIFT, _PLAIN_SHIFT_PER_GAP * (self.slow_edge - self.fast_edge))

    @property
    def _plain_lift(self) -> float:
        return max(_LEAST_PLAIN_LIFT, _PLAIN_LIFT_PER_GAP * (self.slow_edge - self.fast_edge))

    def _fast_samples(self, costs: Sequence[float]) -> list[float]:
        # A slowdown moves the divide too. It counts from the best sample, which may be the only fast one.
        _, slow_edge = deciles(costs)
        divide = max(self.divide, (min(costs) + slow_edge) / 2)
        return [cost for cost in costs if cost <= divide]

    def _margin(self, noise: float, fast_samples: int, risk: float) -> float:
        standard_error = noise * math.sqrt(1 / self.runs + 1 / fast_samples + _WANDER**2)
        return standard_error * _student_quantile(risk, self.runs + fast_samples - 2)


def deciles(costs: Sequence[float]) -> tuple[float, float]:
    """Return the lowest and the highest value, after leaving out a tenth of the values at each end."""
    ordered = sorted(costs)
    outliers = len(ordered) // 10
    return ordered[outliers], ordered[-1 - outliers]


def _level(fast_costs: Sequence[float]) -> float:
    """Return the mean of the better three quarters. The rest may be runs that were slow for a part of their time."""
    return fmean(sorted(fast_costs)[: math.ceil(len(fast_costs) * 3 / 4)])


def _deviation(costs: Sequence[float]) -> float:
    mean = fmean(costs)
    return math.sqrt(sum((cost - mean) ** 2 for cost in costs) / max(1, len(costs) - 1))


def _student_quantile(risk: float, degrees_of_freedom: int) -> float:
    """Return the value that Student's t exceeds with the chance `risk`, by Wallace's approximation."""
    sigmas = -_NORMAL.inv_cdf(risk) * (8 * degrees_of_freedom + 3) / (8 * degrees_of_freedom + 1)
    return math.sqrt(degrees_of_freedom * math.expm1(sigmas**2 / degrees_of_freedom))
