"""The time and memory of selecting tests in a large graph, beside one of a tenth of its size. Exits with 1 on a miss.

    python benchmarks/selection_scale.py [--sources COUNT]

CMake, Ninja and CTest are real. A script stands in for the compiler, so that its time does not hide ci-lib's own. It
says that each source reads over 1,000 headers. The stages run on the host.
"""

import sys
from pathlib import Path

import cmake_projects
import harness
from cmake_projects import SOURCES_IN_A_PROGRAM, CMakeProject, Outcome

MOST_MEMORY = 500 * harness.MB
CONFIGURE = """
chmod +x compiler.sh
cmake -G Ninja -B build -DCMAKE_CXX_COMPILER="$PWD/compiler.sh" -DCMAKE_CXX_COMPILER_FORCED=1 \\
    -DCMAKE_CXX_COMPILER_ID_RUN=1 -DCMAKE_CXX_COMPILER_ID=Generic
"""


def run_main_and_branch(folder: Path, source_count: int) -> tuple[Outcome, Outcome]:
    """Run the main branch, which scans every source, and then a branch that changes the header of one program."""
    files = cmake_projects.large_graph(source_count)
    project = CMakeProject(folder / f"graph-{source_count}", files, CONFIGURE, "changed", image="")
    on_main = project.run(source_count // SOURCES_IN_A_PROGRAM)
    harness.require(on_main.scanned_count == source_count, f"main scanned {on_main.scanned_count} sources")
    project.change_on_branch("test/test_0/own_0.hpp", "// changed")
    on_branch = project.run(1)
    harness.require(on_branch.scanned_count == SOURCES_IN_A_PROGRAM, f"a branch scanned {on_branch.scanned_count}")
    return on_main, on_branch


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--sources", type=int, default=8_000, help="a multiple of 200 (default: %(default)s)")
    source_count = parser.parse_args().sources
    if source_count <= 0 or source_count % (10 * SOURCES_IN_A_PROGRAM):
        parser.error("--sources must be a multiple of 200")

    with harness.scratch() as folder:
        small_runs = run_main_and_branch(folder, source_count // 10)
        large_runs = run_main_and_branch(folder, source_count)

    verdicts = []
    names = ("selecting, with every source scanned", "selecting, with main's scans")
    for name, small, large in zip(names, small_runs, large_runs, strict=True):
        verdicts.append(harness.growth(name, source_count, "sources", small.selection_seconds, large.selection_seconds))
        verdicts.append(harness.memory(name, large.peak, MOST_MEMORY))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
