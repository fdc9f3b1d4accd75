"""Tests that share a process on a GPU."""

import pytest

from tests.support.suites import fake_gpus, run_suite, verdicts

TESTS = """
import pytest

context = {"is_lost": False}

def test_before(): assert not context["is_lost"]
def test_illegal_access():
    context["is_lost"] = True
    assert False
def test_after(): assert not context["is_lost"]
def test_asks_for_a_device():
    if context["is_lost"]: pytest.skip("no device")
def test_wrong_by_itself(): assert False
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_test_that_breaks_the_gpu_context_costs_no_other(project, tmp_path, monkeypatch, workers):
    fake_gpus(tmp_path, monkeypatch, 1)
    project.write("test_k.py", TESTS)

    run_suite(project, stage={"gpu": "amd"}, runner="pytest", path="test_k.py", workers=workers)

    assert verdicts(project) == {
        "test_k.py::test_before": "passed",
        "test_k.py::test_illegal_access": "failed: failure",
        "test_k.py::test_after": "passed",
        "test_k.py::test_asks_for_a_device": "passed",
        "test_k.py::test_wrong_by_itself": "failed: failure",
    }
