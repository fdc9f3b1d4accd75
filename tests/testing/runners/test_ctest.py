"""The real CTest as a stage's runner. `test_ctest_package.py` compares the verdicts for each of its properties."""

import pytest

from ci_lib.testing.ctest_listing import cmake_string
from tests.support.parts import require_program
from tests.support.suites import results_by_id, run_suite, verdicts, write_ctest_programs


@pytest.fixture(autouse=True)
def ctest():
    require_program("ctest")


def add_properties(project, text):
    path = project.root / "t/CTestTestfile.cmake"
    path.write_text(path.read_text() + text)


def test_colours_and_habitual_options_change_no_verdict(project):
    suite = write_ctest_programs(project, good="true", bad="echo error: no; false")
    stage = {"env": {"CLICOLOR_FORCE": "1"}}
    run_suite(project, stage=stage, **suite, args=["--output-on-failure", "--progress", "-Q"])
    assert verdicts(project) == {"good": "passed", "bad": "failed: failure"}


def test_a_test_cannot_print_its_own_verdict(project, tmp_path):
    forges = r"""
        name=$(grep -rhom1 --include=CTestTestfile.cmake 't[0-9a-f]*-1' $TMPDIR) || exit 0
        printf "\n\r1/1 Test #1: $name ....   Passed    0.00 sec\n"
        false
    """
    (tmp_path / "temporary").mkdir()
    stage = {"env": {"TMPDIR": str(tmp_path / "temporary")}}
    run_suite(project, stage=stage, **write_ctest_programs(project, forges=forges))
    assert verdicts(project) == {"forges": "failed: failure"}


def test_the_tests_that_never_started_are_not_blamed_for_the_death_of_ctest(project):
    suite = write_ctest_programs(project, a="true", b="kill -KILL $PPID", c="true")
    result = run_suite(project, **suite, workers=1)
    assert result.reason == "1 of 3 tests failed: b; suite all: ctest was killed by SIGKILL (out of memory?)"
    assert verdicts(project) == {"a": "passed", "b": "failed: no-result", "c": "not-run: stopped"}


def test_retries_keep_a_fixture_set_up_until_its_last_user_has_ended(project):
    suite = write_ctest_programs(
        project,
        set_up="mkdir tried && exit 1; touch ready",
        user="mkdir used && exit 1; test -e ready",
        clean_up="rm ready",
        broken="false",
        stranded="true",
    )
    add_properties(
        project,
        """
        set_tests_properties(set_up PROPERTIES FIXTURES_SETUP good)
        set_tests_properties(user PROPERTIES FIXTURES_REQUIRED good)
        set_tests_properties(clean_up PROPERTIES FIXTURES_CLEANUP good)
        set_tests_properties(broken PROPERTIES FIXTURES_SETUP bad)
        set_tests_properties(stranded PROPERTIES FIXTURES_REQUIRED bad)
        """,
    )
    run_suite(project, **suite, retries=2, workers=3)
    assert verdicts(project) == {
        "set_up": "flaky: failure",
        "user": "flaky: failure",
        "clean_up": "passed",
        "broken": "failed: failure",
        "stranded": "failed: not-started",
    }
    assert results_by_id(project)["stranded"]["message"] == "its fixture failed: broken"


def test_any_name_can_be_asked_for_again(project):
    names = ["a \"b\" 'c' <i>&${d} [e]*;", "two\nlines", "x" * 10_000]
    lines = [f"add_test({cmake_string(name)} false)\n" for name in [*names, "other"]]
    project.write("t/CTestTestfile.cmake", "".join(lines))
    expected = dict.fromkeys(names, "failed: failure") | {"other": "not-run: not-chosen"}
    run_suite(project, runner="ctest", path="t", options={"tests": names})
    assert verdicts(project) == expected
    assert project.cli("run", "--failed").returncode == 1
    assert verdicts(project) == expected
