"""The memory of a run with very many tests, with its history and its report. Exits with 1 on a miss.

    python benchmarks/suite_memory.py [--ctest COUNT]

The second run plans with the times of the first, and compares its tests with those.
"""

import sys
from pathlib import Path

import harness
import suites

GTEST_PROGRAMS = 100
CASES_IN_A_PROGRAM = 2_000
MOST_MEMORY = 300 * harness.MB


def measure(name: str, project: harness.Project, count: int) -> bool:
    verdicts = []
    for run in ("without history", "with history"):
        finished = suites.run_all(project, count)
        figures = f"peak {finished.peak / harness.MB:.0f} MB (limit {MOST_MEMORY // harness.MB})"
        text = f"{count:,} {name}, {run}: {figures}, in {finished.seconds:.1f} s"
        verdicts.append(harness.verdict(finished.peak < MOST_MEMORY, text))
    return all(verdicts)


def measure_gtest(folder: Path) -> bool:
    program = suites.compile_gtest_program(folder)
    stage = suites.gtest_stage(program, folder / "cases.txt", [0] * CASES_IN_A_PROGRAM, copies=GTEST_PROGRAMS)
    project = suites.project_with(folder / "gtest", stage, {})
    return measure("GoogleTest cases", project, GTEST_PROGRAMS * CASES_IN_A_PROGRAM)


def measure_ctest(folder: Path, count: int) -> bool:
    stage = {"tests": {"all": {"runner": "ctest", "path": "t"}}}
    files = {"t/CTestTestfile.cmake": suites.ctest_file(["/bin/true"] * count)}
    return measure("tests of CTest", suites.project_with(folder / "ctest", stage, files), count)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--ctest", type=int, metavar="COUNT", help="run so many tests of CTest instead")
    options = parser.parse_args()
    with harness.scratch() as folder:
        is_met = measure_ctest(folder, options.ctest) if options.ctest else measure_gtest(folder)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
