"""Packages of tests from each of CMake's generators, and in workspaces whose paths need quoting."""

import pytest

from tests.support.parts import require_program
from tests.support.project import Project
from tests.support.suites import fake_gpus, verdicts

TEST_STAGE = {"tests": {"all": {"runner": "ctest", "package": "tests", "workers": 1}}}
HEADER = "cmake_minimum_required(VERSION 3.22)\nproject(sample C)\nenable_testing()\n"
BUILDS_AND_INSTALLS = """
add_library(answer SHARED answer.c)
add_executable(installed main.c)
add_executable(late EXCLUDE_FROM_ALL main.c)
target_link_libraries(installed answer)
target_link_libraries(late answer)
install(TARGETS installed)
add_test(NAME builds COMMAND ${CMAKE_COMMAND} --build . --target late)
add_test(NAME installs COMMAND ${CMAKE_COMMAND} --install . --prefix prefix)
"""
MULTI_CONFIG = "cmake -B build -G 'Ninja Multi-Config'"


def run_packed(project, cmake_lists, script, build_keys=None, test_keys=None, **package_keys):
    for program in "cmake", "make", "ninja", "cc":
        require_program(program)
    project.write("CMakeLists.txt", HEADER + cmake_lists)
    project.write("answer.c", "int answer(void) { return 42; }")
    project.write("main.c", "int answer(void);\nint main(void) { return answer() != 42; }")
    build = {"run": script, "packages": {"tests": {"ctest": "build", **package_keys}}, **(build_keys or {})}
    return project.configure({"build": build, "test": TEST_STAGE | (test_keys or {})}).run()


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_test_may_build_and_install_in_a_checkout_whose_path_has_a_space(tmp_path, generator):
    project = Project(tmp_path / "my project")
    run_packed(project, BUILDS_AND_INSTALLS, f"cmake -B build -G '{generator}' && cmake --build build")
    assert verdicts(project) == {"builds": "passed", "installs": "passed"}


def test_ninja_makes_nothing_again_in_a_workspace_of_the_same_path(project, image):
    # The image has no Ninja, but this machine's runs there.
    mount = {"source": require_program("ninja"), "target": "/usr/local/bin/ninja", "read_only": True}
    keys = {"image": image, "container": {"mounts": [mount]}}
    cmake_lists = """
        add_library(answer SHARED answer.c)
        add_test(NAME builds COMMAND ninja)
        set_tests_properties(builds PROPERTIES PASS_REGULAR_EXPRESSION "^ninja: no work to do")
    """
    run_packed(project, cmake_lists, "cmake -B build -G Ninja && ninja -C build", keys, keys)
    assert verdicts(project) == {"builds": "passed"}


def test_a_path_that_needed_no_quotes_in_a_container_needs_none_on_the_host(tmp_path, image):
    project = Project(tmp_path / "my project")
    cmake_lists = 'add_test(NAME reads COMMAND sh -c "cat ${CMAKE_SOURCE_DIR}/main.c")'
    run_packed(project, cmake_lists, "cmake -B build", {"image": image})
    assert verdicts(project) == {"reads": "passed"}


def test_the_tests_are_those_of_the_packages_configuration(project, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 1)
    project.write("debug.c", "int main(void) {\n#ifdef NDEBUG\nreturn 1;\n#endif\n}")
    cmake_lists = """
        add_executable(debug debug.c)
        add_test(named_without_folder debug)
        add_test(NAME knows_configuration COMMAND sh -c "test $CMAKE_CONFIG_TYPE = Debug")
    """
    script = f"{MULTI_CONFIG}; cmake --build build --config Release; cmake --build build --config Debug"
    run_packed(project, cmake_lists, script, test_keys={"gpu": "amd"}, config="Debug")
    assert verdicts(project) == {"named_without_folder": "passed", "knows_configuration": "passed"}


def test_a_generator_of_several_configurations_needs_the_key_config(project):
    run = run_packed(project, "add_test(NAME passes COMMAND true)", MULTI_CONFIG)
    assert run.stages["build"].status == "failed"
    assert "Set the package's key 'config'" in project.log("build")


def test_a_library_outside_the_build_folder_goes_along_with_a_program_that_is_named_relatively(project):
    cmake_lists = """
        add_library(answer SHARED answer.c)
        set_target_properties(answer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/lib)
        add_executable(check main.c)
        target_link_libraries(check answer)
        add_test(loads check)
    """
    run_packed(project, cmake_lists, "cmake -B build && cmake --build build")
    assert verdicts(project) == {"loads": "passed"}
