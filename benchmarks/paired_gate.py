"""False alarms, catch rates and samples of the paired gate on a farm of unlike nodes. Exits with 1 on a miss.

    python benchmarks/paired_gate.py [FOLDER] [--builds N]

The folder holds CSV files of unchanged code, with the columns suite,case,run,value,unit,better. With none, the noise
is synthetic. benchmarks/README.md gives the method.
"""

import math
import random
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from statistics import fmean, median

import harness
from gate_accuracy import CK_CASES, SyntheticNoise, read_series

from ci_lib.perf.fast_mode import deciles
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.gate import NOISE_RUNS
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.paired_gate import GateSettings, PairedGate
from ci_lib.results.benchmarks import BenchmarkResult, Series

SLOWDOWN = 0.05
SLOWED_CASES = 40
# A kernel is steady if the deciles of its whole recording lie within this share of each other.
STEADY_SPREAD = 0.05
SYNTHETIC_KERNELS = 25
SYNTHETIC_RUNS = 500

MOST_RED_PERCENT = 1
LEAST_CAUGHT_PERCENT = 95
MOST_SAMPLES = 1.5

# The time that each node takes, as a factor.
ALIKE = (1.0,)
SPREAD = (1.0, 1.015, 1.03, 1.04, 1.06, 1.07, 1.085, 1.1)
ODD = (0.9, 0.95, 1.05, 1.1)


@dataclass(frozen=True)
class Scenario:
    name: str
    # The nodes that made the history, and those that the builds then run on.
    past_nodes: Sequence[float]
    nodes: Sequence[float]
    # Its share of --builds.
    weight: float
    is_healthy: bool = True
    has_debs: bool = True
    # Whether each case feels between none and all of a node's difference.
    is_uneven: bool = False


SCENARIOS = (
    Scenario("nodes alike", ALIKE, ALIKE, weight=0.25),
    Scenario("nodes up to 10% apart", SPREAD, SPREAD, weight=1),
    Scenario("the same, felt unevenly", SPREAD, SPREAD, weight=0.25, is_uneven=True),
    Scenario("a new node, 5 or 10% off", ALIKE, ODD, weight=0.2, is_healthy=False),
    Scenario("a new node, no debs", ALIKE, ODD, weight=0.1, has_debs=False),
)


@dataclass
class Case:
    """Every run of a case, in whichever build, takes the next value of its kernel's recording."""

    times: Iterator[float]
    is_steady: bool
    sensitivity: float
    history: list[float] = field(default_factory=list)

    def run(self, node: float) -> float:
        return next(self.times) * math.pow(node, self.sensitivity)


@dataclass
class Build:
    """One build on one node, which stands in for the executor and for the base."""

    cases: dict[str, Case]
    node: float
    base_result: BenchmarkResult | None
    slowed: Collection[str] = ()
    steady_samples: int = 0
    samples: int = 0
    commit: str = "base"

    def measure(self, has_debs: bool) -> BenchmarkResult:
        series = [
            Series(benchmark="b", case=name, metric="time", gpu="", values=tuple(case.history[-NOISE_RUNS:]))
            for name, case in self.cases.items()
        ]
        collector = SampleCollector("b", StageBaseline.of(series, gpu=""))
        settings = GateSettings(len(series), most_samples=None, excuses_main=bool(self.slowed))
        PairedGate(collector, settings, self.run_change).measure(list(self.cases), self if has_debs else None)
        return collector.result()

    def run_change(self, case: str, purpose: str) -> list[Row]:
        return self.run(case, purpose, factor=1 + SLOWDOWN if case in self.slowed else 1)

    def run(self, case: str, purpose: str, factor: float = 1) -> list[Row]:
        self.samples += 1
        self.steady_samples += self.cases[case].is_steady
        return [Row(readings=(Reading("time", factor * self.cases[case].run(self.node), "", "lower"),))]

    def earlier_result(self) -> BenchmarkResult | None:
        return self.base_result


class Farm:
    """A main branch of unchanged code, in which each build is the base of the next."""

    def __init__(self, scenario: Scenario, kernels: Sequence[Sequence[float]], seed: int) -> None:
        self._scenario = scenario
        self._rng = random.Random(seed)
        self._cases = {str(number): self._new_case(kernels[number % len(kernels)]) for number in range(CK_CASES)}
        self.steady = [name for name, case in self._cases.items() if case.is_steady]
        for _ in range(NOISE_RUNS):
            node = self._rng.choice(scenario.past_nodes)
            for case in self._cases.values():
                case.history.append(case.run(node))
        self._base_result = Build(self._cases, median(scenario.past_nodes), None).measure(has_debs=False)

    def build_main(self, node: float) -> tuple[Build, BenchmarkResult]:
        build = Build(self._cases, node, self._base_result)
        result = self._base_result = build.measure(self._scenario.has_debs)
        if result.odd_node is None or result.odd_node.is_new_normal:
            for measurement in result.measurements:
                self._cases[measurement.case].history.append(measurement.samples[0])
        return build, result

    def catch_rate(self, node: float, slows_every_case: bool) -> float:
        """Build a change that slows cases down, and return the percentage of the steady ones that are caught."""
        slowed = set(self._cases if slows_every_case else self._rng.sample(self.steady, SLOWED_CASES))
        result = Build(self._cases, node, self._base_result, slowed).measure(self._scenario.has_debs)
        slowed_steady = slowed.intersection(self.steady)
        return 100 * len(regressed(result) & slowed_steady) / len(slowed_steady)

    def _new_case(self, times: Sequence[float]) -> Case:
        fastest, slowest = deciles(times)
        start = self._rng.randrange(len(times))
        sensitivity = self._rng.random() if self._scenario.is_uneven else 1
        return Case(cycle([*times[start:], *times[:start]]), slowest / fastest <= 1 + STEADY_SPREAD, sensitivity)


def regressed(result: BenchmarkResult) -> set[str]:
    return {measurement.case for measurement in result.measurements if measurement.status == "regressed"}


def score(scenario: Scenario, kernels: Sequence[Sequence[float]], builds: int, seed: int) -> bool:
    """Print a scenario's row, and return whether it meets the targets."""
    farm = Farm(scenario, kernels, seed)
    rng = random.Random(seed)
    caught = [farm.catch_rate(node, slows_every_case=False) for node in sorted(scenario.nodes)[::2]]
    # The hardest node for a slowdown of every case is the one that is about as much faster.
    cancelling_node = min(scenario.nodes, key=lambda node: abs(node * (1 + SLOWDOWN) - median(scenario.past_nodes)))
    all_caught = farm.catch_rate(min(scenario.nodes) if len(scenario.past_nodes) == 1 else cancelling_node, True)
    outcomes = [farm.build_main(rng.choice(scenario.nodes)) for _ in range(max(1, round(builds * scenario.weight)))]

    red = sum(bool(regressed(result)) for _, result in outcomes)
    odd = sum(result.odd_node is not None for _, result in outcomes)
    steady_samples = fmean(build.steady_samples for build, _ in outcomes) / len(farm.steady)
    samples = fmean(build.samples for build, _ in outcomes) / CK_CASES
    is_met = not scenario.has_debs or (
        100 * red / len(outcomes) <= MOST_RED_PERCENT
        and min(fmean(caught), all_caught) >= LEAST_CAUGHT_PERCENT
        and (steady_samples <= MOST_SAMPLES or not scenario.is_healthy)
    )
    print(
        f"  {scenario.name:26}{red:3} / {odd:3} of {len(outcomes):3}  {fmean(caught):5.1f} ({min(caught):5.1f})"
        f"  {all_caught:5.1f}  {steady_samples:.2f} / {samples:.2f}{'' if is_met else '  MISS'}",
        flush=True,
    )
    return is_met


def recorded_kernels(folder: Path) -> list[list[float]]:
    """Return the times of each kernel in a folder's recordings."""
    kernels = []
    try:
        for (*_, better), rows in read_series(folder).items():
            kernels.append([value if better == "lower" else 1 / value for _, value in sorted(rows)])
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        sys.exit(f"{folder}: expected the columns suite,case,run,value,unit,better and positive values ({error!r})")
    harness.require(kernels, f"{folder} has no CSV file with a series")
    return kernels


def synthetic_kernels() -> list[list[float]]:
    """Return as many steady kernels as ones with two modes."""
    noise = SyntheticNoise()
    runs = range(SYNTHETIC_RUNS)
    logarithms = []
    for _ in range(SYNTHETIC_KERNELS):
        logarithms += [noise.normal(runs, sigma=0.005), noise.two_modes_in_spells(runs)]
    return [[math.exp(logarithm) for logarithm in kernel] for kernel in logarithms]


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="recordings of one version")
    parser.add_argument("--builds", type=int, default=40, help="of the largest row (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kernels = recorded_kernels(options.folder) if options.folder else synthetic_kernels()
    print(f"{options.folder or 'Seeded synthetic noise'}: {len(kernels)} kernels as {CK_CASES} cases")
    print("Columns: unchanged builds that are red / on an odd node; % of 5% slowdowns caught in a few steady cases")
    print("(on the worst node), and in all at once; samples a steady case / any case, with the base's")
    verdicts = [score(scenario, kernels, options.builds, options.seed) for scenario in SCENARIOS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
