"""How often `ci-lib bisect` names the right commit, and what that takes. Exits with 1 on a miss.

    python benchmarks/bisect_accuracy.py [FOLDER] [--searches N]

The folder holds CSV files of unchanged code, with the columns suite,case,run,value,unit,better. Without one, the noise
is synthetic. The search is the command's own; only the runs are simulated. benchmarks/README.md gives the method.
"""

import math
import random
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, quantiles

import harness
from gate_accuracy import read_series

from ci_lib.bisection import DEFAULT_MOST_ROUNDS
from ci_lib.bisection.graph import CommitGraph
from ci_lib.bisection.model import TEST_FAILED, Result, Round, Sample, order_in_round
from ci_lib.bisection.search import Search
from ci_lib.bisection.symptoms import Failure, Slowdown, Symptom

COMMITS = 64
MOST_BUILDS = math.log2(COMMITS) + 3
MOST_WRONG = 0.01
# A recorded case is steady if its 10th and 90th percentiles are within this many per cent of each other.
STEADY_PERCENT = 3
TIME = Result("case", "time")
GOOD = "-1"

# Returns a sample, given whether the commit is bad and how many runs the machine has made.
Machine = Callable[[bool, int], Sample]
# The logarithms of one case's times, in the order in which they were measured.
Noise = Sequence[float]


class SimulatedRunner:
    """Runs the commits "0" to "63", of which those from `culprit` on are bad."""

    def __init__(self, machine: Machine, culprit: int, is_all_stored: bool) -> None:
        self.runs = 0
        self.commits: set[str] = set()
        self._machine = machine
        self._culprit = culprit
        self._is_all_stored = is_all_stored

    def is_stored(self, _commit: str) -> bool:
        return self._is_all_stored

    def run_rounds(
        self, commits: Sequence[str], _cases: Collection[str] | None, wants_more: Callable[[Round], bool]
    ) -> None:
        self.commits.update(commits)
        number = 0
        while wants_more({commit: self._run(commit) for commit in order_in_round(commits, number)}):
            number += 1

    def _run(self, commit: str) -> Sample:
        self.runs += 1
        return self._machine(int(commit) >= self._culprit, self.runs)


@dataclass(frozen=True)
class Scenario:
    name: str
    symptom: Callable[..., Symptom]
    new_machine: Callable[[random.Random], Machine]
    least_right: float = 0.95
    is_all_stored: bool = False
    # Whether 19 searches in 20 must stay within MOST_BUILDS.
    limits_builds: bool = True


def failing(bad_rate: float, good_rate: float = 0, later_rate: float = 0) -> Callable[[random.Random], Machine]:
    """From some run on, the machine itself fails `later_rate` of the runs of any commit."""

    def new_machine(generator: random.Random) -> Machine:
        turning_point = generator.randrange(10, 150)

        def run(is_bad: bool, runs: int) -> Sample:
            has_failed = generator.random() < (bad_rate if is_bad else good_rate)
            is_spoilt = runs > turning_point and generator.random() < later_rate
            return {TEST_FAILED: float(has_failed or is_spoilt)}

        return run

    return new_machine


def slowed(slowdown: float, noises: Sequence[Noise], drift: float = 0) -> Callable[[random.Random], Machine]:
    """The machine replays a case's noise in its order. Every 25 runs or so, its speed moves within `drift`."""

    def new_machine(generator: random.Random) -> Machine:
        noise = generator.choice(noises)
        start = generator.randrange(len(noise))
        level = 0.0

        def run(is_bad: bool, runs: int) -> Sample:
            nonlocal level
            if generator.random() < 1 / 25:
                level = generator.uniform(0, math.log1p(drift))
            return {TIME: noise[(start + runs) % len(noise)] + level + is_bad * math.log1p(slowdown)}

        return run

    return new_machine


def recorded_noises(folder: Path) -> list[Noise]:
    noises = []
    for (*_, better), rows in read_series(folder).items():
        sign = 1 if better == "lower" else -1
        noises.append([sign * math.log(value) for _, value in sorted(rows)])
    harness.require(noises, f"{folder} has no CSV file with any rows")
    return noises


def synthetic_noises() -> list[Noise]:
    """Return steady cases with rare outliers, and cases that jump between two speeds which lie 40% apart."""
    generator = random.Random(0)

    def noise(spread: float, jump: float, share_of_jumps: float) -> Noise:
        return [generator.gauss(0, spread) + jump * (generator.random() < share_of_jumps) for _ in range(1000)]

    steady = [noise(spread, 0.1, 0.02) for spread in (0.002, 0.005, 0.01)]
    return [*steady, noise(0.05, math.log(1.4), 0.5)]


def is_steady(noise: Noise) -> bool:
    deciles = quantiles(noise, n=10)
    return deciles[-1] - deciles[0] <= math.log1p(STEADY_PERCENT / 100)


def scenarios(noises: Sequence[Noise]) -> list[Scenario]:
    steady = [noise for noise in noises if is_steady(noise)]
    unsteady = [noise for noise in noises if not is_steady(noise)]
    harness.require(steady, "no case is steady")
    print(f"{len(steady)} of {len(noises)} cases are steady")
    hard = {"least_right": 0, "limits_builds": False}
    listed = [
        Scenario("a test that always fails", Failure, failing(1)),
        Scenario("a test that fails 30%", Failure, failing(0.3)),
        Scenario("the same, with every commit stored", Failure, failing(0.3), is_all_stored=True),
        Scenario("the same, and 3% at good commits", Failure, failing(0.3, good_rate=0.03), **hard),
        Scenario("the same, on a machine that starts to fail 30%", Failure, failing(0.3, later_rate=0.3), **hard),
        Scenario("a test that fails 30% at every commit", Failure, failing(0.3, good_rate=0.3), **hard),
        Scenario("5% slower, steady noise", Slowdown, slowed(0.05, steady)),
        Scenario("the same, with every commit stored", Slowdown, slowed(0.05, steady), is_all_stored=True),
        Scenario("the same, on a machine that drifts by 10%", Slowdown, slowed(0.05, steady, drift=0.1)),
    ]
    if unsteady:
        listed.append(Scenario("20% slower, unsteady noise", Slowdown, slowed(0.2, unsteady), **hard))
    return listed


def simulate(scenario: Scenario, searches: int) -> bool:
    """Print the scenario's figures, and return whether they meet its targets."""
    graph = CommitGraph(GOOD, {str(number): [str(number - 1)] for number in range(COMMITS)})
    right = 0
    wrong = 0
    runs = []
    builds = []
    for seed in range(searches):
        generator = random.Random(f"{scenario.name} {seed}")
        culprit = generator.randrange(COMMITS)
        runner = SimulatedRunner(scenario.new_machine(generator), culprit, scenario.is_all_stored)
        verdict = Search(graph, scenario.symptom(runner, GOOD, graph.bad, DEFAULT_MOST_ROUNDS)).run()
        right += verdict.culprit == str(culprit)
        wrong += verdict.culprit not in (None, str(culprit))
        runs.append(runner.runs)
        builds.append(0 if scenario.is_all_stored else len(runner.commits))

    share_within_builds = mean(count <= MOST_BUILDS for count in builds)
    is_met = right >= scenario.least_right * searches and wrong <= MOST_WRONG * searches
    is_met &= share_within_builds >= 0.95 or not scenario.limits_builds
    return harness.verdict(
        is_met,
        f"{scenario.name}: right {right / searches:.1%}, wrong {wrong / searches:.1%}; "
        f"{mean(runs):.0f} runs (most {max(runs)}); {mean(builds):.1f} builds (most {max(builds)}, "
        f"{share_within_builds:.1%} within {MOST_BUILDS:g})",
    )


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--searches", type=int, default=500, help="for each scenario (default: %(default)s)")
    arguments = parser.parse_args()
    noises = recorded_noises(arguments.folder) if arguments.folder else synthetic_noises()
    outcomes = [simulate(scenario, arguments.searches) for scenario in scenarios(noises)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
