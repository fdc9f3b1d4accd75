"""Time and memory to record a build of 200,000 tests, and the size of the history. Exits with 1 on a miss.

python benchmarks/history_of_tests.py [--database URL]
"""

import multiprocessing
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness

import ci_lib
from ci_lib.database.model import Database
from ci_lib.lifecycle.finish import build_run_result
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.tests import Databases, record_tests, with_test_times
from ci_lib.results.run import StageResult, Status, TestCounts
from ci_lib.results.tests import TestResult, TestStatus, results_path

TESTS = 200_000
MOST_MEMORY = 200 * harness.MB
MOST_PLAN_BYTES = harness.MB
CASES_IN_A_PROGRAM = 500


@dataclass(frozen=True)
class Cost:
    """What the history cost one build. Its times are those of the processor, which other work disturbs less."""

    planning_seconds: float
    recording_seconds: float
    plan_bytes: int
    peak: int


def write_results(folder: Path, count: int, build: int) -> StageResult:
    """Write the results of a build, in which one test has been replaced by another."""
    rng = random.Random(build)
    path = folder / results_path("test")
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        for number in range(build, build + count):
            test_id = f"test_gemm_{number // CASES_IN_A_PROGRAM}:Shapes/GemmUniversal.MatchesReference/{number}"
            seconds = round(rng.lognormvariate(-3, 2), 3)
            result = TestResult(suite="all", id=test_id, status=TestStatus.PASSED, attempts=1, seconds=seconds)
            file.write(result.as_line())
    return StageResult(status=Status.PASSED, node="gpu-01", tests=TestCounts(total=count, results=results_path("test")))


def run_build(root: Path, url: str, count: int, build: int) -> Cost:
    """Plan and record one build of the main branch. It needs a process of its own, whose peak it reports."""
    plan = plan_local_run(ci_lib.load(root / "ci.yaml"), {}, (), None, ())
    run = build_run_result(plan, {"test": write_results(root.parent, count, build)})

    def locate() -> Database:
        return Database(url)

    databases = Databases(read_from=(locate,), write_to=locate)
    start = time.process_time()
    plan = with_test_times(plan, sys.exit, databases)
    planned = time.process_time()
    run = record_tests(run, plan, root.parent, sys.exit, databases)
    recorded = time.process_time()
    harness.require(run.lost_test_count == min(build, 1), f"{run.lost_test_count} tests were lost")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Cost(planned - start, recorded - planned, len(plan.model_dump_json()), peak)


def cost_of_last_build(folder: Path, url: str, count: int, builds: int) -> Cost:
    stages = {"test": {"tests": {"all": {"runner": "gtest", "path": "test_*"}}}}
    project = harness.Project(folder / f"project{count}", stages, name=f"bench-{count}-{time.time_ns()}")
    costs = []
    for build in range(builds):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            costs.append(pool.submit(run_build, project.root, url, count, build).result())
    return costs[-1]


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--database", metavar="URL", help="default: a new SQLite file")
    parser.add_argument("--builds", type=int, default=6, help="the last one counts (default: %(default)s)")
    arguments = parser.parse_args()
    with harness.scratch() as folder:
        file = folder / "history.sqlite"
        url = arguments.database or f"sqlite:///{file}"
        large = cost_of_last_build(folder, url, TESTS, arguments.builds)
        if file.exists():
            print(f"     {arguments.builds} builds take {file.stat().st_size / harness.MB:.1f} MB")
        small = cost_of_last_build(folder, url, TESTS // 10, arguments.builds)

    plan_text = f"the plan has {large.plan_bytes / harness.MB:.2f} MB, and took {large.planning_seconds:.2f} s"
    targets_met = [
        harness.growth("recording", TESTS, "tests", small.recording_seconds, large.recording_seconds),
        harness.verdict(large.peak < MOST_MEMORY, f"recording: peak {large.peak / harness.MB:.0f} MB"),
        harness.verdict(large.plan_bytes < MOST_PLAN_BYTES, plan_text),
    ]
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main())
