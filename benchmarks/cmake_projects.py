"""Generated CMake projects whose pipelines select their tests, and what a run says of its selection."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import harness

TESTS_OF_AN_OPERATOR = 10
# This many instances of a kernel make a test's file take about a second to compile.
_INSTANCES_IN_A_TEST = 15
_CMAKE_START = "cmake_minimum_required(VERSION 3.20)\nproject(bench CXX)\nenable_testing()\n"

_TENSOR_HEADER = """\
#pragma once
#include <utility>
#include <vector>

template <typename T>
using Tensor = std::vector<T>;

int sample(int index);
"""
_SAMPLE_SOURCE = """\
#include "tensor.hpp"

int sample(int index) { return index * 7 % 5; }
"""
_KERNEL_HEADER = """\
#pragma once
#include "tensor.hpp"

int reference_OPERATOR(int size, int row, int column);

template <typename T, int Tile>
[[gnu::noinline]] Tensor<T> OPERATOR(const Tensor<T>& a, const Tensor<T>& b, int size) {
    Tensor<T> c(size * size);
    for (int first = 0; first < size; first += Tile)
        for (int row = 0; row < size; ++row)
            for (int k = first; k < first + Tile && k < size; ++k)
                for (int column = 0; column < size; ++column)
                    c[row * size + column] += a[row * size + k] * b[k * size + column];
    return c;
}

template <typename T, int Tile>
bool check_OPERATOR(int size) {
    Tensor<T> input;
    for (int index = 0; index < size * size; ++index) input.push_back(sample(index));
    return OPERATOR<T, Tile>(input, input, size).back() == reference_OPERATOR(size, size - 1, size - 1);
}

template <typename T, int First, int... Step>
bool check_instances(int size, std::integer_sequence<int, Step...>) {
    return (check_OPERATOR<T, First + Step>(size) && ...);
}
"""
_REFERENCE_SOURCE = """\
#include "tensor.hpp"

int reference_OPERATOR(int size, int row, int column) {
    int sum = 0;
    for (int k = 0; k < size; ++k) sum += sample(row * size + k) * sample(k * size + column);
    return sum;
}
"""
_TEST_SOURCE = """\
#include "{operator}.hpp"

int main() {{
    return !check_instances<float, {first_tile}>(20, std::make_integer_sequence<int, {instances}>());
}}
"""

# It answers a scan with the headers of the source's folder, and makes an empty script for anything else.
_STAND_IN_COMPILER = """\
#!/bin/sh
for word; do
    case $previous in -o) output=$word ;; esac
    case $word in *.cpp) source=$word ;; esac
    previous=$word
done
if [ -z "$output" ]; then
    printf 'object: %s ' "$source"
    exec cat "${source%/*}/headers.txt"
fi
echo '#!/bin/sh' >"$output"
case $output in *.o) ;; *) chmod +x "$output" ;; esac
"""
SOURCES_IN_A_PROGRAM = 20
SHARED_HEADERS = 1_000
_OWN_HEADERS = 10
_FLAG_COUNT = 40


def kernel_library(test_count: int) -> dict[str, str]:
    """Return the files of a library of operators, each with a header of kernels, a reference library and its tests."""
    files = {"include/tensor.hpp": _TENSOR_HEADER, "src/sample.cpp": _SAMPLE_SOURCE}
    lines = ["include_directories(include)", "add_library(sample STATIC src/sample.cpp)"]
    for operator_number in range(test_count // TESTS_OF_AN_OPERATOR):
        operator = f"operator_{operator_number}"
        files[f"include/{operator}.hpp"] = _KERNEL_HEADER.replace("OPERATOR", operator)
        files[f"src/{operator}.cpp"] = _REFERENCE_SOURCE.replace("OPERATOR", operator)
        lines.append(f"add_library({operator} STATIC src/{operator}.cpp)")
        for test_number in range(TESTS_OF_AN_OPERATOR):
            test = f"test_{operator}_{test_number}"
            files[f"test/{test}.cpp"] = _TEST_SOURCE.format(
                operator=operator, first_tile=test_number + 1, instances=_INSTANCES_IN_A_TEST
            )
            lines.append(f"add_executable({test} test/{test}.cpp)")
            lines.append(f"target_link_libraries({test} {operator} sample)")
            lines.append(f"add_test(NAME {test} COMMAND {test})")
    files["CMakeLists.txt"] = _CMAKE_START + "\n".join(lines) + "\n"
    return files


def large_graph(source_count: int) -> dict[str, str]:
    """Return the files of a project with long commands and long lists of headers, and its stand-in for a compiler."""
    files = {"compiler.sh": _STAND_IN_COMPILER}
    shared_headers = [f"include/library/tensor_operation/shared_{number}.hpp" for number in range(SHARED_HEADERS)]
    lines = [f"add_compile_options(-Wsome-warning-number-{number})" for number in range(_FLAG_COUNT)]
    for program_number in range(source_count // SOURCES_IN_A_PROGRAM):
        test = f"test_{program_number}"
        sources = [f"test/{test}/instance_{number}.cpp" for number in range(SOURCES_IN_A_PROGRAM)]
        own_headers = [f"test/{test}/own_{number}.hpp" for number in range(_OWN_HEADERS)]
        files |= {name: f"// {name}\n" * 100 for name in [*sources, *own_headers]}
        files[f"test/{test}/headers.txt"] = " \\\n ".join(f"../{name}" for name in [*shared_headers, *own_headers])
        lines.append(f"add_executable({test} {' '.join(sources)})")
        lines.append(f"add_test(NAME {test} COMMAND {test})")
    files |= {name: f"// {name}\n" * 100 for name in shared_headers}
    files["CMakeLists.txt"] = _CMAKE_START + "\n".join(lines) + "\n"
    return files


@dataclass(frozen=True)
class Outcome:
    """One run that has passed."""

    seconds: float
    peak: int
    # The time from reading the graph to knowing what to build. It is 0 for a pipeline that selects nothing.
    selection_seconds: float
    scanned_count: int
    # The compilations that no compiler cache has saved, and the sum of their times.
    compiled_count: int
    compile_seconds: float


class CMakeProject:
    """A checkout whose pipeline builds CTest's tests in one stage, and runs them in another."""

    def __init__(
        self, root: Path, files: Mapping[str, str], configure: str, tests: str, image: str, **build_keys: object
    ) -> None:
        """`tests` is the key of the `ninja` step. Without an image the stages run on the host."""
        place = harness.in_container(image)
        # Only the stand-in for a compiler reads these lists.
        ignore = {"ignore": ["**/headers.txt"]} if tests == "changed" else {}
        steps = [configure, {"ninja": {"folder": "build", "tests": tests, **ignore}}]
        stages = {
            "build": {"run": steps, "packages": {"tests": {"ctest": "build"}}, **build_keys, **place},
            "test": {"tests": {"all": {"runner": "ctest", "package": "tests"}}, **place},
        }
        self._runtime = "docker" if image else "host"
        self._project = harness.Project(root, stages, files=1, name=root.name)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        self._commit()

    def change_on_branch(self, name: str, line: str) -> None:
        """Start a branch from main, and commit one more line of a file there."""
        self._project.git("checkout", "--quiet", "-B", "topic", "main")
        with (self._project.root / name).open("a") as file:
            file.write(f"{line}\n")
        self._commit()

    def run(self, test_count: int) -> Outcome:
        """Run the pipeline, which must run and pass exactly so many tests."""
        finished = self._project.run(self._runtime)
        results = self._project.results()
        counts = results["test"]["tests"]
        passed_count = counts["total"] - counts["unchanged"] - counts["skipped"] - counts["not_run"]
        harness.require(passed_count == test_count, f"{passed_count} tests passed, and not {test_count}")
        log = (self._project.latest / results["build"]["log"]).read_text()
        selection = re.search(r"selecting the tests took ([\d.]+) s", log)
        scans = re.search(r"scanned ([\d,]+) sources", log)
        compile_times = results["build"]["compile_times"]
        return Outcome(
            seconds=finished.seconds,
            peak=finished.peak,
            selection_seconds=float(selection[1]) if selection else 0,
            scanned_count=int(scans[1].replace(",", "")) if scans else 0,
            compiled_count=compile_times["count"],
            compile_seconds=compile_times["seconds"],
        )

    def _commit(self) -> None:
        self._project.git("add", "--all")
        self._project.git("commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=Change")
