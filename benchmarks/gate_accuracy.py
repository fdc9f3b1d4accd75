"""False alarms, catch rates and samples of the regression gate. Exits with 1 on a miss.

    python benchmarks/gate_accuracy.py [FOLDER ...] [--unchanged FOLDER] [--by-file]

A folder holds CSV files with the columns suite,case,run,value,unit,better. With none, the noise is synthetic.
benchmarks/README.md gives the method.
"""

import csv
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, median

import harness

from ci_lib.perf.gate import MOST_SAMPLES, NOISE_RUNS, USUAL_SAMPLES, judge
from ci_lib.results.benchmarks import Better

SLOWDOWNS = (0.05, 0.1, 0.2, 0.5, 2.0)
# A point is steady if the medians of this many runs before it and after it are within STEADY_RATIO of each other.
RUNS_ON_EACH_SIDE = 10
STEADY_RATIO = 1.01
# A recorded build counts towards the rate of false alarms only if it has this many points.
FEWEST_CASES = 5
# These are the numbers of cases in the builds that are drawn at random from the points.
SMALL_BUILD = 35
CK_CASES = 1302
DRAWN_BUILDS = 1000
SLOWED_POINTS = 1000
SYNTHETIC_POINTS = 20_000
# This row shows a known limit: measuring again cannot remove such noise.
BETWEEN_BUILDS = "1% between builds (no target)"

# A noise returns the logarithm of one case's time in each of the runs.
Noise = Callable[[range], list[float]]


@dataclass(frozen=True)
class Point:
    """One case in one build. `later` starts with that build's value and stands in for measuring again."""

    history: Sequence[float]
    later: Sequence[float]
    better: Better = "lower"
    # The suite, and the number of the run.
    build: tuple[str, int] = ("", 0)
    file: str = ""


@dataclass(frozen=True)
class Score:
    # The percentage of unchanged builds in which the gate reports a regression.
    false_alarms: float
    # The number of unchanged points that it calls regressed.
    flagged: int
    # The percentage of points that it catches at each of SLOWDOWNS.
    caught: list[float]
    # The mean number of samples that it takes of an unchanged point.
    samples: float


@dataclass(frozen=True)
class Target:
    """The worst Score that passes. With the defaults, any does."""

    false_alarms: float = 100
    # These are for the first few of SLOWDOWNS.
    caught: Sequence[float] = ()
    samples: float = math.inf

    def is_met_by(self, score: Score) -> bool:
        catches_enough = all(rate >= least for rate, least in zip(score.caught, self.caught, strict=False))
        return catches_enough and score.false_alarms <= self.false_alarms and score.samples <= self.samples


NO_TARGET = Target()
FEW_FALSE_ALARMS = Target(false_alarms=2)
STEADY_POINTS_TARGET = Target(false_alarms=0.5, caught=(80, 92, 97), samples=1.2)


@dataclass(frozen=True)
class Trial:
    """The gate's verdict on one point, and the number of samples that it took to reach it."""

    is_flagged: bool
    samples: int


def read_points(folder: Path, unchanged: bool) -> Iterator[Point]:
    """Yield the points of the folder's CSV files. Unless the code was `unchanged`, only steady ones count."""
    for (file_name, suite, _, better), rows in read_series(folder).items():
        runs, values = zip(*sorted(rows), strict=True)
        for index in range(RUNS_ON_EACH_SIDE, len(values) - RUNS_ON_EACH_SIDE):
            if unchanged:
                wrapped_around = values[index:] + values[:index]
                later = wrapped_around[:MOST_SAMPLES]
            elif is_steady(values, index):
                later = values[index : index + 1 + RUNS_ON_EACH_SIDE]
            else:
                continue
            history = values[max(0, index - NOISE_RUNS) : index]
            yield Point(history, later, better, (suite, runs[index]), file_name)


def read_series(folder: Path) -> dict[tuple[str, str, str, str], list[tuple[int, float]]]:
    """Return the runs and values of each series, by its file, suite, case and direction."""
    series = defaultdict(list)
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                key = (path.stem, row["suite"], row["case"], row["better"])
                series[key].append((int(row["run"]), float(row["value"])))
    return series


def is_steady(values: Sequence[float], index: int) -> bool:
    before = median(values[index - RUNS_ON_EACH_SIDE : index])
    after = median(values[index + 1 : index + 1 + RUNS_ON_EACH_SIDE])
    return max(before, after) / min(before, after) <= STEADY_RATIO


def shuffled(point: Point, rng: random.Random) -> Point:
    """Return the point with the runs on both sides of it in a random order.

    A steady point was chosen because its later runs agree with its history, which hides false alarms.
    """
    older = point.history[:-RUNS_ON_EACH_SIDE]
    nearby = [*point.history[-RUNS_ON_EACH_SIDE:], *point.later]
    rng.shuffle(nearby)
    return replace(point, history=[*older, *nearby[:RUNS_ON_EACH_SIDE]], later=nearby[RUNS_ON_EACH_SIDE:])


def run_trial(point: Point, slowdown: float, cases: int | None, most_samples: int | None) -> Trial:
    """Give the gate the point's later values, slowed down, one at a time until it has a verdict."""
    factor = 1 + slowdown
    if point.better == "higher":
        factor = 1 / factor
    default_limit = MOST_SAMPLES if cases else USUAL_SAMPLES
    samples = []
    for index in range(most_samples or default_limit):
        samples.append(point.later[index % len(point.later)] * factor)
        status = judge(point.history, samples, point.better, cases=cases, most_samples=most_samples).status
        if status != "remeasure":
            return Trial(is_flagged=status == "regressed", samples=len(samples))
    sys.exit(f"the gate asked for more than {len(samples)} samples")


def catch_rates(points: Sequence[Point], cases: int | None, most_samples: int | None) -> list[float]:
    """Return the percentage of the points that the gate catches at each of SLOWDOWNS."""
    rates = []
    for slowdown in SLOWDOWNS:
        flags = [run_trial(point, slowdown, cases, most_samples).is_flagged for point in points]
        rates.append(100 * fmean(flags))
    return rates


def score_as_recorded(points: Sequence[Point]) -> Score:
    """Score the gate on the builds to which the points really belonged."""
    trials = [run_trial(point, 0, None, None) for point in points]
    flags_by_build = defaultdict(list)
    for point, trial in zip(points, trials, strict=True):
        flags_by_build[point.build].append(trial.is_flagged)
    alarms = [any(flags) for flags in flags_by_build.values() if len(flags) >= FEWEST_CASES]
    return Score(
        false_alarms=100 * fmean(alarms or [0]),
        flagged=sum(trial.is_flagged for trial in trials),
        caught=catch_rates(points, None, None),
        samples=fmean(trial.samples for trial in trials),
    )


def score_resampled(points: Sequence[Point], cases: int, most_samples: int | None = None) -> Score:
    """Score the gate on builds of `cases` points each, which are drawn at random."""
    rng = random.Random(0)
    trials = [run_trial(point, 0, cases, most_samples) for point in points]
    flags = [trial.is_flagged for trial in trials]
    alarms = [any(rng.choices(flags, k=cases)) for _ in range(DRAWN_BUILDS)]
    slowed_points = rng.sample(points, min(len(points), SLOWED_POINTS))
    return Score(
        false_alarms=100 * fmean(alarms),
        flagged=sum(flags),
        caught=catch_rates(slowed_points, cases, most_samples),
        samples=fmean(trial.samples for trial in trials),
    )


def show(name: str, score: Score, target: Target = NO_TARGET) -> bool:
    """Print one row, and return whether it meets the target."""
    is_met = target.is_met_by(score)
    rates = " / ".join(f"{rate:5.1f}" for rate in score.caught)
    row = f"  {name:32}{score.false_alarms:5.1f}% ({score.flagged:2} points)  {rates}  {score.samples:.2f}"
    if not is_met:
        row += "  MISS"
    print(row, flush=True)
    return is_met


def score_folder(folder: Path, unchanged: bool, by_file: bool) -> bool:
    """Print the rows for a folder of real histories, and return whether all meet their targets."""
    try:
        points = list(read_points(folder, unchanged))
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        sys.exit(f"{folder}: expected the columns suite,case,run,value,unit,better and positive values ({error!r})")
    if not points:
        sys.exit(f"{folder}: no CSV file there has a steady series of {2 * RUNS_ON_EACH_SIDE + 1} runs")
    print(f"{folder}: {len(points)} points")
    target = FEW_FALSE_ALARMS if unchanged else STEADY_POINTS_TARGET
    verdicts = [show("as recorded", score_as_recorded(points), target)]
    if by_file:
        show_each_file(points)
    if not unchanged:
        rng = random.Random(0)
        points = [shuffled(point, rng) for point in points]
    # A run that is given twice would count as evidence twice.
    runs_at_hand = min(len(point.later) for point in points)
    for cases in SMALL_BUILD, CK_CASES:
        score = score_resampled(points, cases, runs_at_hand)
        verdicts.append(show(f"{cases} cases, most_samples={runs_at_hand}", score, FEW_FALSE_ALARMS))
    if runs_at_hand < MOST_SAMPLES:
        show(f"{SMALL_BUILD} cases, runs repeated", score_resampled(points, SMALL_BUILD))
    for most_samples in 3, 1:
        for cases in SMALL_BUILD, CK_CASES:
            show(f"{cases} cases, most_samples={most_samples}", score_resampled(points, cases, most_samples))
    return all(verdicts)


def show_each_file(points: Sequence[Point]) -> None:
    for name in sorted({point.file for point in points}):
        own_points = [point for point in points if point.file == name]
        other_points = [point for point in points if point.file != name]
        show(f"only {name}", score_as_recorded(own_points))
        if other_points:
            show(f"without {name}", score_as_recorded(other_points))


class SyntheticNoise:
    """Each method is a Noise. They all draw on one seeded generator."""

    def __init__(self) -> None:
        self._rng = random.Random(0)

    def constant(self, runs: range) -> list[float]:
        return [0.0 for _ in runs]

    def normal(self, runs: range, sigma: float = 0.01) -> list[float]:
        return [self._rng.gauss(0, sigma) for _ in runs]

    def cauchy(self, runs: range) -> list[float]:
        return [math.tan(self._rng.uniform(-1.57, 1.57)) / 100 for _ in runs]

    def two_modes(self, runs: range) -> list[float]:
        return [self._in_mode(is_slow=self._rng.random() < 0.4) for _ in runs]

    def two_modes_in_spells(self, runs: range) -> list[float]:
        values = []
        is_slow = False
        for _ in runs:
            if self._rng.random() < 0.3:
                is_slow = not is_slow
            values.append(self._in_mode(is_slow))
        return values

    def timer_ticks(self, runs: range) -> list[float]:
        tick = 0.05
        return [tick * round(value / tick + 0.3) for value in self.normal(runs, sigma=0.02)]

    def step_in_history(self, runs: range) -> list[float]:
        first_run_after = self._rng.randrange(NOISE_RUNS - RUNS_ON_EACH_SIDE)
        height = self._rng.uniform(-0.3, 0.3)
        values = self.normal(runs)
        for run in range(first_run_after):
            values[run] += height
        return values

    def drift(self, runs: range) -> list[float]:
        # The runs after the history are samples of one build, so the drift stops there.
        return [0.002 * min(run, NOISE_RUNS) + self._rng.gauss(0, 0.01) for run in runs]

    def between_builds(self, runs: range) -> list[float]:
        # Each build has an offset of its own, which all samples of the last build share.
        offsets = self.normal(range(NOISE_RUNS + 1))
        return [offsets[min(run, NOISE_RUNS)] + self._rng.gauss(0, 0.001) for run in runs]

    def _in_mode(self, is_slow: bool) -> float:
        level = 0.3 if is_slow else 0.0
        return level + self._rng.gauss(0, 0.01)


def synthetic_points(noise: Noise, history_runs: int) -> list[Point]:
    points = []
    for _ in range(SYNTHETIC_POINTS):
        logarithms = noise(range(history_runs + MOST_SAMPLES))
        values = [math.exp(logarithm) for logarithm in logarithms]
        points.append(Point(values[:history_runs], values[history_runs:]))
    return points


def score_synthetic() -> bool:
    """Print a row for each kind of noise, and return whether all meet their targets."""
    print(f"No folder was given, so this is seeded synthetic noise: {SYNTHETIC_POINTS} points a row, {CK_CASES} cases")
    synthetic = SyntheticNoise()
    wide_normal = partial(synthetic.normal, sigma=0.03)
    rows = [
        ("constant", synthetic.constant, NOISE_RUNS),
        ("normal, 1%", synthetic.normal, NOISE_RUNS),
        ("normal, 3%", wide_normal, NOISE_RUNS),
        ("heavy tails (Cauchy, 1%)", synthetic.cauchy, NOISE_RUNS),
        ("two modes, 30% apart", synthetic.two_modes, NOISE_RUNS),
        ("two modes, in spells", synthetic.two_modes_in_spells, NOISE_RUNS),
        ("timer ticks of 5%", synthetic.timer_ticks, NOISE_RUNS),
        ("a step in history", synthetic.step_in_history, NOISE_RUNS),
        ("drift, 0.2% a run", synthetic.drift, NOISE_RUNS),
        (BETWEEN_BUILDS, synthetic.between_builds, NOISE_RUNS),
        ("normal, 3%, 10 runs", wide_normal, 10),
        ("normal, 3%, 5 runs", wide_normal, 5),
    ]
    verdicts = []
    for name, noise, history_runs in rows:
        score = score_resampled(synthetic_points(noise, history_runs), CK_CASES)
        target = NO_TARGET if name == BETWEEN_BUILDS else FEW_FALSE_ALARMS
        verdicts.append(show(name, score, target))
    return all(verdicts)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="histories of changing code: only steady points count")
    parser.add_argument("--unchanged", action="append", default=[], type=Path, help="histories of one version")
    parser.add_argument("--by-file", action="store_true", help="also score each file alone, and the rest without it")
    options = parser.parse_args()
    slowdowns = " / ".join(f"{slowdown:.0%}" for slowdown in SLOWDOWNS)
    print(f"Columns: builds with a false alarm, % caught at {slowdowns} more time, samples a case")
    verdicts = []
    for folder in options.folders:
        verdicts.append(score_folder(folder, unchanged=False, by_file=options.by_file))
    for folder in options.unchanged:
        verdicts.append(score_folder(folder, unchanged=True, by_file=options.by_file))
    if not options.folders and not options.unchanged:
        verdicts.append(score_synthetic())
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
