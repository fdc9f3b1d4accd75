"""What the values of one series add up to: the values to judge the next run by, an open regression, and drift.

`Trend`, `Slowdown` and `Regression` are stored as JSON under the names of their fields, so those names must not change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist, median
from typing import Literal, NamedTuple

from ci_lib.perf.fast_mode import FastMode
from ci_lib.perf.gate import cost_sign
from ci_lib.results.benchmarks import Better

SlowdownKind = Literal["regression", "drift"]

# A trend keeps as many values as the gate looks at.
_VALUES_KEPT = 30
# The level of a series is the median of this many values.
_RECENT_VALUES = 10
# A level counts as sustained once it has lasted this many values.
_SUSTAINED_VALUES = 20
# Where an open slowdown stands is the median of this many values.
_LATEST_VALUES = 5

# Drift is a loss beyond both of these.
_LEAST_DRIFT = math.log1p(0.05)
_DRIFT_SIGMAS = 4

# A value has recovered from a regression if its loss is within either of these.
_RECOVERY_TOLERANCE = math.log1p(0.015)
_RECOVERY_SIGMAS = 2
# The chance that noise alone closes a regression.
_FALSE_RECOVERY_RISK = 1e-4
# However quiet a series looks, a single value is lucky at least this often.
_LEAST_CHANCE_OF_LUCK = 0.03

# Three quarters of the differences between two normal values are smaller than this many standard deviations.
_UPPER_QUARTILE_IN_SIGMAS = 1.627


class Point(NamedTuple):
    """The value of a series in one run, with the status and the baseline that the gate gave it."""

    run: int
    time: int
    value: float
    better: Better
    status: str
    baseline: float | None
    # In this run every case of the benchmark ran, and none failed.
    complete: bool


@dataclass
class Slowdown:
    """A series has gone from the level `before` to the level `now`. It was first seen in the run with the id `run`."""

    run: int
    before: float
    now: float


@dataclass
class Regression(Slowdown):
    """A slowdown that the gate confirmed, with what is needed to tell when it is over."""

    # The trend's values from before the regression, to go back to when it recovers.
    earlier: list[float]
    # The latest values that had not recovered.
    slow: list[float]
    # The values since the last slow one, all of which had recovered.
    good: list[float]


@dataclass
class Trend:
    """The state of one series: a summary, of fixed size, of all its points so far.

    Feed it the points in time order with `add`, and each acceptance with `accept` after the point that it followed.
    It depends on nothing else, so it can always be rebuilt by feeding it again. It does three jobs.

    **It keeps the values that the gate judges by.** These are the latest 30, but not always as they were measured:
    when a point has regressed, the older values are scaled to its level. So the next build is not blamed for the same
    slowdown, and the gate still sees how noisy the series is.

    **It follows a regression.** One opens at a point that the gate confirmed, and remembers the unscaled values. It
    closes when so many values in a row are back at the old level that luck is no explanation. The unscaled values then
    return, and the gate is sharp again at once. A further regression deepens the open one.

    **It looks for drift,** a slowdown in steps too small for the gate, while no regression is open. Drift opens when
    even the best of the last 10 values is over 5%, and over 4 sigma, worse than the best level that the series has
    sustained. It closes when the latest values are within 2.5% of that level.

    Accepting either kind of slowdown closes it, and moves the best level, so that it does not come back as drift.
    """

    # The values that the gate judges by, oldest first.
    values: list[float] = field(default_factory=list)
    better: Better = "higher"
    # The id and the time of the latest run that had this series.
    run: int = 0
    time: int = 0
    # The id of the latest complete run that had it.
    complete_run: int | None = None
    # The open slowdowns.
    regression: Regression | None = None
    drift: Slowdown | None = None
    # The best level that the series has sustained. Drift is measured from it.
    best: float | None = None
    # How many values have come since the last acceptance. Only those can set a new best level.
    fresh: int = 0

    def add(self, point: Point) -> None:
        """Advance the state by the series' next point."""
        if point.better != self.better:
            self._reverse_direction(point.better)
        self.run = point.run
        self.time = point.time
        if point.complete:
            self.complete_run = point.run

        has_regressed = point.status == "regressed"
        if has_regressed:
            self._open_regression(point)
        self.values = _with_latest(self.values, point.value, _VALUES_KEPT)
        self.fresh += 1

        if self.regression is None:
            self._update_best_level()
            self._update_drift()
        elif not has_regressed:
            self._update_recovery(self.regression, point.value)

    def accept(self, kind: SlowdownKind) -> None:
        """Close the open slowdown of this kind, if there is one, and take its level as the normal one."""
        self.fresh = 0
        if kind == "drift" and self.drift:
            self.best = self.drift.now
            self.drift = None
        elif kind == "regression" and self.regression:
            # Only this step is accepted. Drift from before it still counts, so its levels move by the same step.
            step = self.regression.now / self.regression.before
            self.regression = None
            if self.best:
                self.best *= step
            if self.drift:
                self.drift = Slowdown(self.drift.run, self.drift.before * step, self.drift.now * step)

    def slowdowns(self) -> dict[SlowdownKind, Slowdown]:
        """Return the slowdowns that are open."""
        slowdowns: dict[SlowdownKind, Slowdown] = {}
        if self.regression:
            slowdowns["regression"] = self.regression
        if self.drift:
            slowdowns["drift"] = self.drift
        return slowdowns

    def loss(self, before: float, now: float) -> float:
        """Return the logarithm of the factor by which the same work takes longer. A gain is negative."""
        change = math.log(now) - math.log(before)
        return change if self.better == "lower" else -change

    def _reverse_direction(self, better: Better) -> None:
        """Forget all that rested on which direction is the better one."""
        self.better = better
        self.regression = None
        self.drift = None
        self.best = None

    def _open_regression(self, point: Point) -> None:
        """Open a regression at this point, or deepen the open one, and scale the older values to the new level."""
        level = median(self.values[-_RECENT_VALUES:]) if self.values else point.value
        if point.baseline and (fast_mode := self._fast_mode_near(point.baseline, self.values)):
            level = math.exp(cost_sign(self.better) * fast_mode.level)
        if self.regression is None:
            before = point.baseline or level
            self.regression = Regression(point.run, before, point.value, earlier=self.values, slow=[], good=[])
        self.regression.now = point.value
        self.regression.slow = [point.value]
        self.regression.good = []

        if self.loss(level, point.value) > 0:
            step = point.value / level
            self.values = [value * step for value in self.values]

    def _update_recovery(self, regression: Regression, value: float) -> None:
        """Count a value for or against the recovery from a regression, and close it if there is proof enough."""
        regression_loss = self.loss(regression.before, regression.now)
        sigma = noise_of(regression.earlier)
        if fast_mode := self._fast_mode_near(regression.before, regression.earlier):
            if self._cost(value) > fast_mode.divide:
                # The old code was as slow in its slow mode, so this value says nothing.
                return
            sigma = fast_mode.noise
        allowed_loss = max(_RECOVERY_TOLERANCE, _RECOVERY_SIGMAS * sigma)
        # However noisy the series is, a value that has recovered is nearer to the old level than to the new.
        allowed_loss = min(regression_loss / 2, allowed_loss)

        if self.loss(regression.before, value) > allowed_loss:
            regression.slow = _with_latest(regression.slow, value, _LATEST_VALUES)
            regression.now = median(regression.slow)
            regression.good = []
            return

        regression.good.append(value)
        if len(regression.good) >= _values_to_rule_out_luck(regression_loss - allowed_loss, sigma):
            restored = regression.earlier + regression.good
            self.values = restored[-_VALUES_KEPT:]
            self.regression = None

    def _fast_mode_near(self, baseline: float, values: Sequence[float]) -> FastMode | None:
        """Return the fast mode of these values, if the gate took its baseline from that and not from their median."""
        costs = [self._cost(value) for value in values]
        fast_mode = FastMode.of(costs)
        if fast_mode is None:
            return None
        distance_to_median = abs(median(costs[-_RECENT_VALUES:]) - self._cost(baseline))
        return fast_mode if abs(fast_mode.level - self._cost(baseline)) < distance_to_median else None

    def _cost(self, value: float) -> float:
        return cost_sign(self.better) * math.log(value)

    def _update_best_level(self) -> None:
        # A young series gets its first level early, so that it has something to drift from.
        values_needed = _SUSTAINED_VALUES if self.best else _RECENT_VALUES
        if self.drift or self.fresh < values_needed:
            return
        window = min(self.fresh, _SUSTAINED_VALUES)
        level = median(self.values[-window:])
        if self.best is None or self.loss(self.best, level) < 0:
            self.best = level

    def _update_drift(self) -> None:
        if self.best is None:
            return
        if self.drift:
            self.drift.now = median(self.values[-_LATEST_VALUES:])
            if self.loss(self.best, self.drift.now) < _LEAST_DRIFT / 2:
                self.drift = None
        elif self._has_drifted_from(self.best):
            self.drift = Slowdown(self.run, before=self.best, now=median(self.values[-_LATEST_VALUES:]))

    def _has_drifted_from(self, level: float) -> bool:
        # Noise seldom makes a run faster, so even the best of the recent values must be slow.
        recent = self.values[-_RECENT_VALUES:]
        best_recent = max(recent) if self.better == "higher" else min(recent)
        loss = self.loss(level, best_recent)
        return loss > _LEAST_DRIFT and loss > _DRIFT_SIGMAS * noise_of(self.values)


def _with_latest(values: list[float], latest: float, most: int) -> list[float]:
    """Return a new list that ends with `latest`, and has lost its oldest values if it would be longer than `most`."""
    return [*values, latest][-most:]


def noise_of(values: Sequence[float]) -> float:
    """Estimate the standard deviation of the values' logarithms.

    The estimate comes from the changes from run to run, so a step in the series hardly moves it.
    """
    logarithms = map(math.log, values)
    changes = sorted(abs(after - before) for before, after in pairwise(logarithms))
    if not changes:
        return 0
    upper_quartile = changes[len(changes) * 3 // 4]
    return upper_quartile / _UPPER_QUARTILE_IN_SIGMAS


def _values_to_rule_out_luck(gain: float, sigma: float) -> int:
    """Return how many values in a row must be better by `gain` before noise of this size is no explanation."""
    chance_per_value = _LEAST_CHANCE_OF_LUCK
    if sigma:
        gain_in_sigmas = max(gain, 0) / sigma
        chance_per_value = max(NormalDist().cdf(-gain_in_sigmas), _LEAST_CHANCE_OF_LUCK)
    return math.ceil(math.log(_FALSE_RECOVERY_RISK) / math.log(chance_per_value))
