"""The formats that are JSON: Google Benchmark's, NVBench's and pytest-benchmark's."""

import json
from functools import partial

import pytest

from ci_lib.perf.formats import guess_format
from tests.perf.formats.cases import read_output
from tests.perf.formats.reports import (
    cold,
    google_entry,
    google_report,
    nvbench_report,
    nvbench_state,
    pytest_entry,
    pytest_report,
)


@pytest.fixture
def read(tmp_path):
    return partial(read_output, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        google_report(google_entry("fill", 1, 3), google_entry("fill", 1, 3), google_entry("fill", 70, 4)),
        google_report(google_entry("fill", 1)) + google_report(google_entry("fill", 70), program="./other"),
    ],
    ids=["two families", "two programs"],
)
def test_different_google_benchmarks_of_one_name_are_numbered(read, text):
    case = read("google-benchmark", text)
    assert case.judged == {"fill": [1], "fill #2": [70]}
    assert "the same name, 'fill'" in case.warning


def test_two_reports_of_one_program_are_repeats_whatever_their_filters(read):
    text = google_report(google_entry("fill", 1, family=0)) + google_report(google_entry("fill", 3, family=5))
    assert read("google-benchmark", text).judged == {"fill": [2]}


@pytest.mark.parametrize(
    ("second_report", "cause"),
    [
        (google_report(google_entry("b", 1, repetitions=3)), "has 1 of its 3 repetitions"),
        (google_report(google_entry("b", 1, run_type="aggregate", aggregate_name="mean")), "nor their median"),
        (google_report(), "lists no benchmarks"),
        (google_report(google_entry("b", 1))[5:], "the start of a report is missing"),
        (google_report(google_entry("b", 1))[:8], "cut short"),
        ('{"benchmarks": [{"name": "b", "real_time": 1, "name": "c"}]}', "the key 'name' twice"),
    ],
    ids=range(6),
)
def test_a_sound_report_does_not_hide_one_that_is_incomplete(read, second_report, cause):
    assert cause in read("google-benchmark", google_report(google_entry("a", 1)) + second_report).failure


def test_a_report_in_one_very_long_line_is_read(read):
    name = "x" * 1_300_000
    text = json.dumps({"benchmarks": [google_entry(name, 2)]})
    assert read("google-benchmark", text).judged == {name: [2]}


def test_nvbench_names_a_state_without_its_only_device_and_gates_one_time(read, tmp_path):
    text = nvbench_report(
        fill=[
            nvbench_state("Device=3 N=2^8", cold(0.25) | {"nv/cold/time/gpu/stdev/relative": "inf"}),
            nvbench_state("Device=3 N=2^40", skip_reason="too large"),
        ],
        batch=[nvbench_state("Device=3", {"nv/batch/time/gpu/mean": 3})],
        host=[nvbench_state("Device=3", {"nv/cpu_only/time/cpu/mean": 4})],
        both=[nvbench_state("Device=0", cold(5)), nvbench_state("Device=1", cold(6))],
    )
    case = read("nvbench", f"# Log\n{text}")
    assert case.judged == {"fill N=2^8": [0.25], "batch": [3], "host": [4], "both Device=0": [5], "both Device=1": [6]}
    assert (case.skipped, case.failure) == (["fill N=2^40"], "")
    assert guess_format(tmp_path / "out") == "nvbench"


@pytest.mark.parametrize(
    ("states", "cause"),
    [
        (
            [nvbench_state("Device=0", skip_reason="Unexpected error: bad launch")],
            "failed: Unexpected error: bad launch",
        ),
        ([nvbench_state("Device=0", {"nv/cold/walltime": 1})], "has no time"),
        ([nvbench_state("Device=0", cold(0))], "above zero"),
        (None, "nothing ran"),
    ],
)
def test_an_nvbench_state_that_threw_or_measured_nothing_fails(read, states, cause):
    assert cause in read("nvbench", nvbench_report(fill=states)).failure


def test_an_nvbench_summary_is_gated_by_its_tag(read):
    text = nvbench_report(fill=[nvbench_state("Device=0", cold(1) | {"my/hits": 80})])
    assert read("nvbench", text, metrics={"my/hits": {"tolerance": "2%"}}).judged == {"fill": [1, 80]}


def test_a_report_is_found_whatever_the_order_of_its_keys_and_other_json_is_not(read):
    report = json.loads(pytest_report(pytest_entry("a.py::test_fft", 1)))
    case = read("pytest-benchmark", '{"version": 2}\n' + json.dumps(dict(reversed(report.items()))))
    assert (case.judged, case.failure) == ({"a.py::test_fft": [1]}, "")


def test_pytest_benchmark_gates_the_median_under_the_full_name(read, tmp_path):
    text = pytest_report(pytest_entry("a.py::test_fft", 1, fps=30), pytest_entry("b.py::test_fft", 2))
    case = read("pytest-benchmark", f"..  [100%]{text}\n2 passed, 1 xfailed in 0.5s\n", metrics={"fps": {"min": "20"}})
    assert (case.judged, case.failure) == ({"a.py::test_fft": [1], "b.py::test_fft": [2]}, "")
    assert guess_format(tmp_path / "out") == "pytest-benchmark"


@pytest.mark.parametrize(
    "summary", ["1 failed, 1 passed in 0.20s", "===== 1 passed, 2 errors in 61.00s (0:01:01) ====="]
)
def test_a_failed_test_fails_although_its_benchmark_is_in_the_report(read, summary):
    text = pytest_report(pytest_entry("a.py::test_fft", 1))
    assert "a test failed" in read("pytest-benchmark", f"{text}\n{summary}\n").failure
