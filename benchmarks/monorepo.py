"""How soon a stage starts in a large monorepo, beside a repository of its own. Exits with 1 on a miss.

    python benchmarks/monorepo.py [--files COUNT]

The time runs from the start of `ci-lib run` to the first command of the stage. The stage runs on the host, where no
container's start hides the difference.
"""

import re
import sys
import time
from pathlib import Path

import harness

PROJECT_FILES = 2_000
MOST_TIMES_OWN_REPOSITORY = 1.5
# The first two parts of a generated checkout have a thousand files each.
ROOT = "src/part0"
OTHER_HALF = "src/part1"
STAGE = {"run": "date +started=%s.%N"}


def time_to_start(project: harness.Project) -> harness.Timer:
    def timer() -> float:
        asked_at = time.time()
        finished = project.ci_lib("run", "--runtime", "host")
        return float(re.findall(r"started=([0-9.]+)", finished.output)[-1]) - asked_at

    return timer


def measure(folder: Path, file_count: int, rounds: int) -> bool:
    alone = harness.Project(folder / "alone", {"build": STAGE}, PROJECT_FILES)
    monorepo = harness.Project(folder / "monorepo", {"build": STAGE}, file_count, root=ROOT, sparse=[OTHER_HALF])
    own_seconds, monorepo_seconds = harness.best(rounds, time_to_start(alone), time_to_start(monorepo))
    name = f"starting a stage of {PROJECT_FILES:,} files among {file_count:,}"
    return harness.ratio(name, monorepo_seconds, "in a repository of its own", own_seconds, MOST_TIMES_OWN_REPOSITORY)


def main() -> int:
    parser = harness.parser(__doc__, rounds=5)
    parser.add_argument("--files", type=int, default=100_000, help="the monorepo's size (default: %(default)s)")
    options = parser.parse_args()
    with harness.scratch() as folder:
        is_met = measure(folder, options.files, options.rounds)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
