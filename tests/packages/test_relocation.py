"""Outputs that hold the path of the workspace in which they were made, on the host."""

import pytest

from tests.support.parts import require_program
from tests.support.project import statuses

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(sample C)
add_library(answer SHARED answer.c)
add_executable(check check.c)
target_link_libraries(check answer)
target_compile_definitions(check PRIVATE DATA="${CMAKE_SOURCE_DIR}/data")
install(TARGETS check answer)
enable_testing()
add_test(NAME check COMMAND check)
"""
CHECK = """
#include <stdio.h>
int answer(void);
int main(void) { return !(answer() == 42 && fopen(DATA, "r") && fopen("checked", "w")); }
"""
CTEST = "cd build; rm -f checked; ctest --no-tests=error; test -e checked"


def test_a_cmake_build_folder_works_in_each_stage_that_receives_it(project):
    for program in "cmake", "make", "cc":
        require_program(program)
    project.write("CMakeLists.txt", CMAKE_LISTS)
    project.write("answer.c", "int answer(void) { return 42; }")
    project.write("check.c", CHECK)
    project.write("data", "")
    install = "cmake --build build | tee log; if grep Building log; then false; fi; cmake --install build --prefix s"
    stages = {
        "b": {"run": "cmake -S . -B build; cmake --build build", "outputs": "build", "cache": True},
        "a-test-with-a-long-name": {"needs": "b", "run": CTEST},
        "install": {"needs": "b", "run": install, "outputs": "build"},
        "test-again": {"needs": "install", "run": CTEST},
    }
    project.configure(stages).commit()
    assert set(statuses(project.run()).values()) == {"passed"}
    assert "replaced the absolute path of b's workspace in build/CMakeCache.txt and" in project.log("install")
    assert statuses(project.run("test-again"))["b"] == "cached"
    assert statuses(project.result())["test-again"] == "passed"


@pytest.mark.parametrize(
    ("script", "is_noted"),
    [("pwd > out/file", True), (r"printf 'PK\0%s' $PWD > out/file; touch out/CMakeCache.txt", False)],
)
def test_an_archive_and_a_file_outside_a_build_folder_keep_their_bytes(project, script, is_noted):
    stages = {
        "make": {"run": f"mkdir out; {script}; sha256sum out/file > out/sums", "outputs": "out"},
        "take": {"needs": "make", "run": "sha256sum --check out/sums"},
    }
    assert project.configure(stages).run().status == "passed"
    assert ("the absolute path of make's workspace is in out/file" in project.log("take")) == is_noted


def test_an_absolute_link_into_the_workspace_leads_into_the_next_one(project):
    make = "mkdir -p out/bin; echo found > out/real; ln -s $PWD/out/real out/bin/own; ln -s /bin/sh out/bin/sh"
    stages = {
        "make": {"run": make, "outputs": "out"},
        "take": {"needs": "make", "run": "cat out/bin/own; readlink out/bin/sh"},
    }
    assert project.configure(stages).run().status == "passed"
    assert "\nfound\n/bin/sh\n" in project.log("take")
