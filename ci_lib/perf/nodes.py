"""Tells a node's speed from the speed of the code, by what all the cases of a benchmark have in common.

A node that is 5% slower makes most cases slower at once. So the median over the steadier cases, the *gauges*, gives
each run of the history a *shift*. Taking that out of a case's history leaves the noise that it has on a single node.

A shift alone cannot tell a slow node from a change that slows every case. Only the base can, so nothing here passes a
case until the base has confirmed the shift. As in the gate, arithmetic is on costs.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, quantiles

from ci_lib.perf.fast_mode import FastMode, deciles
from ci_lib.perf.gate import FEWEST_RUNS, LEVEL_RUNS, NOISE_RUNS, TOLERANCE, cost_sign, noise_of, share_of_time
from ci_lib.perf.judging import StageBaseline
from ci_lib.results.benchmarks import Measurement

Key = tuple[str, ...]

# A node is odd if its shift lies this far outside the middle half of the history's shifts.
ODD_SHIFT = math.log1p(2 * TOLERANCE)

# With fewer gauges, a median cannot tell what they share from what one of them does.
_FEWEST_GAUGES = 3
# A case is steady if its noise on a single node is at most this.
_STEADY_NOISE = 0.02
# No farm's nodes give a case more noise than this.
_MOST_GAUGE_NOISE = 0.1
# Independent noise gives a few gauges shifts too, which spread over up to about half this many times that noise.
_SPREAD_IN_SIGMAS = 6
# The standard deviation of the cases' sensitivities, before their histories are seen.
_SENSITIVITY_SPREAD = 0.5
_LEAST_GAUGE_SENSITIVITY = 0.75
# The standard error of a median, over that of a mean.
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826
_SIGMAS = 3
# One gauge in this many is run on the base, within these bounds.
_GAUGES_PER_PROBE = 20
_MOST_PROBES = 15


def cost_of(measurement: Measurement, value: float) -> float:
    """Return the cost of one of a measurement's values."""
    return cost_sign(measurement.better) * math.log(value)


@dataclass(frozen=True)
class CaseHistory:
    """One case's history, as a single usual node would have measured it."""

    costs: Sequence[float]
    level: float
    noise: float
    # How much of a node's shift the case shows. One that is bound by the memory may not feel a slow clock at all.
    sensitivity: float = 1

    @classmethod
    def of(cls, costs: Sequence[float], sensitivity: float = 1) -> "CaseHistory":
        return cls(costs, median(costs[-LEVEL_RUNS:]), noise_of(costs), sensitivity)

    @property
    def is_steady(self) -> bool:
        # A case that changes its mode only now and then has little noise from run to run.
        return self.noise <= _STEADY_NOISE and FastMode.of(self.costs) is None

    def is_clearly_beaten_by(self, cost: float) -> bool:
        return self.level - cost > max(math.log1p(TOLERANCE), _SIGMAS * self.noise)

    def without(self, shifts: Sequence[float]) -> "CaseHistory":
        """Return this history with the shifts of its runs taken out. Both end with the latest run."""
        missing_runs = max(0, len(self.costs) - len(shifts))
        own_shifts = [*[0.0] * missing_runs, *shifts][-len(self.costs) :]
        sensitivity = _sensitivity(self.costs, own_shifts)
        costs = [cost - sensitivity * shift for cost, shift in zip(self.costs, own_shifts, strict=True)]
        return CaseHistory.of(costs, sensitivity)


class NodeSurvey:
    """What the history says of the nodes that one benchmark has run on.

    `histories` has each measurement whose history is long enough to be judged by.
    """

    def __init__(self, baseline: StageBaseline, measurements: Mapping[Key, Measurement]) -> None:
        self._baseline = baseline
        self._measurements = dict(measurements)
        self.histories: dict[Key, CaseHistory] = {}
        for key, measurement in measurements.items():
            values = baseline.history(key)[-NOISE_RUNS:]
            if len(values) >= FEWEST_RUNS:
                self.histories[key] = CaseHistory.of([cost_of(measurement, value) for value in values])

        self._gauges = _gauges_among(self.histories)
        self._nodes_differ = False
        # The quartiles of the history's shifts.
        self.usual_shifts = (0.0, 0.0)
        if self._gauges:
            self._take_out_shifts()

    @property
    def has_gauges(self) -> bool:
        return bool(self._gauges)

    def needs_probes(self) -> bool:
        """Return whether this node may differ from the usual one, by the history or by the cases' first samples."""
        if not self._gauges:
            return False
        first_samples = {key: self._measurements[key].samples[0] for key in self._gauges}
        gauge_noise = median(self.histories[key].noise for key in self._gauges)
        standard_error = _MEDIAN_ERROR * gauge_noise / math.sqrt(len(self._gauges))
        has_shifted = abs(self.shift_of(first_samples)) > max(math.log1p(TOLERANCE), _SIGMAS * standard_error)
        # Where nodes differ, a fast one and a change that slows every case can cancel out.
        return has_shifted or self._nodes_differ

    def probes(self) -> list[Key]:
        """Return the few gauges to run on the base, from all over the benchmark."""
        count = min(max(_FEWEST_GAUGES, len(self._gauges) // _GAUGES_PER_PROBE), _MOST_PROBES)
        count = min(count, len(self._gauges))
        return [self._gauges[index * len(self._gauges) // count] for index in range(count)]

    def shift_of(self, values: Mapping[Key, float]) -> float:
        """Return the shift that these values of some gauges have in common."""
        shifts = []
        for key, value in values.items():
            history = self.histories[key]
            shifts.append((cost_of(self._measurements[key], value) - history.level) / history.sensitivity)
        return median(shifts)

    def is_odd(self, shift: float) -> bool:
        fastest, slowest = self.usual_shifts
        return not fastest - ODD_SHIFT <= shift <= slowest + ODD_SHIFT

    def baseline_at(self, shift: float) -> StageBaseline:
        """Return the history as it would be, if a node with this shift had measured all of it."""
        series = dict(self._baseline.series or {})
        node_slowdowns = {}
        for key, history in self.histories.items():
            sign = cost_sign(self._measurements[key].better)
            own_shift = history.sensitivity * shift
            values = tuple(math.exp(sign * (cost + own_shift)) for cost in history.costs)
            series[key] = series[key].model_copy(update={"values": values})
            node_slowdowns[key] = share_of_time(own_shift)
        return StageBaseline(series, node_slowdowns)

    def _take_out_shifts(self) -> None:
        shifts = _shifts_of_runs([self.histories[key] for key in self._gauges])
        fastest, slowest = deciles(shifts)
        if slowest - fastest <= ODD_SHIFT:
            return
        levelled = {key: history.without(shifts) for key, history in self.histories.items()}
        if slowest - fastest <= _SPREAD_IN_SIGMAS * median(levelled[key].noise for key in self._gauges):
            return
        self.histories = levelled
        # A case that hardly feels the node says little of it.
        self._gauges = [key for key in self._gauges if levelled[key].sensitivity >= _LEAST_GAUGE_SENSITIVITY]
        self._nodes_differ = True
        lower_quartile, _, upper_quartile = quantiles(shifts)
        self.usual_shifts = (lower_quartile, upper_quartile)


def _gauges_among(histories: Mapping[Key, CaseHistory]) -> list[Key]:
    """Return the cases that are about as steady as the steadiest quarter, or none if those are too few."""
    if not histories:
        return []
    noises = sorted(history.noise for history in histories.values())
    most_noise = min(max(_STEADY_NOISE, 2 * noises[len(noises) // 4]), _MOST_GAUGE_NOISE)
    gauges = [key for key, history in histories.items() if history.noise <= most_noise]
    return gauges if len(gauges) >= _FEWEST_GAUGES else []


def _shifts_of_runs(gauges: Collection[CaseHistory]) -> list[float]:
    """Return the shift of each run that enough gauges have, oldest first."""
    shifts = []
    for age in range(NOISE_RUNS, 0, -1):
        excesses = [gauge.costs[-age] - gauge.level for gauge in gauges if len(gauge.costs) >= age]
        if len(excesses) >= _FEWEST_GAUGES:
            shifts.append(median(excesses))
    return shifts


def _sensitivity(costs: Sequence[float], shifts: Sequence[float]) -> float:
    """Return the slope of a case's costs over the shifts, drawn towards 1 as far as the case's noise leaves it open.

    It is the median over the larger changes from run to run, so that steps and outliers hardly move it.
    """
    cost_changes = [after - before for before, after in pairwise(costs)]
    shift_changes = [after - before for before, after in pairwise(shifts)]
    least_change = max(median(map(abs, shift_changes)), ODD_SHIFT / 2)
    changes = zip(cost_changes, shift_changes, strict=True)
    slopes = [cost_change / shift_change for cost_change, shift_change in changes if abs(shift_change) >= least_change]
    if not slopes:
        return 1
    slope = median(slopes)
    deviation = _SIGMAS_PER_MEDIAN_DEVIATION * median(abs(other - slope) for other in slopes)
    slope_variance = (_MEDIAN_ERROR * deviation) ** 2 / len(slopes)
    weight = _SENSITIVITY_SPREAD**2 / (_SENSITIVITY_SPREAD**2 + slope_variance)
    return max(0, 1 + weight * (slope - 1))
