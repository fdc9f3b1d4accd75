"""False alarms, catch rates and samples of the regression gate. Exits with 1 on a miss.

    python benchmarks/gate_accuracy.py [FOLDER ...] [--unchanged FOLDER] [--by-file]

A folder holds CSV files with the columns suite,case,run,value,unit,better. With none, the noise is synthetic.
docs/gate.md gives the method.
"""

import csv
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median

import harness

from ci_lib.perf.gate import MOST_SAMPLES, NOISE_RUNS, USUAL_SAMPLES, judge
from ci_lib.results.benchmarks import Better

SLOWDOWNS = (0.05, 0.1, 0.2, 0.5, 2.0)
SIDE, STEADY, FEWEST_CASES = 10, 1.01, 5
CK_CASES, SMALL_BUILD = 1302, 35
BUILDS, SLOWED_POINTS, SYNTHETIC_POINTS = 1000, 1000, 20_000
BETWEEN_BUILDS = "1% between builds (no target)"  # a known limit: measuring again cannot remove this noise
CAPS = [(cases, most) for most in (None, 3, 1) for cases in (SMALL_BUILD, CK_CASES)]


@dataclass(frozen=True)
class Point:
    """One case in one build. `later` starts with that build's value and stands in for measuring again."""

    history: Sequence[float]
    later: Sequence[float]
    better: Better = "lower"
    build: tuple[str, int] = ("", 0)
    file: str = ""


@dataclass(frozen=True)
class Score:
    false_alarms: float
    flagged: int
    caught: list[float]
    samples: float


def read_points(folder: Path, unchanged: bool) -> Iterator[Point]:
    series = defaultdict(list)
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                key = path.stem, row["suite"], row["case"], row["better"]
                series[key].append((int(row["run"]), float(row["value"])))
    for (name, suite, _, better), rows in series.items():
        runs, values = zip(*sorted(rows), strict=True)
        for i in range(SIDE, len(values) - SIDE):
            levels = median(values[i - SIDE : i]), median(values[i + 1 : i + 1 + SIDE])
            if unchanged or max(levels) / min(levels) <= STEADY:
                later = (values[i:] + values[:i])[:MOST_SAMPLES] if unchanged else values[i : i + 1 + SIDE]
                yield Point(values[max(0, i - NOISE_RUNS) : i], later, better, (suite, runs[i]), name)


def shuffled(point: Point, rng: random.Random) -> Point:
    """A steady point was chosen because its later runs agree with its history, which hides false alarms."""
    steady = [*point.history[-SIDE:], *point.later]
    rng.shuffle(steady)
    return replace(point, history=[*point.history[:-SIDE], *steady[:SIDE]], later=steady[SIDE:])


def trial(point: Point, slowdown: float, cases: int | None, most: int | None) -> tuple[bool, int]:
    """Whether the gate reports a regression, and after how many samples."""
    factor = 1 + slowdown if point.better == "lower" else 1 / (1 + slowdown)
    samples = []
    for index in range(most or (MOST_SAMPLES if cases else USUAL_SAMPLES)):
        samples.append(point.later[index % len(point.later)] * factor)
        status = judge(point.history, samples, point.better, cases=cases, most_samples=most).status
        if status != "remeasure":
            return status == "regressed", len(samples)
    sys.exit(f"the gate asked for more than {len(samples)} samples")


def catch_rates(points: Sequence[Point], cases: int | None, most: int | None) -> list[float]:
    return [100 * fmean(trial(point, slowdown, cases, most)[0] for point in points) for slowdown in SLOWDOWNS]


def as_recorded(points: Sequence[Point]) -> Score:
    flags, counts = zip(*(trial(point, 0, None, None) for point in points), strict=True)
    builds = defaultdict(list)
    for point, flag in zip(points, flags, strict=True):
        builds[point.build].append(flag)
    alarms = [any(build) for build in builds.values() if len(build) >= FEWEST_CASES]
    return Score(100 * fmean(alarms or [0]), sum(flags), catch_rates(points, None, None), fmean(counts))


def resampled(points: Sequence[Point], cases: int, most: int | None = None) -> Score:
    rng = random.Random(0)
    flags, counts = zip(*(trial(point, 0, cases, most) for point in points), strict=True)
    alarms = fmean(any(rng.choices(flags, k=cases)) for _ in range(BUILDS))
    slowed = rng.sample(points, min(len(points), SLOWED_POINTS))
    return Score(100 * alarms, sum(flags), catch_rates(slowed, cases, most), fmean(counts))


def show(name: str, score: Score, alarms: float = 100, caught: Sequence[float] = (), samples: float = math.inf) -> bool:
    """Print one row, and say whether it meets the targets given."""
    enough = all(got >= wanted for got, wanted in zip(score.caught, caught, strict=False))
    met = enough and score.false_alarms <= alarms and score.samples <= samples
    rates = " / ".join(f"{rate:5.1f}" for rate in score.caught)
    figures = f"{score.false_alarms:5.1f}% ({score.flagged:2} points)  {rates}  {score.samples:.2f}"
    print(f"  {name:32}{figures}{'' if met else '  MISS'}", flush=True)
    return met


def score_folder(folder: Path, unchanged: bool, by_file: bool) -> bool:
    try:
        points = list(read_points(folder, unchanged))
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        sys.exit(f"{folder}: expected the columns suite,case,run,value,unit,better and positive values ({error!r})")
    if not points:
        sys.exit(f"{folder}: no CSV file there has a steady series of {2 * SIDE + 1} runs")
    print(f"{folder}: {len(points)} points")
    met = [show("as recorded", as_recorded(points), *((2,) if unchanged else (0.5, (80, 92, 97), 1.2)))]
    for name in sorted({point.file for point in points}) if by_file else ():
        show(f"only {name}", as_recorded([point for point in points if point.file == name]))
        if others := [point for point in points if point.file != name]:
            show(f"without {name}", as_recorded(others))
    rng = random.Random(0)
    pool = points if unchanged else [shuffled(point, rng) for point in points]
    for cases, most in CAPS:
        name = f"{cases} cases" + (f", most_samples={most}" if most else "")
        met.append(show(name, resampled(pool, cases, most), 100 if most else 2))
    return all(met)


def synthetic_noises(rng: random.Random) -> dict[str, Callable[[range], list[float]]]:
    """Each gives the logarithms of one case's times."""

    def normal(runs: range, sigma: float = 0.01) -> list[float]:
        return [rng.gauss(0, sigma) for _ in runs]

    def spells(runs: range) -> list[float]:
        flips = accumulate(rng.random() < 0.3 for _ in runs)
        return [0.3 * (flip % 2) + rng.gauss(0, 0.01) for flip in flips]

    def step(runs: range) -> list[float]:
        at, size = rng.randrange(NOISE_RUNS - SIDE), rng.uniform(-0.3, 0.3)
        return [size * (run < at) + rng.gauss(0, 0.01) for run in runs]

    def nodes(runs: range) -> list[float]:
        offsets = normal(range(NOISE_RUNS + 1))
        return [offsets[min(run, NOISE_RUNS)] + rng.gauss(0, 0.001) for run in runs]

    return {
        "constant": lambda runs: [0.0 for _ in runs],
        "normal, 1%": normal,
        "normal, 3%": lambda runs: normal(runs, 0.03),
        "heavy tails (Cauchy, 1%)": lambda runs: [math.tan(rng.uniform(-1.57, 1.57)) / 100 for _ in runs],
        "two modes, 30% apart": lambda runs: [0.3 * (rng.random() < 0.4) + rng.gauss(0, 0.01) for _ in runs],
        "two modes, in spells": spells,
        "timer ticks of 5%": lambda runs: [0.05 * round(each / 0.05 + 0.3) for each in normal(runs, 0.02)],
        "a step in history": step,
        "drift, 0.2% a run": lambda runs: [0.002 * min(run, NOISE_RUNS) + rng.gauss(0, 0.01) for run in runs],
        BETWEEN_BUILDS: nodes,
    }


def score_synthetic() -> bool:
    print(f"No folder was given, so this is seeded synthetic noise: {SYNTHETIC_POINTS} points a row, {CK_CASES} cases")
    noises = synthetic_noises(random.Random(0))
    kinds = [(name, noise, NOISE_RUNS) for name, noise in noises.items()]
    kinds += [(f"normal, 3%, {runs} runs", noises["normal, 3%"], runs) for runs in (10, 5)]
    met = []
    for name, noise, runs in kinds:
        series = ([math.exp(each) for each in noise(range(runs + MOST_SAMPLES))] for _ in range(SYNTHETIC_POINTS))
        points = [Point(values[:runs], values[runs:]) for values in series]
        met.append(show(name, resampled(points, CK_CASES), 100 if name == BETWEEN_BUILDS else 2))
    return all(met)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="histories of changing code: only steady points count")
    parser.add_argument("--unchanged", action="append", default=[], type=Path, help="histories of one version")
    parser.add_argument("--by-file", action="store_true", help="also score each file alone, and the rest without it")
    args = parser.parse_args()
    slowdowns = " / ".join(f"{slowdown:.0%}" for slowdown in SLOWDOWNS)
    print(f"Columns: builds with a false alarm, % caught at {slowdowns} more time, samples a case")
    folders = [(folder, False) for folder in args.folders] + [(folder, True) for folder in args.unchanged]
    met = [score_folder(folder, unchanged, args.by_file) for folder, unchanged in folders] or [score_synthetic()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
