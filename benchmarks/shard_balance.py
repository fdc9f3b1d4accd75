"""How even shards are when they are planned on old times. Exits with 1 on a miss.

    python benchmarks/shard_balance.py [FOLDER]

FOLDER holds pairs of files, NAME.csv and NAME-week-before.csv, with the columns `test` and `seconds`. Without it the
times are seeded and synthetic. No split can beat an even share of the total, nor the longest test, so the greater of
those two stands for the best possible.
"""

import csv
import random
import sys
from collections.abc import Mapping
from pathlib import Path

import harness

from ci_lib.config.graph import Shard
from ci_lib.testing.history.durations import MOST_TESTS_IN_PLAN, estimates_of
from ci_lib.testing.model import Test
from ci_lib.testing.sharding import ids_of_shard

SHARD_COUNTS = (4, 8, 16)
MOST_TIMES_BEST = 1.1
SYNTHETIC_TESTS = 1_600
_OLD_SUFFIX = "-week-before.csv"

Seconds = Mapping[str, float]


def read_seconds(path: Path) -> Seconds:
    with path.open(newline="") as file:
        return {row["test"]: float(row["seconds"]) for row in csv.DictReader(file)}


def synthetic_seconds() -> tuple[Seconds, Seconds]:
    """Return old and new times. A few tests hold most of the time, and each has changed by about 5%."""
    generator = random.Random(0)
    old = {f"test_{number}": generator.lognormvariate(0, 2) for number in range(SYNTHETIC_TESTS)}
    new = {test: seconds * generator.lognormvariate(0, 0.05) for test, seconds in old.items()}
    return old, new


def slowest_shard(old: Seconds, new: Seconds, count: int) -> float:
    times = {"all": estimates_of(old).as_times(MOST_TESTS_IN_PLAN)}
    tests = {"all": [Test(test) for test in new]}
    shares = [ids_of_shard(Shard(number=number, count=count), tests, times)["all"] for number in range(1, count + 1)]
    harness.require(sorted(test for share in shares for test in share) == sorted(new), "a test is not in one shard")
    return max(sum(new[test] for test in share) for share in shares)


def measure(name: str, old: Seconds, new: Seconds) -> bool:
    verdicts = []
    for count in SHARD_COUNTS:
        best = max(sum(new.values()) / count, *new.values())
        slowest = slowest_shard(old, new, count)
        title = f"{name}, the slowest of {count} shards"
        verdicts.append(harness.ratio(title, slowest, "the best possible", best, MOST_TIMES_BEST))
    return all(verdicts)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    if folder is None:
        return 0 if measure("synthetic", *synthetic_seconds()) else 1

    verdicts = []
    for old_file in sorted(folder.glob(f"*{_OLD_SUFFIX}")):
        name = old_file.name.removesuffix(_OLD_SUFFIX)
        verdicts.append(measure(name, read_seconds(old_file), read_seconds(folder / f"{name}.csv")))
    harness.require(verdicts, f"{folder} holds no file *{_OLD_SUFFIX}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
