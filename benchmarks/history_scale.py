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
FEW, MANY = 100, 1000
LIMIT = 2


def result(chance: random.Random) -> BenchmarkResult:
    common = {"benchmark": "gemm", "metric": "tflops", "better": "higher", "status": "ok"}
    measured = (Measurement(case=f"m={case}", samples=(chance.gauss(100, 1),), **common) for case in range(CASES))
    return BenchmarkResult(cases=CASES, complete=True, measurements=tuple(measured))


def builds(numbers: range, results: list[BenchmarkResult]) -> Iterator[Recording]:
    for number in numbers:
        stage = StageMeasurements("gfx90a", {"gemm": results[number % len(results)]})
        when = datetime(2024, 1, 1, tzinfo=timezone.utc) + timedelta(hours=number)
        yield Recording("scale", str(number), when, {"perf": stage})


def fill(database: Database, count: int, results: list[BenchmarkResult]) -> None:
    with open_history(database) as history:
        start = time.monotonic()
        history.record_all(builds(range(count - 1), results))
        imported = time.monotonic()
        history.record_all(builds(range(count - 1, count), results))
        last = time.monotonic() - imported
    print(f"     {count} builds: imported in {imported - start:.1f} s, the last recorded in {last:.2f} s", flush=True)


def read_and_judge(database: Database) -> float:
    start = time.monotonic()
    with open_history(database) as history:
        series = history.baseline("scale", ["perf"]).series["perf"]
    verdicts = [judge(each.values, [100], "higher", cases=CASES) for each in series]
    harness.require(sum(verdict.baseline is not None for verdict in verdicts) == CASES, "cases lack a baseline")
    return time.monotonic() - start


def main() -> int:
    options = harness.parser(__doc__, rounds=5).parse_args()
    results = [result(random.Random(seed)) for seed in range(37)]
    with harness.scratch() as folder:
        databases = {count: Database(f"sqlite:///{folder}/{count}.sqlite") for count in (FEW, MANY)}
        for count, database in databases.items():
            fill(database, count, results)
        few, many = harness.best(options.rounds, *(partial(read_and_judge, each) for each in databases.values()))
    met = harness.ratio(f"reading and judging {CASES:,} cases, {MANY:,} builds", many, f"{FEW} builds", few, LIMIT)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
