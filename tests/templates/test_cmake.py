"""The default template, unchanged, on small CMake projects."""

import hashlib
import os
import re

import pytest

from tests.acceptance.test_install import CMAKE
from tests.support.apt import client_of
from tests.support.farm import make_job
from tests.support.parts import require_program
from tests.support.project import read_run, statuses
from tests.support.suites import verdicts

WITH_LIBRARY = """
cmake_minimum_required(VERSION 3.21)
project(release C)
include(GNUInstallDirs)
add_library(release SHARED release.c)
set_target_properties(release PROPERTIES SOVERSION 1)
add_executable(which-release main.c)
target_link_libraries(which-release release)
install(TARGETS {installed})
enable_testing()
add_test(NAME loads_new COMMAND which-release)
set_tests_properties(loads_new PROPERTIES PASS_REGULAR_EXPRESSION new)
"""
# Every place in which an image may hold an older release.
OLDER_RELEASES = r"""
RUN mkdir -p /opt/old/lib /opt/old/bin && cd /opt/old \
    && echo 'const char* release(void) { return "old"; }' \
        | gcc -x c - -shared -fPIC -Wl,-soname,librelease.so.1 -o lib/librelease.so.1 \
    && for folder in /usr/lib /usr/lib/*-linux-gnu /usr/local/lib; do cp lib/* $folder; done \
    && echo 'echo old' > bin/which-release && chmod +x bin/* && cp bin/* /usr/local/bin \
    && echo /opt/old/lib > /etc/ld.so.conf.d/00-old.conf && ldconfig
ENV LD_LIBRARY_PATH=/opt/old/lib PATH=/opt/old/bin:$PATH
"""
USE_STAGE = """
  use:
    install: project
    run: test "$(which-release)" = new
"""
ALL_PASSED = {"build": "passed", "test": "passed", "test-package": "passed", "release": "skipped"}


def init(project, cmake_lists):
    for program in "cmake", "ninja", "g++":
        require_program(program)
    project.write("CMakeLists.txt", cmake_lists)
    project.write("main.cpp", "int main() {}")
    project.write("release.c", 'const char* release(void) { return "new"; }')
    project.write("main.c", "#include <stdio.h>\nconst char* release(void);\nint main() { puts(release()); }")
    assert project.cli("init").returncode == 0
    return project


def append(project, name, text):
    project.write(name, (project.root / name).read_text() + text)


def test_on_jenkins_it_compiles_nothing_twice_and_publishes_only_a_green_tag(project, image, secret_key, tmp_path):
    init(project, CMAKE)
    project.write("ci.yaml", (project.root / "ci.yaml").read_text().replace("ubuntu:24.04", image))
    repository = tmp_path / "repository"
    credentials = {"apt-signing-key": {"kind": "file", "content": secret_key.decode()}}
    job = make_job(project, env={**os.environ, "APT_REPOSITORY": repository}, credentials=credentials)

    project.git("tag", "v1.2.3")
    healthy = job.build(tag="v1.2.3")
    append(project, "CMakeLists.txt", "add_test(NAME broken COMMAND false)")
    project.commit()
    project.git("tag", "v1.2.4")
    broken = job.build(tag="v1.2.4")

    assert (healthy.result, broken.result) == ("SUCCESS", "FAILURE"), healthy.log
    run = read_run(broken.artifacts)
    assert statuses(run) == ALL_PASSED | {"test": "failed", "release": "blocked"}
    assert (run["stages"]["test"]["tests"]["total"], run["stages"]["test"]["tests"]["failed"]) == (2, 1)
    assert re.search(r"ccache: ([1-9]) of \1 compilations came from the cache", broken.log)
    client = client_of(repository)
    assert client.versions("project") == ["1.2.3"]
    [tested] = read_run(healthy.artifacts)["stages"]["build"]["packages"]["project"]
    assert hashlib.sha256(client.download("project")).hexdigest() == tested["sha256"]


def test_a_project_without_install_rules_passes_is_then_cached_and_selects_its_tests(project):
    init(project, CMAKE.replace("install(TARGETS hello)", "")).commit()

    assert statuses(project.run(runtime="host")) == ALL_PASSED
    assert statuses(project.run(runtime="host")) == ALL_PASSED | {"build": "cached"}
    assert verdicts(project, "test") == {"runs": "passed"}

    append(project, "CMakeLists.txt", "add_test(NAME new COMMAND hello)")
    assert statuses(project.run(runtime="host")) == ALL_PASSED
    assert verdicts(project, "test") == {"runs": "unchanged", "new": "passed"}


def test_a_project_whose_tests_need_an_option_says_so_and_then_takes_it(project):
    cmake_lists = """
        cmake_minimum_required(VERSION 3.21)
        project(optional NONE)
        if(WITH_TESTS)
            enable_testing()
            add_test(NAME "${TEST_NAME}" COMMAND true)
        endif()
    """
    init(project, cmake_lists)

    without_tests = project.run(runtime="host")
    assert statuses(without_tests) == ALL_PASSED | {"build": "failed", "test": "blocked", "test-package": "blocked"}
    assert "there is no CTestTestfile.cmake" in without_tests.stages["build"].reason
    assert "option" in project.log("build").splitlines()[-1]

    options = "-DWITH_TESTS=ON -DTEST_NAME='two $(words)'"
    assert statuses(project.run(runtime="host", parameters={"CMAKE_OPTIONS": options})) == ALL_PASSED
    assert verdicts(project, "test") == {"two $(words)": "passed"}


def test_it_builds_and_tests_the_chosen_type_with_a_generator_of_several(project):
    init(project, CMAKE + 'add_test(NAME is_debug COMMAND test "$<CONFIG>" = Debug)')

    run = project.run(runtime="host", parameters={"CMAKE_OPTIONS": "-G 'Ninja Multi-Config'", "BUILD_TYPE": "Debug"})

    assert statuses(run) == ALL_PASSED
    assert verdicts(project, "test") == {"runs": "passed", "is_debug": "passed"}


def test_every_stage_gets_the_built_library_and_program_although_the_image_has_older_ones(project, image):
    init(project, WITH_LIBRARY.format(installed="release which-release"))
    append(project, "docker/ci.Dockerfile", OLDER_RELEASES)
    append(project, "ci.yaml", USE_STAGE)

    done = project.cli("run", "--runtime", "docker", "-p", f"BASE_IMAGE={image}")

    assert statuses(project.result()) == ALL_PASSED | {"use": "passed"}, done.stdout


@pytest.mark.parametrize(
    ("more_of_image", "complaint"),
    [
        ("", "which-release needs librelease.so.1, which is not installed"),
        (
            OLDER_RELEASES,
            "which-release loads /opt/old/lib/librelease.so.1, and not the librelease.so.1 that was built",
        ),
    ],
    ids=["missing", "replaced"],
)
def test_a_library_that_the_install_rules_leave_out_is_named(project, image, more_of_image, complaint):
    init(project, WITH_LIBRARY.format(installed="which-release"))
    append(project, "docker/ci.Dockerfile", more_of_image)

    done = project.cli("run", "test-package", "--runtime", "docker", "-p", f"BASE_IMAGE={image}")

    assert statuses(project.result())["test-package"] == "failed", done.stdout
    assert complaint in project.log("test-package")


def test_the_libraries_are_checked_under_any_prefix_on_the_host_too(project):
    init(project, WITH_LIBRARY.format(installed="release which-release"))

    run = project.run("test-package", runtime="host", parameters={"CMAKE_OPTIONS": "-DCMAKE_INSTALL_PREFIX=/opt/own"})

    assert run.status == "passed"
    assert "Programs and libraries checked: 2" in project.log("test-package")
