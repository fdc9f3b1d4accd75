"""What a series' values add up to: the values to judge by, an open regression, and drift.

A `Trend` is fed a series' points in time order, and depends on nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist, median
from typing import Literal, NamedTuple

from ci_lib.results.benchmarks import Better

Kind = Literal["regression", "drift"]
KEPT = 30
_RECENT = 10
_SUSTAINED = 20
_LEAST_DRIFT = math.log1p(0.05)
_DRIFT_SIGMAS = 4
_AS_GOOD = math.log1p(0.015)


class Point(NamedTuple):
    run: int
    time: int
    value: float
    better: Better
    status: str
    baseline: float | None
    complete: bool


@dataclass
class Slowdown:
    run: int  # where it was first seen
    before: float
    now: float


@dataclass
class Regression(Slowdown):
    earlier: list[float]  # the values to go back to
    slow: list[float]  # the latest values that had not recovered
    good: list[float]  # those in a row since then that had


@dataclass
class Trend:
    values: list[float] = field(default_factory=list)
    better: Better = "higher"
    run: int = 0
    time: int = 0
    complete_run: int | None = None
    regression: Regression | None = None
    drift: Slowdown | None = None
    best: float | None = None  # the best level that the series has sustained
    fresh: int = 0  # how many values have come since the last acceptance

    def add(self, point: Point) -> None:
        if point.better != self.better:
            self.better, self.regression, self.drift, self.best = point.better, None, None, None
        self.run, self.time = point.run, point.time
        if point.complete:
            self.complete_run = point.run
        if point.status == "regressed":
            self._regress(point)
        self.values = [*self.values[1 - KEPT :], point.value]
        self.fresh += 1
        if self.regression is None:
            self._watch_drift()
        elif point.status != "regressed":
            self._watch_recovery(self.regression, point.value)

    def accept(self, kind: Kind) -> None:
        self.fresh = 0
        if kind == "drift" and self.drift:
            self.best, self.drift = self.drift.now, None
        elif kind == "regression" and self.regression:
            # Only this step is accepted: drift from before it still counts.
            step, self.regression = self.regression.now / self.regression.before, None
            self.best = self.best and self.best * step
            self.drift = self.drift and Slowdown(self.drift.run, self.drift.before * step, self.drift.now * step)

    def slowdowns(self) -> dict[Kind, Slowdown]:
        both: dict[Kind, Slowdown | None] = {"regression": self.regression, "drift": self.drift}
        return {kind: each for kind, each in both.items() if each}

    def loss(self, before: float, now: float) -> float:
        """The logarithm of how much more time the same work takes."""
        change = math.log(now) - math.log(before)
        return change if self.better == "lower" else -change

    def _regress(self, point: Point) -> None:
        """Move the earlier values to the new level, where they still tell the gate how noisy the series is."""
        level = median(self.values[-_RECENT:] or [point.value])
        first = self.regression or Regression(point.run, point.baseline or level, point.value, self.values, [], [])
        self.regression = Regression(first.run, first.before, point.value, first.earlier, [point.value], [])
        if self.loss(level, point.value) > 0:
            self.values = [value * (point.value / level) for value in self.values]

    def _watch_recovery(self, regression: Regression, value: float) -> None:
        gap, sigma = self.loss(regression.before, regression.now), _noise(regression.earlier)
        allowed = min(gap / 2, max(_AS_GOOD, 2 * sigma))
        if self.loss(regression.before, value) > allowed:
            regression.slow, regression.good = [*regression.slow[-4:], value], []
            regression.now = median(regression.slow)
            return
        regression.good.append(value)
        if len(regression.good) >= _beyond_luck(gap - allowed, sigma):
            self.values, self.regression = (regression.earlier + regression.good)[-KEPT:], None

    def _watch_drift(self) -> None:
        if self.fresh >= (_SUSTAINED if self.best else _RECENT) and not self.drift:
            level = median(self.values[-min(self.fresh, _SUSTAINED) :])
            if self.best is None or self.loss(self.best, level) < 0:
                self.best = level
        if self.best is None:
            return
        recent = sorted(self.values[-_RECENT:], reverse=self.better == "higher")
        if self.drift:
            self.drift.now = median(self.values[-5:])
            if self.loss(self.best, self.drift.now) < _LEAST_DRIFT / 2:
                self.drift = None
        # Even the best of the recent values must be slow: noise seldom makes a run faster.
        elif (loss := self.loss(self.best, recent[0])) > _LEAST_DRIFT and loss > _DRIFT_SIGMAS * _noise(self.values):
            self.drift = Slowdown(self.run, self.best, median(self.values[-5:]))


def _noise(values: Sequence[float]) -> float:
    """The standard deviation of the logarithms, from run-to-run differences, which a step hardly moves."""
    steps = sorted(abs(b - a) for a, b in pairwise(map(math.log, values)))
    return steps[len(steps) * 3 // 4] / 1.627 if steps else 0


def _beyond_luck(distance: float, sigma: float) -> int:
    """How many values in a row must be this much better before noise is no explanation."""
    chance = NormalDist().cdf(-max(distance, 0) / sigma) if sigma else 0
    return math.ceil(math.log(1e-4) / math.log(max(chance, 0.03)))
