"""A small CMake project whose pipeline builds only the tests that a change reaches."""

from tests.support.parts import require_program
from tests.support.suites import results_by_id

# Naming the compiler spares CMake its own trials, which take longer than the whole build.
CONFIGURE = (
    "cmake -G Ninja -B build -DCMAKE_C_COMPILER_ID=GNU -DCMAKE_C_COMPILER_VERSION=12 -DCMAKE_C_COMPILER_FORCED=1"
)
CMAKE_START = "cmake_minimum_required(VERSION 3.20)\nproject(sample C)\nenable_testing()\n"
CMAKE_LISTS = f"""{CMAKE_START}
include_directories(first include)
add_library(gemm STATIC gemm.c)
add_library(conv SHARED conv.c)
foreach(name gemm conv)
    add_executable(test_${{name}} test_${{name}}.c)
    target_link_libraries(test_${{name}} ${{name}})
    add_test(NAME ${{name}} COMMAND test_${{name}})
endforeach()
add_executable(test_plain test_plain.c)
add_test(NAME plain COMMAND test_plain)
add_executable(profiler test_plain.c)
"""


def require_build_tools():
    for program in "cmake", "ninja", "cc":
        require_program(program)


def write_sources(project):
    project.write("CMakeLists.txt", CMAKE_LISTS)
    project.write("include/common.h", "#define COMMON 0\n")
    for name in "gemm", "conv":
        project.write(f"include/{name}.h", f"#define RESULT 0\nint {name}(void);\n")
        project.write(
            f"{name}.c", f'#include "{name}.h"\n#include "common.h"\nint {name}(void) {{ return RESULT + COMMON; }}\n'
        )
        project.write(f"test_{name}.c", f"int {name}(void);\nint main(void) {{ return {name}(); }}\n")
    project.write("test_plain.c", "int main(void) { return 0; }\n")
    project.write("docs/index.md", "Hello.\n")


def selecting_stages(ninja=None, build=None, test=None, suite=None):
    step = {"ninja": {"folder": "build", "tests": "changed", "ignore": ["docs/**"], **(ninja or {})}}
    return {
        "build": {"run": [CONFIGURE, step], "packages": {"tests": {"ctest": "build"}}, **(build or {})},
        "test": {"tests": {"all": {"runner": "ctest", "package": "tests", **(suite or {})}}, **(test or {})},
    }


def record_main(project):
    """Commit what is there, run the main branch, and start a branch from it. Return the run."""
    project.commit()
    run = project.run()
    assert run.stages["build"].status.succeeded, run.stages["build"].reason
    project.git("checkout", "--quiet", "-B", "topic")
    return run


def selected_tests(project, **options):
    """Run the pipeline, and return the ids of the tests that it did not take for unchanged."""
    run = project.run(**options)
    assert run.stages["build"].status.succeeded, run.stages["build"].reason
    return {test_id for test_id, line in results_by_id(project).items() if line["status"] != "unchanged"}


def append(project, name, text):
    with (project.root / name).open("a") as file:
        file.write(text)
