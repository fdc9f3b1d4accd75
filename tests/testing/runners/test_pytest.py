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
    assert results_by_id(project)["checks/test_elsewhere.py"]["message"] == "Skipped: no card"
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


def test_doctests_and_unittest_classes_are_tests(project):
    project.write("checks/library.py", 'def double(x):\n    """\n    >>> double(2)\n    5\n    """\n    return 2 * x')
    project.write("checks/test_guide.txt", ">>> 1 + 1\n2\n")
    project.write(
        "checks/test_it.py",
        """
        import unittest

        class Unprepared(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no card")
            def test_a(self): pass

        class Cases(unittest.TestCase):
            def test_passes(self): pass
            @unittest.skip("later")
            def test_skips(self): pass
            @unittest.expectedFailure
            def test_passes_unexpectedly(self): pass
            def test_part_fails(self):
                with self.subTest(): self.fail()
        """,
    )
    run_suite(project, **SUITE, args="--doctest-modules", workers=1)
    assert {name.rpartition("::")[2]: verdict for name, verdict in verdicts(project).items()} == {
        "library.double": "failed: failure",
        "test_guide.txt": "passed",
        "test_a": "failed: failure",
        "test_passes": "passed",
        "test_skips": "skipped",
        "test_passes_unexpectedly": "failed: failure",
        "test_part_fails": "failed: failure",
    }


def test_the_tests_of_an_installed_package_are_found_by_its_name(project, tmp_path):
    folder = tmp_path / "site/kernels/tests"
    folder.mkdir(parents=True)
    for path in (folder / "__init__.py", folder.parent / "__init__.py"):
        path.touch()
    (folder / "test_a.py").write_text("def test_1(): pass")
    (folder / "test_b.py").write_text("def test_1(): assert False")
    stage = {"env": {"PYTHONPATH": f"{folder.parents[1]}"}}
    run_suite(project, stage=stage, runner="pytest", path="kernels", args="--pyargs", workers=2)
    assert sorted(verdicts(project).values()) == ["failed: failure", "passed"]


def test_a_process_imports_only_the_files_of_its_tests(project):
    project.write("checks/broken/conftest.py", "import no_such_module")
    project.write("checks/broken/test_a.py", "def test_1(): pass")
    project.write("checks/test_b.py", "def test_1(): pass")
    project.write("named/test_c.py", "def test_1(): pass\ndef test_2(): assert False")
    project.write("named/test_d.py", "import no_such_module")
    run_suite(project, runner="pytest", path=["checks", "named/test_c.py::test_1", "named/test_d.py"], workers=2)
    assert verdicts(project) == {
        "checks/broken": "failed: not-started",
        "checks/test_b.py::test_1": "passed",
        "named/test_c.py::test_1": "passed",
        "named/test_d.py": "failed: not-started",
    }


def test_fail_on_sees_what_pytest_does_not_capture(project):
    project.write("checks/test_it.py", "def test_a(): pass\ndef test_b(): print('results differ')")
    run_suite(project, stage={"fail_on": "results differ"}, **SUITE, args="-s", workers=1)
    assert verdicts(project) == {"checks/test_it.py::test_a": "passed", "checks/test_it.py::test_b": "failed: fail-on"}


def test_fail_fast_does_not_wait_for_the_process_to_end(project):
    tests = "import time\ndef test_a(): pass\ndef test_b(): assert False\ndef test_c(): time.sleep(999)"
    project.write("checks/test_it.py", tests)
    run_suite(project, **SUITE, workers=1, options={"fail_fast": True})
    assert sorted(verdicts(project).values()) == ["failed: failure", "not-run: fail-fast", "passed"]


def test_any_id_can_be_asked_for_again(project):
    project.write("pytest.ini", "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = 1\n")
    parameters = ["a \"b\" 'c' <i>&$(d) [e]*;", "two\nlines", "x" * 10_000]
    decorator = f"@pytest.mark.parametrize('x', range(4), ids={[*parameters, 'other']!r})"
    source = f"import pytest\n{decorator}\ndef test(x): assert False"
    project.write("checks/test_it.py", source)
    ids = [f"checks/test_it.py::test[{parameter}]" for parameter in parameters]
    expected = dict.fromkeys(ids, "failed: failure") | {"checks/test_it.py::test[other]": "not-run: not-chosen"}
    run_suite(project, **SUITE, workers=1, options={"tests": ids})
    assert verdicts(project) == expected
    assert project.cli("run", "--failed").returncode == 1
    assert verdicts(project) == expected


def test_xdist_starts_no_workers_of_its_own(project, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    project.write("checks/test_it.py", "import os\ndef test_a(): assert 'PYTEST_XDIST_WORKER' not in os.environ")
    assert run_suite(project, **SUITE, args=["-p", "xdist.plugin", "-n", "2"]).status == "passed"
