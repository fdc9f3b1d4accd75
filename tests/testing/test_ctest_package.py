"""A build's tests, run from their deb, beside what real CTest says of them in the build folder."""

import re
import subprocess

import pytest

from tests.support.parts import require_program
from tests.support.project import Project, statuses
from tests.support.suites import fake_gpus, results_by_id, verdicts
from tests.testing.ctest_project import BUILD, write_ctest_project

SUITE = {"runner": "ctest", "package": "tests", "workers": 4}
PACKAGE = {"tests": {"ctest": "build"}}


@pytest.fixture(autouse=True)
def build_tools():
    for program in "cmake", "make", "g++":
        require_program(program)


@pytest.fixture(scope="module")
def ctest_verdicts(tmp_path_factory):
    """The status of each test by plain `ctest`. The second test of a name is called "name#2"."""
    project = write_ctest_project(Project(tmp_path_factory.mktemp("plain")))
    subprocess.run(BUILD, shell=True, cwd=project.root, check=True, capture_output=True)
    output = subprocess.run(["ctest"], cwd=project.root / "build", capture_output=True, text=True).stdout
    lines = re.findall(r"(?m)^ *\d+/\d+ Test +#(\d+): (\S+) \.*[* ]*(Passed|Skipped|Not Run \(Disabled\)|)", output)
    by_word = {"Passed": "passed", "Skipped": "skipped", "Not Run (Disabled)": "skipped", "": "failed"}
    result = {}
    for _, name, word in sorted(lines, key=lambda line: int(line[0])):
        result[f"{name}#2" if name in result else name] = by_word[word]
    assert len(result) > 40 and result["program"] == result["odd_arguments"] == "passed"
    return result


def run_from_deb(project, build_keys=None, **test_keys):
    stages = {
        "build": {"run": BUILD, "packages": PACKAGE, **(build_keys or {})},
        "test": {"tests": {"all": SUITE}, **test_keys},
    }
    run = write_ctest_project(project).configure(stages).run()
    assert run.stages["build"].status == "passed", run.stages["build"].reason
    return {test_id: line["status"] for test_id, line in results_by_id(project).items()}


@pytest.mark.parametrize("shards", [1, 3])
def test_on_the_host_each_test_gets_the_verdict_of_ctest(project, ctest_verdicts, shards):
    assert run_from_deb(project, shards=shards) == ctest_verdicts


@pytest.mark.parametrize("shards", [1, 3])
def test_in_a_container_each_test_gets_the_verdict_of_ctest(project, ctest_verdicts, image, shards):
    container = {"user": "nobody"} if shards == 1 else {}
    assert run_from_deb(project, {"image": image}, image=image, shards=shards, container=container) == ctest_verdicts


@pytest.mark.parametrize("in_container", ["build", "test"])
def test_the_tests_may_move_between_a_container_and_the_host(project, ctest_verdicts, image, in_container):
    keys = {"build": {}, "test": {}} | {in_container: {"image": image}}
    # The program's strings cannot be given a shorter path or one of 10 bytes, since the compiler has cut them up.
    keys["build"]["env"] = {"CXXFLAGS": "-fno-inline"}
    assert run_from_deb(project, keys["build"], **keys["test"]) == ctest_verdicts


def test_on_gpus_each_test_gets_the_verdict_of_ctest(project, ctest_verdicts, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 4)
    assert run_from_deb(project, gpu={"vendor": "amd", "count": "all"}) == ctest_verdicts

    causes = verdicts(project)
    assert causes["unbuilt"] == causes["unbuilt_will_fail"] == causes["uses_broken_fixture"] == "failed: not-started"
    assert causes["crashes"] == causes["aborts"] == "failed: crash"
    assert causes["times_out"] == "failed: timeout"
    results = results_by_id(project)
    assert results["fails"]["message"] == results["fails"]["output"] == "error: wrong sum"
    assert results["uses_broken_fixture"]["message"] == "its fixture failed: broken_setup"


def files_in_deb(project):
    require_program("dpkg-deb")
    (deb,) = project.latest.glob("packages/tests/*.deb")
    archive = subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], capture_output=True, check=True).stdout
    names = subprocess.run(["tar", "t"], input=archive, capture_output=True, check=True).stdout.decode().split()
    return {name.removeprefix("./opt/ci-lib/tests/tests/workspace/") for name in names if not name.endswith("/")}


def test_the_deb_holds_what_the_stage_wrote_for_the_tests_and_no_more(project):
    project.write("build/from-checkout", "")
    project.write("data/from-checkout", "")
    script = """
        mkdir -p build/CMakeFiles other tool
        touch build/{helper,huge} build/CMakeFiles/a.o data/generated other/{wanted,unwanted} tool/run
        echo "add_test(a $PWD/tool/run --data=$PWD/data --source=$PWD)" > build/CTestTestfile.cmake
    """
    package = {"ctest": "build", "files": ["other/wanted", "!build/huge"]}
    assert project.configure({"build": {"run": script, "packages": {"tests": package}}}).run().status == "passed"
    assert files_in_deb(project) == {
        "./opt/ci-lib/tests/tests/ctest.json",
        "build/CTestTestfile.cmake",
        "build/helper",
        "data/generated",
        "other/wanted",
        "tool/run",
    }


def test_a_test_that_expects_a_compiler_error_still_has_its_build_system(project):
    project.write("good.cpp", "int main() {}")
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.22)
        project(sample CXX)
        enable_testing()
        add_executable(compiles EXCLUDE_FROM_ALL good.cpp)
        add_test(NAME must_not_compile COMMAND ${CMAKE_COMMAND} --build . --target compiles)
        set_tests_properties(must_not_compile PROPERTIES WILL_FAIL ON)
        """,
    )
    project.configure({"build": {"run": BUILD, "packages": PACKAGE}, "test": {"tests": {"all": SUITE}}}).run()
    assert verdicts(project) == {"must_not_compile": "failed: failure"}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("mkdir build", "package tests: there is no CTestTestfile.cmake in"),
        ("mkdir build; touch build/CTestTestfile.cmake", "package tests: CTest knows no test in build"),
        ("mkdir build; echo 'add_test(' > build/CTestTestfile.cmake", "package tests: CTest cannot list the tests of"),
    ],
)
def test_a_folder_without_tests_fails_the_stage_that_builds_it(project, script, reason):
    run = project.configure({"build": {"run": script, "packages": PACKAGE}, "test": {"tests": {"all": SUITE}}}).run()
    assert statuses(run) == {"build": "failed", "test": "blocked"}
    assert run.stages["build"].reason.startswith(reason)
