"""The regression gate: decides whether one benchmark case has become slower than its history.

`judge` is a pure function. It keeps no state between calls; its caller holds the samples, and asks again after each.

1. History gives a *baseline*, the level of the latest runs, and the *noise* of the case from run to run.
2. The noise gives a *margin* above the baseline. It is so wide that all the samples of unchanged code exceed it only
   with a small *risk*. The build has a budget of 1% false alarms, and each case gets an equal share of that.
3. Noise nearly always makes a run slower, so only the best sample is compared with the margin. One sample within
   the margin clears the case.
4. While every sample is beyond the margin, the case is a *suspect*, and the gate asks for another sample. The case
   has regressed when it is still a suspect after the last sample allowed, or sooner if the evidence is overwhelming.
5. A case that jumps between two modes would need a margin as wide as the jump. If it may take enough samples, it is
   judged by its fast mode instead (`fast_mode.py`).

All arithmetic is on *costs*: logarithms of the values, signed so that more is worse. A difference of two costs is a
ratio of two times, so neither the unit nor the direction of a metric matters. A sample's *excess* is its cost less the
baseline's.

docs/explanation/regression-gate.md gives the rule in full, and known-limitations.md beside it the limits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, median
from typing import Literal

from ci_lib.perf.fast_mode import FastMode, deciles
from ci_lib.results.benchmarks import Better, Judgement

# The share of good builds that may fail. It is divided evenly among a build's cases.
FALSE_ALARMS = 0.01
# The smallest slowdown that counts, unless a metric sets its own.
TOLERANCE = 0.015
# A case that cannot detect a slowdown of this size is called noisy.
ORDINARY_SLOWDOWN = 0.1

# What the gate assumes of a build whose caller does not give the number of cases.
USUAL_CASES = 50
USUAL_SAMPLES = 8
# The most samples that a suspect may take when the number of cases is known.
MOST_SAMPLES = 32

# A case with a shorter history than this is new, and is not judged.
FEWEST_RUNS = 5
# When this many runs in a row are slow, the main branch has taken a step, and the baseline follows.
STEP_RUNS = 3
# How many of the latest runs give the baseline, and how many give the noise.
LEVEL_RUNS = 10
NOISE_RUNS = 30

# A calm history does not show the hiccups that every machine has, so the noise counts as at least this much.
_LEAST_NOISE = 0.01
# A tolerance below the default lowers that floor in proportion.
_TOLERANCE_PER_LEAST_NOISE = 1.5
# Timings have a variance, but only just: the chance of x sigmas falls like x ** -2.5.
_TAIL_EXPONENT = 2.5
# Slow spells last, so a further sample is worth only this much beside the first.
_FURTHER_SAMPLE_WEIGHT = 2 / 3
# Eight normal samples show less than a third of their true scatter about once in 400 tries.
_SCATTER_SLACK = 3
# The widest margin in a usual build. Outliers beyond it lie far beyond, so a wider one would mostly blind the gate.
_MOST_SIGMAS = 8
# This far beyond the worst run in history, nothing is put down to noise.
_GROSS_SLOWDOWN = math.log(3)
# Fewer samples than this hold too few fast ones, so a case with two modes is then judged like any other.
_FEWEST_SAMPLES_FOR_MODES = 16
# The exponential of a larger cost would overflow a float.
_LARGEST_COST = 700

_Status = Judgement | Literal["unconfirmed"]

_NORMAL = NormalDist()
_USUAL_RISK = FALSE_ALARMS / USUAL_CASES
_USUAL_SIGMAS = -_NORMAL.inv_cdf(_USUAL_RISK)


@dataclass(frozen=True)
class Verdict:
    """What the gate makes of one case. A case whose status is `new` has no figures.

    `baseline` is in the metric's own unit. `slowdown` compares the median sample with it, and `detectable` is the
    slowdown that this case would catch half of the time. Both are shares of time: 0.1 is 10% more time for the same
    work. A `noisy` case is `unconfirmed` if its last sample left it neither cleared nor confirmed.
    """

    status: Judgement
    baseline: float | None = None
    slowdown: float | None = None
    detectable: float | None = None
    unconfirmed: bool = False


def judge(
    history: Sequence[float],
    samples: Sequence[float],
    better: Better = "higher",
    *,
    cases: int | None = None,
    most_samples: int | None = None,
    tolerance: float | None = None,
) -> Verdict:
    """Judge one case's samples by its history, oldest value first. On `remeasure`, add a sample and ask again.

    `cases` is the number of cases that the whole build judges. If it is given, a suspect may take 32 samples in place
    of 8. `most_samples` lowers either limit. `tolerance` is the smallest slowdown that counts.

    Raises ValueError if there are no samples, a value is not positive and finite, or an option is out of range.
    """
    _check_values(history, samples)
    _check_options(better, cases, most_samples, tolerance)
    if len(history) < FEWEST_RUNS:
        return Verdict("new")
    if tolerance is None:
        tolerance = TOLERANCE

    sign = cost_sign(better)
    history_costs = [sign * math.log(value) for value in history[-NOISE_RUNS:]]
    model = _CaseModel.from_history(history_costs, tolerance)
    costs = [sign * math.log(value) for value in samples]
    excesses = [cost - model.baseline for cost in costs]

    sample_limit = _sample_limit(len(samples), cases, most_samples)
    risk = FALSE_ALARMS / (cases or USUAL_CASES)
    status, margin = _decide(model, excesses, sample_limit, risk)
    if fast_mode := _fast_mode_to_judge_by(model, history_costs, sample_limit, risk):
        fast_status, margin = _decide_by_fast_mode(fast_mode, model, costs, sample_limit, risk)
        is_gross = status == "regressed" and min(excesses) > model.worst_excess
        # The ordinary baseline may lie in the slow mode, and then any fast sample beats it.
        has_improved = status == "improved" and fast_mode.shift(costs) < -margin
        if not is_gross and not has_improved:
            status = fast_status
        return _verdict(status, sign, fast_mode.level, fast_mode.shift(costs), margin)
    return _verdict(status, sign, model.baseline, median(excesses), model.detectable(margin, sample_limit))


def _verdict(status: _Status, sign: int, baseline: float, excess: float, detectable: float) -> Verdict:
    return Verdict(
        status="noisy" if status == "unconfirmed" else status,
        baseline=math.exp(sign * baseline),
        slowdown=share_of_time(excess),
        detectable=share_of_time(detectable),
        unconfirmed=status == "unconfirmed",
    )


def cost_sign(better: Better) -> int:
    """Return the factor that turns the logarithm of a value into a cost, where more is worse."""
    return 1 if better == "lower" else -1


@dataclass(frozen=True)
class _CaseModel:
    """What history says of one case, in costs. The excesses, like every margin, are measured from `baseline`."""

    baseline: float
    # The standard deviation of a run.
    noise: float
    # How many runs the baseline rests on.
    baseline_runs: int
    # The excess of the worst run in history, and of the worst among those that the baseline rests on.
    worst_excess: float
    worst_recent_excess: float
    tolerance: float

    @classmethod
    def from_history(cls, costs: Sequence[float], tolerance: float) -> "_CaseModel":
        recent = costs[-LEVEL_RUNS:]
        # A step that main has taken is not this build's fault, though the median is slow to follow it.
        baseline = max(median(recent), min(costs[-STEP_RUNS:]))
        # A few runs can agree by luck, so a short history counts as noisier than it looks.
        noise = noise_of(costs) * LEVEL_RUNS / len(recent)
        return cls(
            baseline=baseline,
            noise=noise,
            baseline_runs=len(recent),
            worst_excess=max(costs) - baseline,
            worst_recent_excess=max(recent) - baseline,
            tolerance=math.log1p(tolerance),
        )

    @property
    def least_noise(self) -> float:
        return min(_LEAST_NOISE, self.tolerance / _TOLERANCE_PER_LEAST_NOISE)

    @property
    def should_detect(self) -> float:
        """The slowdown that a case must be able to detect, or else be called noisy."""
        return max(math.log1p(ORDINARY_SLOWDOWN), 2 * self.tolerance)

    def margin(self, sample_count: int, risk: float) -> float:
        """Return the excess that this many samples of unchanged code all exceed with no greater chance than `risk`."""
        margin = self._margin_in_sigmas(sample_count, risk) * max(self.noise, self.least_noise)
        if sample_count < USUAL_SAMPLES:
            # So few samples cannot outlast a slow spell, and the next spell may be worse than the last.
            margin = max(margin, 2 * self.worst_recent_excess)
        margin = min(margin, self.worst_excess + _GROSS_SLOWDOWN)
        return max(self.tolerance, margin)

    def _margin_in_sigmas(self, sample_count: int, risk: float) -> float:
        independent_samples = 1 + (sample_count - 1) * _FURTHER_SAMPLE_WEIGHT
        chance_per_sample = risk ** (1 / independent_samples)
        tail_sigmas = math.pow(chance_per_sample, -1 / _TAIL_EXPONENT) - 1
        # The baseline is a median of a few runs, so it has a standard error of its own.
        baseline_error = math.sqrt(math.pi / 2 / self.baseline_runs)
        # A build with more cases than usual meets more outliers, so its ceiling rises, but slowly.
        relative_build_size = max(1, _USUAL_RISK / risk)
        ceiling = _MOST_SIGMAS * math.pow(relative_build_size, 1 / 4)
        return min(tail_sigmas + baseline_error, ceiling)

    def shared_offset(self, excesses: Sequence[float], risk: float) -> float:
        """Return how far all of a build's samples may be off together, as they are on a slower node.

        Noise that history shows and the samples do not lies between builds, so measuring again cannot remove it.
        """
        mean = fmean(excesses)
        squared_deviations = sum((excess - mean) ** 2 for excess in excesses)
        variance_within_build = squared_deviations / max(1, len(excesses) - 1)
        variance_between_builds = max(0, self.noise**2 - _SCATTER_SLACK**2 * variance_within_build)
        sigmas = -_NORMAL.inv_cdf(risk)
        offset = min(sigmas * math.sqrt(variance_between_builds), self.worst_excess + self.noise)
        # The noise is itself an estimate, and a large build is sure to hold cases where it came out low.
        safety_factor = max(1, sigmas / _USUAL_SIGMAS) ** 2
        return safety_factor * offset

    def detectable(self, margin: float, sample_count: int) -> float:
        """Return the slowdown that lifts even the best of this many samples over the margin, half of the time."""
        chance_per_sample = math.pow(0.5, 1 / sample_count)
        return margin + self.noise * _NORMAL.inv_cdf(chance_per_sample)

    def is_noisy(self) -> bool:
        """Return whether a usual build would miss an ordinary slowdown of this case.

        That is a property of the case, so it depends neither on this build's size nor on its samples.
        """
        usual_margin = self.margin(USUAL_SAMPLES, _USUAL_RISK)
        return self.detectable(usual_margin, USUAL_SAMPLES) > self.should_detect


def noise_of(costs: Sequence[float]) -> float:
    """Estimate a run's standard deviation from the smaller three quarters of the changes from run to run.

    Steps, drift and outliers hardly move this estimate.
    """
    changes = sorted(abs(after - before) for before, after in pairwise(costs))
    small_changes = changes[: math.ceil(len(changes) * 3 / 4)]

    # Work out what the mean of those changes would be, if the costs were normal with a standard deviation of 1.
    share_kept = len(small_changes) / len(changes)
    cutoff = _NORMAL.inv_cdf((1 + share_kept) / 2)
    mean_for_unit_sigma = 2 * math.sqrt(2) * (_NORMAL.pdf(0) - _NORMAL.pdf(cutoff)) / share_kept
    return fmean(small_changes) / mean_for_unit_sigma


def _sample_limit(samples_taken: int, cases: int | None, most_samples: int | None) -> int:
    """Return the number of samples after which the gate must decide. Samples taken beyond a limit still count."""
    limit = USUAL_SAMPLES if cases is None else MOST_SAMPLES
    if most_samples is not None:
        limit = min(limit, most_samples)
    return max(samples_taken, limit)


def _decide(model: _CaseModel, excesses: Sequence[float], sample_limit: int, risk: float) -> tuple[_Status, float]:
    """Return the status of a case, and the margin that it rests on."""
    best_excess = min(excesses)
    clearing_margin = model.margin(sample_limit, risk)
    if best_excess <= clearing_margin:
        return _status_when_cleared(model, excesses), clearing_margin

    sample_count = len(excesses)
    confirming_margin = max(model.margin(sample_count, risk), model.shared_offset(excesses, risk))
    if sample_count >= sample_limit:
        if best_excess > confirming_margin:
            return "regressed", confirming_margin
        return "unconfirmed", confirming_margin

    # Each early look is another chance to err, so deciding before the limit takes twice the evidence.
    early_margin = max(2 * confirming_margin, model.worst_excess)
    if sample_count >= USUAL_SAMPLES and best_excess > early_margin:
        return "regressed", clearing_margin
    return "remeasure", clearing_margin


def _fast_mode_to_judge_by(
    model: _CaseModel, costs: Sequence[float], sample_limit: int, risk: float
) -> FastMode | None:
    """Return the history's fast mode, if the case is better judged by that than by the ordinary margin."""
    if sample_limit < _FEWEST_SAMPLES_FOR_MODES:
        return None
    fast_mode = FastMode.of(costs, model.least_noise)
    if fast_mode is None:
        return None
    # However narrow the ordinary margin is, it would take a long slow spell for a regression.
    if fast_mode.is_distinct:
        return fast_mode
    # The ordinary rule sees a slowdown only once it has lifted the best of the samples over the margin.
    ordinary_detectable = model.baseline + model.margin(sample_limit, risk) - deciles(costs)[0] + fast_mode.noise / 2
    if max(model.tolerance, fast_mode.usual_margin(sample_limit, risk)) >= ordinary_detectable:
        return None
    return fast_mode


def _decide_by_fast_mode(
    fast_mode: FastMode, model: _CaseModel, costs: Sequence[float], sample_limit: int, risk: float
) -> tuple[_Status, float]:
    """Return the status of a case that has two modes, and the margin that it rests on."""
    usual_margin = max(model.tolerance, fast_mode.usual_margin(sample_limit, risk))
    is_last_sample = len(costs) >= sample_limit
    status_when_cleared: Judgement = "noisy" if usual_margin > model.should_detect else "ok"
    # A wide margin is no reason to stop early, since the samples themselves narrow it.
    if fast_mode.clears(costs, min(usual_margin, model.should_detect)):
        return status_when_cleared, usual_margin
    if not is_last_sample:
        return "remeasure", usual_margin

    margin = max(model.tolerance, fast_mode.margin(costs, risk))
    excesses = [cost - model.baseline for cost in costs]
    offset = model.shared_offset(excesses, risk)
    could_be_offset = offset > 0 and min(excesses) <= offset
    if fast_mode.shift(costs) <= margin:
        return status_when_cleared, margin
    could_be_chance = fast_mode.could_be_slow_spell(costs) or fast_mode.lacks_only_outliers(costs)
    if could_be_offset or could_be_chance or fast_mode.is_like_latest_runs(costs, margin):
        return "unconfirmed", margin
    return "regressed", margin


def _status_when_cleared(model: _CaseModel, excesses: Sequence[float]) -> Judgement:
    smallest_gain = -max(excesses)
    # Nothing fails for an improvement, so its risk is not divided among the cases.
    if smallest_gain > 0 and smallest_gain > model.margin(len(excesses), FALSE_ALARMS):
        return "improved"
    if model.is_noisy():
        return "noisy"
    return "ok"


def share_of_time(excess: float) -> float:
    """Turn a difference of costs into the share of time that it adds: 0.1 is 10% more."""
    return math.expm1(min(excess, _LARGEST_COST))


def _check_values(history: Sequence[float], samples: Sequence[float]) -> None:
    if len(samples) == 0:
        raise ValueError("there are no samples to judge")
    _check_measurements("history", history)
    _check_measurements("samples", samples)


def _check_measurements(argument: str, values: Sequence[float]) -> None:
    for index, value in enumerate(values):
        if not 0 < value < math.inf:
            raise ValueError(f"{argument}[{index}] is {value}, but a measurement must be positive and finite")


def _check_options(better: str, cases: int | None, most_samples: int | None, tolerance: float | None) -> None:
    if better not in ("higher", "lower"):
        raise ValueError(f"better must be 'higher' or 'lower', not {better!r}")
    _check_count("cases", cases)
    _check_count("most_samples", most_samples)
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a share of 0 or more, such as 0.05, not {tolerance}")


def _check_count(argument: str, count: int | None) -> None:
    if count is not None and not 1 <= count < math.inf:
        raise ValueError(f"{argument} must be at least 1, not {count}")
