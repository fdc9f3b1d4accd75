"""A test that an edit breaks is never excused, however well its dependency is hidden."""

from tests.impact.breakages import BREAKAGES, BREAKAGES_OF_ALL, HELPER
from tests.support.selection import (
    CMAKE_START,
    CONFIGURE,
    append,
    record_main,
    require_build_tools,
    selected_tests,
    selecting_stages,
)
from tests.support.suites import verdicts


def write_cases(project, breakages, *, is_broken):
    for name, breakage in breakages.items():
        for file_name, text in breakage.files(name, is_broken=is_broken).items():
            project.write(file_name, text)


def start_project(project, breakages):
    require_build_tools()
    write_cases(project, breakages, is_broken=False)
    project.write("bystander.c", HELPER)
    bystander = "add_executable(bystander bystander.c)\nadd_test(NAME bystander COMMAND bystander)\n"
    project.write(
        "CMakeLists.txt", CMAKE_START + bystander + "".join(f"add_subdirectory({name})\n" for name in breakages)
    )
    record_main(project.configure(selecting_stages()))
    assert [name for name, status in verdicts(project, "test").items() if status != "passed"] == []


def test_each_broken_test_runs_and_no_other(project):
    start_project(project, BREAKAGES)

    write_cases(project, BREAKAGES, is_broken=True)
    project.run()

    statuses = verdicts(project, "test")
    assert [name for name in BREAKAGES if not statuses[name].startswith("failed")] == []
    assert statuses["bystander"] == "unchanged"


def test_a_file_that_nothing_ties_to_a_test_counts_for_all(project):
    start_project(project, BREAKAGES_OF_ALL)

    for name, breakage in BREAKAGES_OF_ALL.items():
        write_cases(project, {name: breakage}, is_broken=True)
        project.run()
        assert verdicts(project, "test")[name].startswith("failed"), name
        project.git("checkout", "--", ".")


def test_no_test_vanishes_or_is_mistaken_for_another_before_it_is_built(project):
    require_build_tools()
    lists_case = '#include <stdio.h>\nint main(void) {{ return puts("{}.\\n  Case") < 0; }}\n'
    for name in "first", "second", "own", "debug":
        project.write(f"{name}.c", lists_case.format(name))
    project.write(
        "CMakeLists.txt",
        f"""{CMAKE_START}
        include(GoogleTest)
        foreach(name first second own debug)
            add_executable(${{name}} ${{name}}.c)
        endforeach()
        gtest_discover_tests(first)
        gtest_discover_tests(second EXTRA_ARGS $<TARGET_FILE:first>)
        add_test(NAME debug CONFIGURATIONS Debug COMMAND debug)
        set(own ${{CMAKE_BINARY_DIR}}/Debug/own)
        file(WRITE ${{CMAKE_BINARY_DIR}}/own.cmake "if(EXISTS ${{own}})\\nadd_test(own ${{own}})\\nendif()")
        set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${{CMAKE_BINARY_DIR}}/own.cmake)
        """,
    )
    stages = selecting_stages(build={"packages": {"tests": {"ctest": "build", "config": "Debug"}}})
    several = "-G 'Ninja Multi-Config' '-DCMAKE_CONFIGURATION_TYPES=Release;Debug'"
    stages["build"]["run"][0] = CONFIGURE.replace("-G Ninja", several)
    record_main(project.configure(stages))
    assert verdicts(project) == dict.fromkeys(["first.Case", "second.Case", "own", "debug"], "passed")

    append(project, "second.c", "\n")
    assert selected_tests(project) == {"second.Case"}


def test_a_project_in_a_folder_with_its_build_folder_outside(project):
    require_build_tools()
    breakage = BREAKAGES_OF_ALL["data_in_a_folder_named_testing"]
    for name, text in breakage.files("data", is_broken=False).items():
        project.write(f"own/{name}", text)
    project.write("own/CMakeLists.txt", f"{CMAKE_START}include(CTest)\nadd_subdirectory(data)\n")
    stages = selecting_stages({"folder": "//build"}, {"packages": {"tests": {"ctest": "//build"}}})
    stages["build"]["run"][0] = CONFIGURE.replace("-B build", "-B $CI_CHECKOUT/build")
    record_main(project.configure(stages, root="own"))

    (project.root / ".ci-lib").symlink_to("own/.ci-lib")
    project.write("other/notes.txt", "")
    project.write("own/docs/index.md", "")
    project.run()
    assert verdicts(project) == {"data": "unchanged"}
    project.write("own/data/template.in", "1")
    assert selected_tests(project) == {"data"}
    project.git("checkout", "--", ".")
    time_limit = 'set(DART_TESTING_TIMEOUT 9 CACHE STRING "")'
    project.write("own/CMakeLists.txt", f"{CMAKE_START}{time_limit}\ninclude(CTest)\nadd_subdirectory(data)\n")
    assert selected_tests(project) == {"data"}
