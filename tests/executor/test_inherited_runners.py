"""Inherited failures with the real GoogleTest, CTest and pytest, whose outputs differ from run to run."""

from pathlib import Path

from tests.support import blame
from tests.support.parts import missing, require_program
from tests.support.project import Project
from tests.support.suites import verdicts

CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(kernels CXX)
enable_testing()
add_executable(sums sums.cpp)
target_link_libraries(sums gtest_main gtest pthread)
add_test(NAME old COMMAND sums --gtest_filter=Old.*)
add_test(NAME both COMMAND sums)
"""
OLD_CASES = """
#include <gtest/gtest.h>
TEST(Old, Wrong) { int value = 5; EXPECT_EQ(&value, nullptr); EXPECT_EQ(value, 4); }
TEST(Other, Sum) { EXPECT_EQ(2 + 2, SUM); }
"""


def test_a_program_that_fails_in_one_more_case_is_a_new_failure(tmp_path):
    # Programs print their sources' paths, and ci-lib rewrites a long path in another way than a short one.
    project = Project(tmp_path / ("long" * 50))
    require_program("cmake")
    if not Path("/usr/include/gtest").exists():
        missing("GoogleTest's headers are not installed")
    suites = {"whole": {"runner": "ctest", "package": "tests"}, "cases": {"runner": "gtest", "path": "build/sums"}}
    build = {"run": "cmake -B build && cmake --build build", "packages": {"tests": {"ctest": "build"}}}
    project.configure({"build": build, "test": {"tests": suites}})
    project.write("CMakeLists.txt", CMAKE)
    project.write("sums.cpp", "#define SUM 4" + OLD_CASES)
    blame.record_main(project)
    project.write("sums.cpp", "// The lines move.\n#define SUM 5" + OLD_CASES + "TEST(Old, Added) {}\n")

    project.run()

    assert verdicts(project) == {
        "old": "inherited: failure",
        "both": "failed: failure",
        "sums:Old.Wrong": "inherited: failure",
        "sums:Old.Added": "passed",
        "sums:Other.Sum": "failed: failure",
    }


CRASHES = """
#include <cassert>
#include <cstdlib>
#include <cstring>
int main(int, char** arguments) {
  int* values = new int[4];
  if (!strcmp(arguments[1], "overflow")) return values[4];
  if (!strcmp(arguments[1], "worse")) return values[INDEX];
  bool pass = INDEX == 4;
  if (!strcmp(arguments[1], "earlier")) assert(pass);
  pass = false;
  assert(pass);
}
"""
CRASHES_CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(crashes CXX)
enable_testing()
set(CMAKE_CXX_FLAGS "-g -fsanitize=address -DINDEX={index}")
add_executable(crashes crashes.cpp {more_sources})
foreach(name overflow worse assertion earlier)
  add_test(NAME ${{name}} COMMAND crashes ${{name}})
endforeach()
"""


def test_crashes_are_compared_by_their_kind_and_place(project):
    require_program("cmake")
    build = {"run": "cmake -B build && cmake --build build", "packages": {"tests": {"ctest": "build"}}}
    project.configure({"build": build, "test": {"tests": {"all": {"runner": "ctest", "package": "tests"}}}})
    project.write("CMakeLists.txt", CRASHES_CMAKE.format(index=4, more_sources=""))
    project.write("crashes.cpp", CRASHES)
    blame.record_main(project)
    project.write("CMakeLists.txt", CRASHES_CMAKE.format(index=5, more_sources="more.cpp"))
    project.write("more.cpp", "char* allocated_first = new char[9];")

    project.run()

    assert verdicts(project) == {
        "overflow": "inherited: failure",
        "worse": "failed: failure",
        "assertion": "inherited: crash",
        "earlier": "failed: crash",
    }


PYTEST_FILE = """
import os, pathlib, random, signal

VALUE = int(pathlib.Path(os.environ["CI_PREFIX"], "opt/lib/value").read_text())

def test_same(tmp_path):
    assert object() == tmp_path

def test_chance():
    assert random.random() > 1

def test_passing():
    pass

def test_crash():
    os.kill(os.getpid(), signal.SIGSEGV)

def test_worse():
    assert VALUE == 4
"""


def test_pytests_tracebacks_are_compared_by_what_they_say(project):
    blame.configure(project, suite={"runner": "pytest", "path": "test_it.py"})
    project.write("test_it.py", PYTEST_FILE)
    blame.write_library(project, value="5")
    blame.record_main(project)
    project.write("test_it.py", "# The lines move." + PYTEST_FILE)
    blame.write_library(project, value="6")

    project.run()

    assert verdicts(project) == {
        "test_it.py::test_same": "inherited: failure",
        "test_it.py::test_chance": "inherited: failure",
        "test_it.py::test_passing": "passed",
        "test_it.py::test_crash": "inherited: crash",
        "test_it.py::test_worse": "failed: failure",
    }
