"""Time to read the baseline and judge 1,500 cases, against 100 and 1,000 stored builds. Exits with 1 on a miss.

python benchmarks/history_scale.py
"""

import random
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import partial

import harness

from ci_lib.database.model import Database
from ci_lib.perf import judge
from ci_lib.perf.history import Recording, StageMeasurements, open_history
from ci_lib.results.benchmarks import BenchmarkResult, Measurement

CASES = 1500
# These are numbers of stored builds.
FEW = 100
MANY = 1000
# With many builds, it may take this many times as long as with few.
LIMIT = 2
# The builds take turns with this many results, since making one for each would be slow.
DISTINCT_RESULTS = 37


def random_result(rng: random.Random) -> BenchmarkResult:
    measurements = []
    for case in range(CASES):
        samples = (rng.gauss(100, 1),)
        measurements.append(
            Measurement(
                benchmark="gemm", case=f"m={case}", metric="tflops", better="higher", status="ok", samples=samples
            )
        )
    return BenchmarkResult(cases=CASES, complete=True, measurements=tuple(measurements))


def builds(numbers: range, results: list[BenchmarkResult]) -> Iterator[Recording]:
    for number in numbers:
        stage = StageMeasurements("gfx90a", {"gemm": results[number % len(results)]})
        when = datetime(2024, 1, 1, tzinfo=timezone.utc) + timedelta(hours=number)
        yield Recording("scale", str(number), when, {"perf": stage})


def fill(database: Database, count: int, results: list[BenchmarkResult]) -> None:
    """Record `count` builds: all but the last in one import, and the last as a real build would."""
    with open_history(database) as history:
        start = time.monotonic()
        history.record_all(builds(range(count - 1), results))
        import_seconds = time.monotonic() - start
        start = time.monotonic()
        history.record_all(builds(range(count - 1, count), results))
        last_seconds = time.monotonic() - start
    figures = f"imported in {import_seconds:.1f} s, the last recorded in {last_seconds:.2f} s"
    print(f"     {count} builds: {figures}", flush=True)


def read_and_judge(database: Database) -> float:
    start = time.monotonic()
    with open_history(database) as history:
        all_series = history.baseline("scale", ["perf"]).series["perf"]
    verdicts = [judge(series.values, [100], "higher", cases=CASES) for series in all_series]
    harness.require(sum(verdict.baseline is not None for verdict in verdicts) == CASES, "cases lack a baseline")
    return time.monotonic() - start


def main() -> int:
    options = harness.parser(__doc__, rounds=5).parse_args()
    results = [random_result(random.Random(seed)) for seed in range(DISTINCT_RESULTS)]
    with harness.scratch() as folder:
        timers = []
        for count in FEW, MANY:
            database = Database(f"sqlite:///{folder}/{count}.sqlite")
            fill(database, count, results)
            timers.append(partial(read_and_judge, database))
        few_seconds, many_seconds = harness.best(options.rounds, *timers)
    name = f"reading and judging {CASES:,} cases, {MANY:,} builds"
    is_met = harness.ratio(name, many_seconds, f"{FEW} builds", few_seconds, LIMIT)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
