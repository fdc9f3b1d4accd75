"""Peak memory of `ci-lib run` while a stage prints a huge log. Exits with 1 on a miss.

    python benchmarks/log_memory.py [--image IMAGE] [--runtime docker|host]

Each stage has a secret and a `fail_on`, so its output is masked and searched as well as kept and shown.
"""

import os
import sys

import harness
from harness import MB, Project

# Each load has a name, a command that prints for ever, and the number of its bytes that the stage prints.
LOADS = [
    ("1 GB of lines", "yes '[ 42%] Building CXX object library/src/CMakeFiles/gemm.dir/instance.cpp.o'", 1000 * MB),
    ("100 MB of binary", "cat /dev/urandom", 100 * MB),
    ("one 100 MB line", r"tr '\0' x < /dev/zero", 100 * MB),
]


def measure(runtime: str, image: str, name: str, source: str, size: int) -> bool:
    stage = {"secrets": {"TOKEN": "token"}, "fail_on": ["Memory access fault"], "run": f"head -c {size} < <({source})"}
    with harness.scratch() as folder:
        project = Project(folder / "checkout", {"print": stage | harness.in_container(image)})
        finished = project.run(runtime, quiet=True)
        log_size = (project.latest / "logs/print.log").stat().st_size
        harness.require(log_size >= size, f"{name}: the log is cut short")
    return harness.memory(f"{name}, {runtime}, in {finished.seconds:.1f} s", finished.peak)


def main() -> int:
    parser = harness.parser(__doc__, image=True)
    parser.add_argument("--runtime", choices=["docker", "host"], help="default: both")
    options = parser.parse_args()
    os.environ["TOKEN"] = "not-a-real-token"
    runtimes = [options.runtime] if options.runtime else ["docker", "host"]
    verdicts = []
    for runtime in runtimes:
        for name, source, size in LOADS:
            verdicts.append(measure(runtime, options.image, name, source, size))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
