"""The real pytest of this environment, as a stage's runner."""

import os
import sys

import pytest

from tests.support.suites import results_by_id, run_suite, verdicts

SUITE = {"runner": "pytest", "path": "checks"}


@pytest.fixture(autouse=True)
def own_pytest(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def test_each_way_to_end_costs_one_test(project):
    project.write("pytest.ini", "[pytest]\naddopts = -q -x\n")
    project.write("checks/test_unimportable.py", "import no_such_module")
    project.write("checks/test_elsewhere.py", "import pytest\npytest.skip('no card', allow_module_level=True)")
    project.write(
        "checks/test_it.py",
        """
        import ctypes, os, pytest

        @pytest.fixture
        def leak():
            yield
            raise RuntimeError("leaked")

        def test_passes(): pass
        def test_fails():
            print("the sum is")
            assert 1 + 1 == 3
        def test_crashes(): os.abort()
        def test_exits(): os._exit(0)
        def test_ends_the_run(): pytest.exit("no card", returncode=0)
        def test_hangs_in_native_code(): ctypes.PyDLL(None).sleep(999)
        def test_teardown_fails(leak): pass
        def test_skips(): pytest.skip("later")
        @pytest.mark.xfail(reason="known")
        def test_fails_as_expected(): assert False
        @pytest.mark.xfail(strict=True)
        def test_passes_unexpectedly(): pass
        def test_subtest_fails(subtests):
            with subtests.test(): assert False
        @pytest.mark.parametrize("name", {"a b", "c::d"})
        def test_parameters(name): pass
        """,
    )
    run_suite(project, **SUITE, timeout="3s", workers=2, args="--maxfail=9")
    assert {name.removeprefix("checks/test_it.py::"): verdict for name, verdict in verdicts(project).items()} == {
        "checks/test_unimportable.py": "failed: not-started",
        "checks/test_elsewhere.py": "skipped",
        "test_passes": "passed",
        "test_fails": "failed: failure",
        "test_crashes": "failed: crash",
        "test_exits": "failed: no-result",
        "test_ends_the_run": "failed: no-result",
        "test_hangs_in_native_code": "failed: timeout",
        "test_teardown_fails": "failed: failure",
        "test_skips": "skipped",
        "test_fails_as_expected": "skipped",
        "test_passes_unexpectedly": "failed: failure",
        "test_subtest_fails": "failed: failure",
        "test_parameters[a b]": "passed",
        "test_parameters[c::d]": "passed",
    }
    failed = results_by_id(project)["checks/test_it.py::test_fails"]
    assert failed["message"] == "assert (1 + 1) == 3"
    assert failed["output"].count("the sum is\n") + failed["output"].endswith("the sum is") == 1


def test_stopping_at_the_first_failure_hides_no_other_test(project):
    project.write("pytest.ini", "[pytest]\naddopts = -x\n")
    project.write("checks/test_a.py", "import no_such_module")
    project.write("checks/test_b.py", "def test_1(): assert False\ndef test_2(): pass")
    run_suite(project, **SUITE, workers=1)
    assert list(verdicts(project).values()) == ["failed: not-started", "failed: failure", "passed"]


def test_markers_are_labels(project):
    tests = (
        "import pytest\n@pytest.mark.gpu\ndef test_a(): pass\n@pytest.mark.gpu\n@pytest.mark.slow\ndef test_b(): pass\n"
    )
    project.write("checks/test_it.py", tests + "def test_c(): pass")
    assert run_suite(project, **SUITE, labels="gpu", exclude_labels="slow").status == "passed"
    assert [test_id for test_id, verdict in verdicts(project).items() if verdict == "passed"] == [
        "checks/test_it.py::test_a"
    ]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "pytest exited with status 4 while it listed the tests: ERROR: file or directory not found"),
        ({"checks/helper.py": ""}, "suite all: it has no tests"),
        ({"checks/conftest.py": "import os; os._exit(0)"}, "pytest exited with status 0 while it listed the tests"),
        (
            {"checks/test_it.py": "import atexit, os\ndef test_a(): atexit.register(os._exit, 3)"},
            "1 of 1 tests failed: checks/test_it.py::test_a",
        ),
    ],
)
def test_a_run_that_is_not_whole_is_no_pass(project, files, reason):
    for name, text in files.items():
        project.write(name, text)
    assert reason in run_suite(project, **SUITE).reason
