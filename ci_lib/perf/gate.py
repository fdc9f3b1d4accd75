"""The regression gate. docs/gate.md gives the rule, its limits and its measured accuracy.

All arithmetic is on costs: logarithms, signed so that more is worse. A difference of costs is a ratio of times.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, median

from ci_lib.results.benchmarks import Better, Judgement

FALSE_ALARMS = 0.01  # the share of good builds that may fail, divided evenly among their cases
TOLERANCE = 0.015
ORDINARY_SLOWDOWN = 0.1  # a case that cannot show this much is called noisy
USUAL_CASES = 50
USUAL_SAMPLES, MOST_SAMPLES = 8, 32
FEWEST_RUNS, STEP_RUNS, LEVEL_RUNS, NOISE_RUNS = 5, 3, 10, 30

_LEAST_NOISE = 0.01  # a calm history does not show the hiccups that every machine has
_TAIL = 2.5  # timings have a variance, but only just: the chance of x sigmas falls like x ** -2.5
_FURTHER_SAMPLE = 2 / 3  # what one is worth beside the first, as slow spells last
_SCATTER_SLACK = 3  # eight normal samples show less than a third of their true scatter about once in 400
_MOST_SIGMAS = 8  # for a usual build: outliers beyond lie far beyond, so a wider margin mostly blinds the gate
_GROSS = math.log(3)  # this far beyond the worst run, nothing is put down to noise
_NORMAL = NormalDist()
_USUAL_SIGMAS = -_NORMAL.inv_cdf(FALSE_ALARMS / USUAL_CASES)


@dataclass(frozen=True)
class Verdict:
    """`slowdown` and `detectable` are shares of time: 0.1 is 10% more time for the same work."""

    status: Judgement
    baseline: float | None = None
    slowdown: float | None = None
    detectable: float | None = None


def judge(
    history: Sequence[float],
    samples: Sequence[float],
    better: Better = "higher",
    *,
    cases: int | None = None,
    most_samples: int | None = None,
    tolerance: float | None = None,
) -> Verdict:
    """Judge one case's samples by its earlier values, oldest first. On `remeasure`, add a sample and ask again.

    `cases` counts all that the build judges; given that, a suspect may take 32 samples in place of 8.
    `most_samples` lowers either limit. `tolerance` is the smallest slowdown that counts.
    """
    _check_values(history, samples)
    _check_options(better, cases, most_samples, tolerance)
    if len(history) < FEWEST_RUNS:
        return Verdict("new")
    sign = 1 if better == "lower" else -1
    past = _Past.of([sign * math.log(value) for value in history][-NOISE_RUNS:], tolerance)
    excess = [sign * math.log(value) - past.level for value in samples]
    wanted = USUAL_SAMPLES if cases is None else MOST_SAMPLES
    budget = max(len(samples), min(wanted, most_samples or wanted))
    status, margin = _decide(past, excess, budget, FALSE_ALARMS / (cases or USUAL_CASES))
    return Verdict(status, math.exp(sign * past.level), _share(median(excess)), _share(past.detectable(margin, budget)))


@dataclass(frozen=True)
class _Past:
    """What history says of a case. `worst`, `worst_lately` and every margin are measured from `level`."""

    level: float
    noise: float
    runs: int
    worst: float
    worst_lately: float
    tolerance: float

    @classmethod
    def of(cls, costs: Sequence[float], tolerance: float | None) -> "_Past":
        recent = costs[-LEVEL_RUNS:]
        # A step that main has taken is not this build's fault, though the median is slow to follow it.
        level = max(median(recent), min(costs[-STEP_RUNS:]))
        # A few runs can agree by luck.
        noise = _noise(costs) * LEVEL_RUNS / len(recent)
        least = math.log1p(TOLERANCE if tolerance is None else tolerance)
        return cls(level, noise, len(recent), max(costs) - level, max(recent) - level, least)

    def margin(self, count: int, risk: float) -> float:
        """What `count` samples of unchanged code all exceed with no greater chance than `risk`."""
        chance_of_each = risk ** (1 / (1 + (count - 1) * _FURTHER_SAMPLE))
        error_of_median = math.sqrt(math.pi / 2 / self.runs)
        most = _MOST_SIGMAS * math.pow(max(1, FALSE_ALARMS / USUAL_CASES / risk), 1 / 4)
        sigmas = min(math.pow(chance_of_each, -1 / _TAIL) - 1 + error_of_median, most)
        margin = sigmas * max(self.noise, min(_LEAST_NOISE, self.tolerance / 1.5))
        if count < USUAL_SAMPLES:  # too few to outlast a slow spell, and the next may be worse than the last
            margin = max(margin, 2 * self.worst_lately)
        return max(self.tolerance, min(margin, self.worst + _GROSS))

    def shared_offset(self, excess: Sequence[float], risk: float) -> float:
        """How far all of a build's samples may be off together, as on a slower node.

        Noise that history shows and the samples do not lies between builds, so measuring again cannot remove it.
        """
        mean = fmean(excess)
        within = sum((each - mean) ** 2 for each in excess) / max(1, len(excess) - 1)
        between = math.sqrt(max(0, self.noise**2 - _SCATTER_SLACK**2 * within))
        sigmas = -_NORMAL.inv_cdf(risk)
        # Noise is itself an estimate, and a large build is sure to hold cases where it came out low.
        doubt = max(1, sigmas / _USUAL_SIGMAS) ** 2
        return doubt * min(sigmas * between, self.worst + self.noise)

    def detectable(self, margin: float, count: int) -> float:
        """The slowdown that lifts even the best of `count` samples over the margin, half of the time."""
        return margin + self.noise * _NORMAL.inv_cdf(math.pow(0.5, 1 / count))

    def is_noisy(self) -> bool:
        """A property of the case, so it does not depend on this build's size or samples."""
        usual = self.detectable(self.margin(USUAL_SAMPLES, FALSE_ALARMS / USUAL_CASES), USUAL_SAMPLES)
        return usual > max(math.log1p(ORDINARY_SLOWDOWN), 2 * self.tolerance)


def _noise(costs: Sequence[float]) -> float:
    """Sigma, from the smaller three quarters of the run-to-run changes: steps, drift and outliers hardly move it."""
    changes = sorted(abs(after - before) for before, after in pairwise(costs))
    kept = changes[: math.ceil(len(changes) * 3 / 4)]
    share = len(kept) / len(changes)
    edge = _NORMAL.inv_cdf((1 + share) / 2)
    mean_for_unit_sigma = 2 * math.sqrt(2) * (_NORMAL.pdf(0) - _NORMAL.pdf(edge)) / share
    return fmean(kept) / mean_for_unit_sigma


def _decide(past: _Past, excess: Sequence[float], budget: int, risk: float) -> tuple[Judgement, float]:
    """The status, and the margin that it rests on."""
    best, count = min(excess), len(excess)
    margin = past.margin(budget, risk)
    if best <= margin:
        # Nothing fails for an improvement, so its risk is not divided among the cases.
        if best < 0 and -max(excess) > past.margin(count, FALSE_ALARMS):
            return "improved", margin
        return "noisy" if past.is_noisy() else "ok", margin
    needed = max(past.margin(count, risk), past.shared_offset(excess, risk))
    if count >= budget:
        return "regressed" if best > needed else "noisy", needed
    # Each early look is another chance to err, so it takes twice the evidence.
    beyond_doubt = count >= USUAL_SAMPLES and best > max(2 * needed, past.worst)
    return "regressed" if beyond_doubt else "remeasure", margin


def _share(cost: float) -> float:
    return math.expm1(min(cost, 700))  # beyond that a float overflows


def _check_values(history: Sequence[float], samples: Sequence[float]) -> None:
    if not len(samples):
        raise ValueError("there are no samples to judge")
    for name, values in ("history", history), ("samples", samples):
        for index, value in enumerate(values):
            if not 0 < value < math.inf:
                raise ValueError(f"{name}[{index}] is {value}, but a measurement must be positive and finite")


def _check_options(better: str, cases: int | None, most_samples: int | None, tolerance: float | None) -> None:
    if better not in ("higher", "lower"):
        raise ValueError(f"better must be 'higher' or 'lower', not {better!r}")
    for name, count in ("cases", cases), ("most_samples", most_samples):
        if count is not None and not 1 <= count < math.inf:
            raise ValueError(f"{name} must be at least 1, not {count}")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a share of 0 or more, such as 0.05, not {tolerance}")
