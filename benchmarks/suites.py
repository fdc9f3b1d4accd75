"""Suites of tests to run in the benchmarks, for each runner."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import harness

# Each line of the file that CASES names is one case: its name, and the milliseconds for which it holds its card.
_GTEST_SOURCE = r"""
#include <fstream>
#include <string>
#include <sys/stat.h>
#include <unistd.h>
#include <gtest/gtest.h>

struct Case : testing::Test {
    int milliseconds;
    explicit Case(int milliseconds) : milliseconds(milliseconds) {}
    void TestBody() override {
        if (!milliseconds) return;
        std::string card = std::string(getenv("CARDS")) + "/" + getenv("ROCR_VISIBLE_DEVICES");
        ASSERT_EQ(mkdir(card.c_str(), 0700), 0) << "another test has this card";
        usleep(1000 * milliseconds);
        rmdir(card.c_str());
    }
};

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    std::ifstream cases(getenv("CASES"));
    std::string name;
    int milliseconds;
    while (cases >> name >> milliseconds) {
        auto make = [=]() -> Case* { return new Case(milliseconds); };
        testing::RegisterTest("Kernels", name.c_str(), nullptr, nullptr, "cases.cpp", 1, make);
    }
    return RUN_ALL_TESTS();
}
"""


def compile_gtest_program(folder: Path) -> Path:
    """Return a GoogleTest program that reads its cases from the file which the variable CASES names."""
    source = folder / "cases.cpp"
    source.write_text(_GTEST_SOURCE)
    harness.execute("g++", source, "-o", folder / "cases", "-lgtest", "-pthread")
    return folder / "cases"


def gtest_stage(program: Path, cases_file: Path, milliseconds: Sequence[int], copies: int = 1) -> dict[str, object]:
    """Return a stage that runs so many copies of the program, each with a case for each of these durations."""
    cases_file.write_text("".join(f"{case_name(number)} {each}\n" for number, each in enumerate(milliseconds)))
    return {
        "env": {"CASES": str(cases_file)},
        "run": f"mkdir t; for copy in $(seq {copies}); do ln -s {program} t/test_gemm_$copy; done",
        "tests": {"all": {"runner": "gtest", "path": "t/*"}},
    }


def case_name(number: int) -> str:
    return f"MultipliesHalfPrecisionRowByColumn_{number}"


def ctest_file(commands: Sequence[str]) -> str:
    return "".join(f"add_test({case_name(number)} {command})\n" for number, command in enumerate(commands))


def project_with(root: Path, stage: Mapping[str, object], files: Mapping[str, str]) -> harness.Project:
    """Return a project with the one stage `test`, and with these files, which are all executable."""
    project = harness.Project(root, {"test": stage}, files=1)
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    project.git("add", "--all")
    project.git("commit", "--quiet", "--no-gpg-sign", "--no-verify", "--allow-empty", "--message=Add the tests")
    return project


def run_all(project: harness.Project, count: int, runtime: str = "host") -> harness.Finished:
    """Run the project, and make sure that so many tests have run and passed."""
    finished = project.run(runtime)
    counts = project.results()["test"]["tests"]
    harness.require((counts["total"], counts["skipped"]) == (count, 0), f"expected {count} passes, but got {counts}")
    return finished


def put_on_path(folder: Path) -> None:
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def use_own_pytest() -> None:
    """Let stages find the pytest of this Python, without its plugins."""
    put_on_path(Path(sys.executable).parent)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
