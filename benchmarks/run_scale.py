"""The time of `ci-lib run` with ten times the stages, cases or files. Exits with 1 on a miss.

    python benchmarks/run_scale.py [--stages N] [--cases N] [--files N]

Stages run on the host, where no container's cost hides ci-lib's own.
"""

import sys
from pathlib import Path

import harness
import loads
from harness import Project


def many_files(folder: Path, count: int) -> harness.Timer:
    """Return a timer for a run whose one stage counts the `count` files of its checkout."""
    stage = {"run": f"test $(find . -name .git -prune -o -type f -print | wc -l) = {count}"}
    project = Project(folder / f"files{count}", {"count": stage}, count)
    return lambda: project.run().seconds


# Each unit has a function that returns a timer for a given size, and the default of the larger size.
LOADS = {
    "stages": (loads.empty_stages, 300),
    "cases": (loads.benchmark_cases, 1000),
    "files": (many_files, 20_000),
}


def main() -> int:
    parser = harness.parser(__doc__, rounds=2)
    for unit, (_, size) in LOADS.items():
        parser.add_argument(f"--{unit}", type=int, default=size, help="the larger size (default: %(default)s), or 0")
    options = parser.parse_args()
    verdicts = []
    for unit, (make_timer, _) in LOADS.items():
        size = getattr(options, unit)
        if size == 0:
            continue
        with harness.scratch() as folder:
            usual, tenfold = harness.best(options.rounds, make_timer(folder, size // 10), make_timer(folder, size))
        verdicts.append(harness.growth("run", size, unit, usual, tenfold))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
