"""The calls that CK's scripts are known to have made, and the names that the history knows them by."""

import subprocess

import pytest

import ci_lib
from ci_lib.errors import ConfigError
from ci_lib.perf.cases import case_text, expand_cases
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.case_names import naming_axes
from tests.support.ck_fakes import FIRST_TEMPLATE


def calls_of(benchmark, cases, verify):
    """Return the arguments that ckProfiler gets for each case."""
    lines = ["set -u", f"VERIFY={verify}", 'ckProfiler() { echo "$*"; }']
    for case in cases:
        # A case's text is also the shell's way to set its variables.
        lines += [case_text(case), benchmark.run]
    bash = subprocess.run(["bash"], input="\n".join(lines), text=True, capture_output=True, check=True)
    return bash.stdout.splitlines()


def test_every_call_of_the_first_template_is_known_and_keeps_its_name():
    benchmarks = ci_lib.load(FIRST_TEMPLATE).stages["perf"].benchmarks
    assert len(benchmarks) == 12

    for suite, benchmark in benchmarks.items():
        cases = expand_cases(benchmark, list, lambda axis, script: [])
        assert [tuple(calls_of(benchmark, cases, verify=0))] == known_calls()[suite]
        for verify in 0, 1:
            assert [naming_axes(suite, call) for call in calls_of(benchmark, cases, verify)] == cases


def test_the_suites_that_the_first_template_lacks_have_the_lengths_of_cks_logs():
    lengths = {suite: [len(calls) for calls in lists] for suite, lists in known_calls().items()}

    assert lengths["grouped_conv_fwd"] == lengths["grouped_conv_bwd_data"] == [60, 20]
    assert lengths["grouped_conv_bwd_weight"] == [80, 20]
    assert lengths["mixed_gemm"] == [54]
    assert (lengths["fmha_fwd"], lengths["fmha_bwd"]) == ([80, 84, 72], [72])
    assert (lengths["tile_gemm_basic_bf8"], lengths["tile_gemm_mem_pipeline_fp16"]) == ([48], [36])


@pytest.mark.parametrize(
    ("suite", "call"),
    [
        ("gemm", "gemm 0 0 0 2 0 1 960 1024 1024 -1 -1 -1"),
        ("onnx_gemm", "gemm 0 1 0 1 0 1 384 768 768 -1 -1 -1"),
        ("splitK_gemm", "gemm_splitk 0 0 0 1 0 1 960 1024 1024 -1 -1 -1 14"),
        ("resnet50_N4", "conv_fwd_bias_relu 1 1 1 1 0 1 0 1 4 64 3 7 1 224 224 2 2 1 1 3 3 3 3"),
        ("resnet50_N4", "conv_fwd_bias_relu 1 1 1 1 0 1 0 1 4 64 3 7 7 224 224 2 2 1 1 3 3 3 30"),
        ("mixed_gemm", "gemm_splitk 4 0 0 2 0 1 16 16 1024 -1 -1 -1 16"),
    ],
)
def test_a_call_that_the_first_template_could_not_make_takes_no_series_of_another(suite, call):
    assert naming_axes(suite, call) == {"CALL": call}


@pytest.mark.parametrize("cases", [[], {"SHAPE": "1"}, {"CALL": "gemm", "N": 4}])
def test_case_names_needs_the_axis_call_alone(project, cases):
    benchmark = {"run": "x", "format": "ckprofiler", "case_names": "ck", "cases": cases}
    project.configure({"perf": {"benchmarks": {"gemm": benchmark}}})

    with pytest.raises(ConfigError, match="the axis CALL and no other"):
        project.load()
