"""The cost of one more stage, and of one more case, beside Docker's own command. Exits with 1 on a miss.

    python benchmarks/run_overhead.py [--image IMAGE]

The cost is the time of a run with many, less that of a run with one, for each that was added.
"""

import sys
from pathlib import Path

import harness
import loads

ADDED_STAGES = 8
ADDED_CASES = 50
MOST_TIMES_DOCKER_RUN = 2
MOST_TIMES_DOCKER_EXEC = 1


def repeated(count: int, *command: str) -> harness.Timer:
    """Return a timer that runs the command `count` times."""
    return lambda: sum(harness.execute(*command).seconds for _ in range(count))


def measure_further_stage(folder: Path, image: str, rounds: int) -> bool:
    one_seconds, many_seconds, docker_seconds = harness.best(
        rounds,
        loads.empty_stages(folder, 1, image),
        loads.empty_stages(folder, 1 + ADDED_STAGES, image),
        repeated(ADDED_STAGES, "docker", "run", "--rm", "--network=none", image, "true"),
    )
    per_stage = (many_seconds - one_seconds) / ADDED_STAGES
    per_command = docker_seconds / ADDED_STAGES
    return harness.ratio("each further stage", per_stage, "docker run", per_command, MOST_TIMES_DOCKER_RUN)


def measure_further_case(folder: Path, image: str, rounds: int) -> bool:
    with harness.idle_container(image) as container:
        one_seconds, many_seconds, docker_seconds = harness.best(
            rounds,
            loads.benchmark_cases(folder, 1, image),
            loads.benchmark_cases(folder, 1 + ADDED_CASES, image),
            repeated(ADDED_CASES, "docker", "exec", container, "true"),
        )
    per_case = (many_seconds - one_seconds) / ADDED_CASES
    per_command = docker_seconds / ADDED_CASES
    return harness.ratio("each further case", per_case, "docker exec", per_command, MOST_TIMES_DOCKER_EXEC)


def main() -> int:
    options = harness.parser(__doc__, rounds=4, image=True).parse_args()
    with harness.scratch() as folder:
        verdicts = [
            measure_further_stage(folder, options.image, options.rounds),
            measure_further_case(folder, options.image, options.rounds),
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
