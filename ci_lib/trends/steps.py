"""Finds the steps of a series: the builds at which it moved from one level to another, and stayed there."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ci_lib.perf.history.trend import noise_of

# A level must last this many values. It is odd, so that the median is one of them.
LEVEL_LENGTH = 7
# A step is at least this many standard deviations of the series' noise.
_LEAST_SIGMAS = 4
# This many values of the two levels together may lie on the wrong side, as an outlier does.
_MOST_STRAYS = 1


class Step(NamedTuple):
    # The position of the first value at the new level.
    position: int
    before: float
    after: float


def find_changes(values: Sequence[float], least_change: float) -> list[Step]:
    """Return the steps of positive values that have no noise, such as sizes. `least_change` is a share."""
    pairs = enumerate(pairwise(values), start=1)
    steps = (Step(position, before, after) for position, (before, after) in pairs)
    return [step for step in steps if abs(step.after / step.before - 1) >= least_change]


def find_steps(values: Sequence[float], least_change: float) -> list[Step]:
    """Return the steps of positive values that were measured. `least_change` is a share.

    A step lies where the medians of the values before and after differ by far more than the series' noise, and where
    the values on either side keep to their own level. So an outlier is no step, and nor is a kernel's second speed.
    """
    logarithms = [math.log(value) for value in values]
    least_difference = max(math.log1p(least_change), _LEAST_SIGMAS * noise_of(values))
    starts = range(len(values) - LEVEL_LENGTH + 1)
    levels = [sorted(logarithms[start : start + LEVEL_LENGTH])[LEVEL_LENGTH // 2] for start in starts]

    steps: list[Step] = []
    next_free_position = LEVEL_LENGTH
    for position, (before, after) in enumerate(zip(levels, levels[LEVEL_LENGTH:], strict=False), start=LEVEL_LENGTH):
        if abs(after - before) < least_difference or position < next_free_position:
            continue
        # The medians part a few values before the step itself, so the cleanest cut nearby is taken.
        nearby = range(position, min(position + LEVEL_LENGTH, len(levels)))
        strays, cut = min((_count_strays(logarithms, cut, before, after), cut) for cut in nearby)
        if strays <= _MOST_STRAYS and abs(levels[cut] - levels[cut - LEVEL_LENGTH]) >= least_difference:
            steps.append(Step(cut, level_before(values, cut), median(values[cut : cut + LEVEL_LENGTH])))
            next_free_position = cut + LEVEL_LENGTH
    return steps


def level_before(values: Sequence[float], position: int) -> float:
    return median(values[max(0, position - LEVEL_LENGTH) : position])


def _count_strays(logarithms: Sequence[float], cut: int, before: float, after: float) -> int:
    """Count the values around a cut that are nearer to the other side's level than to their own."""
    earlier = logarithms[cut - LEVEL_LENGTH : cut]
    later = logarithms[cut : cut + LEVEL_LENGTH]
    early_strays = sum(abs(value - after) < abs(value - before) for value in earlier)
    late_strays = sum(abs(value - before) < abs(value - after) for value in later)
    return early_strays + late_strays
