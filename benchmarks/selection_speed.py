"""A change of one file with `tests: changed`, beside a pipeline that runs every test. Exits with 1 on a miss.

    python benchmarks/selection_speed.py [--tests COUNT] [--image IMAGE]

Each time is that of a whole `ci-lib run`, whose workspace is always clean. The image needs CMake, Ninja, g++ and
ccache. With --image '' the stages run on the host.
"""

import os
import shutil
import sys
from pathlib import Path

import cmake_projects
import harness
from cmake_projects import TESTS_OF_AN_OPERATOR, CMakeProject, Outcome

MOST_TIMES_FULL_PIPELINE = 0.1
MOST_TIMES_COMPILING = 0.05
CONFIGURE = "cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release"


def change_kernel(project: CMakeProject, operator_number: int) -> None:
    """Edit the header of one operator. Each run takes another, so that ccache has never seen the edit."""
    project.change_on_branch(f"include/operator_{operator_number}.hpp", "int added_function();")


def empty_ccache() -> None:
    shutil.rmtree(Path(os.environ["CI_LIB_HOME"]) / "compilers")


def require_compiled(outcome: Outcome, count: int) -> None:
    harness.require(outcome.compiled_count == count, f"{outcome.compiled_count} files were compiled, and not {count}")


def print_ratio(name: str, seconds: float, beside: str, others: float) -> None:
    print(f"     {name}: {seconds:.2f} s, {seconds / others:.3f} times {beside} ({others:.2f} s; no limit)")


def main() -> int:
    parser = harness.parser(__doc__, image=True)
    parser.add_argument("--tests", type=int, default=300, help="a multiple of 10, from 30 (default: %(default)s)")
    options = parser.parse_args()
    test_count = options.tests
    if test_count < 3 * TESTS_OF_AN_OPERATOR or test_count % TESTS_OF_AN_OPERATOR:
        parser.error("--tests must be a multiple of 10, and at least 30")
    files = cmake_projects.kernel_library(test_count)
    source_count = sum(name.endswith(".cpp") for name in files)

    with harness.scratch() as folder:
        plain = CMakeProject(folder / "plain", files, CONFIGURE, "all", options.image, compiler_cache="ccache")
        selecting = CMakeProject(folder / "select", files, CONFIGURE, "changed", options.image, compiler_cache="ccache")
        full = plain.run(test_count)
        require_compiled(full, source_count)
        change_kernel(plain, 0)
        warm_full = plain.run(test_count)
        require_compiled(warm_full, TESTS_OF_AN_OPERATOR)

        on_main = selecting.run(test_count)
        harness.require(on_main.scanned_count == source_count, f"main scanned {on_main.scanned_count} sources")
        change_kernel(selecting, 1)
        warm_header = selecting.run(TESTS_OF_AN_OPERATOR)
        require_compiled(warm_header, TESTS_OF_AN_OPERATOR)

        # The two libraries that these tests link are now compiled too.
        empty_ccache()
        change_kernel(selecting, 2)
        header = selecting.run(TESTS_OF_AN_OPERATOR)
        require_compiled(header, TESTS_OF_AN_OPERATOR + 2)
        empty_ccache()
        selecting.change_on_branch("test/test_operator_0_0.cpp", "int added_function();")
        one_test = selecting.run(1)
        require_compiled(one_test, 1 + 2)

    print(f"     {source_count} files took {full.compile_seconds / source_count:.2f} s each to compile")
    changes = {"a test's source": one_test, f"a header of {TESTS_OF_AN_OPERATOR} tests": header}
    verdicts = [
        harness.ratio(name, change.seconds, "the full pipeline", full.seconds, MOST_TIMES_FULL_PIPELINE)
        for name, change in changes.items()
    ]
    print_ratio("that header, with an empty ccache", header.seconds, "a warm full pipeline", warm_full.seconds)
    print_ratio("that header, with a warm ccache", warm_header.seconds, "a warm full pipeline", warm_full.seconds)

    # Scans and compilations both run on every core, and the time of compiling is the sum over all of them.
    compiling = full.compile_seconds / len(os.sched_getaffinity(0))
    name = "selecting, with every source scanned"
    verdicts.append(harness.ratio(name, on_main.selection_seconds, "compiling", compiling, MOST_TIMES_COMPILING))
    print_ratio("selecting, with main's scans", header.selection_seconds, "compiling", compiling)
    text = f"the header's change scans {header.scanned_count} sources again (limit {TESTS_OF_AN_OPERATOR})"
    verdicts.append(harness.verdict(header.scanned_count <= TESTS_OF_AN_OPERATOR, text))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
