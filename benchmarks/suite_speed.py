"""Many short tests, beside `ctest -j` and beside a process for each GoogleTest case. Exits with 1 on a miss.

    python benchmarks/suite_speed.py [--image IMAGE]

Each time is that of a whole command. So ci-lib's includes its start, its copy of the checkout, the history and the
report. The image needs CTest.
"""

import os
import shutil
import sys
from pathlib import Path

import harness
import suites

TEST_COUNT = 2_000
SHORT_TEST_SECONDS = 0.02
MOST_TIMES_CTEST = 1.1
# Both sides run this many tests at a time, whatever the machine has, so that the figures can be compared.
WORKERS = 2
GTEST_PROGRAMS = 200
CASES_IN_A_PROGRAM = 100


def ctest_project(root: Path, command: str, image: str = "") -> harness.Project:
    suite = {"runner": "ctest", "path": "t", "workers": WORKERS}
    stage = {"tests": {"all": suite}, **harness.in_container(image)}
    return suites.project_with(root, stage, {"t/CTestTestfile.cmake": suites.ctest_file([command] * TEST_COUNT)})


def compare_with_ctest(folder: Path, command: str, image: str, rounds: int) -> list[float]:
    """Return the seconds of ci-lib and of CTest for tests that all have this command."""
    folder.mkdir()
    project = ctest_project(folder / "project", command, image)
    plain_folder = shutil.copytree(project.root / "t", folder / "plain")
    ctest = ["ctest", "--parallel", str(WORKERS), "--no-tests=error"]
    if image:
        mount = [f"--volume={plain_folder}:/t", "--workdir=/t", f"--user={os.getuid()}"]
        ctest = ["docker", "run", "--rm", "--network=none", *mount, image, *ctest]
    return harness.best(
        rounds,
        lambda: suites.run_all(project, TEST_COUNT, "docker" if image else "host").seconds,
        lambda: harness.execute(*ctest, cwd=plain_folder).seconds,
    )


def measure_ctest(folder: Path, image: str, rounds: int) -> bool:
    place = "in a container" if image else "on the host"
    ours, theirs = compare_with_ctest(folder / f"empty {place}", "/bin/true", image, rounds)
    figures = f"{ours:.2f} s, {ours / theirs:.2f} times ctest -j ({theirs:.2f} s; no limit)"
    print(f"     {TEST_COUNT:,} tests that do nothing, {place}: {figures}")

    ours, theirs = compare_with_ctest(folder / f"short {place}", f"/bin/sleep {SHORT_TEST_SECONDS}", image, rounds)
    name = f"{TEST_COUNT:,} tests of {SHORT_TEST_SECONDS * 1000:.0f} ms, {place}"
    return harness.ratio(name, ours, "ctest -j", theirs, MOST_TIMES_CTEST)


def measure_gtest(folder: Path, rounds: int) -> bool:
    program = suites.compile_gtest_program(folder)
    cases_file = folder / "cases.txt"
    stage = suites.gtest_stage(program, cases_file, [0] * CASES_IN_A_PROGRAM, copies=GTEST_PROGRAMS)
    project = suites.project_with(folder / "gtest", stage, {})
    count = GTEST_PROGRAMS * CASES_IN_A_PROGRAM

    filters = [f"--gtest_filter=Kernels.{suites.case_name(number)}\n" for number in range(CASES_IN_A_PROGRAM)]
    filters_file = folder / "filters.txt"
    filters_file.write_text("".join(filters) * GTEST_PROGRAMS)
    cores = len(os.sched_getaffinity(0))
    xargs = ["env", f"CASES={cases_file}", "xargs", f"--arg-file={filters_file}", "-n1", f"-P{cores}", program]

    def run_a_process_for_each() -> float:
        finished = harness.execute(*xargs)
        harness.require("[  PASSED  ] 1 test." in finished.output, "the filters chose no case")
        return finished.seconds

    ours, theirs = harness.best(rounds, lambda: suites.run_all(project, count).seconds, run_a_process_for_each)
    return harness.ratio(f"{count:,} GoogleTest cases", ours, "a process for each", theirs, 1)


def main() -> int:
    options = harness.parser(__doc__, rounds=1, image=True).parse_args()
    with harness.scratch() as folder:
        verdicts = [measure_gtest(folder, options.rounds), measure_ctest(folder, "", options.rounds)]
        if options.image:
            verdicts.append(measure_ctest(folder, options.image, options.rounds))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
