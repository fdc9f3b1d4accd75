import subprocess

import pytest

import ci_lib
from ci_lib.perf.cases import case_text, expand_cases
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from tests.support.project import ROOT

PIPELINE = ci_lib.load(ROOT / "ci_lib/templates/ck/ci.yaml")
BENCHMARKS = PIPELINE.stages["perf"].benchmarks


def calls(name, verify):
    """Return the arguments that ckProfiler gets for each written case of a benchmark."""
    benchmark = BENCHMARKS[name]
    lines = ["set -u", f"VERIFY={verify}", 'ckProfiler() { echo "$*"; }']
    for case in expand_cases(benchmark, list, lambda axis, script: []):
        # A case's text is also the shell's way to set its variables.
        lines += [case_text(case), benchmark.run]
    bash = subprocess.run(["bash"], input="\n".join(lines), text=True, capture_output=True, check=True)
    return bash.stdout.splitlines()


def test_the_template_has_all_of_cks_calls_under_its_logs_names():
    calls_by_name = {name: calls(name, 0) for name in BENCHMARKS}

    assert {name: len(arguments) for name, arguments in calls_by_name.items()} == {
        "gemm": 480,
        "resnet50_N256": 49,
        "resnet50_N4": 49,
        "batched_gemm": 256,
        "grouped_gemm": 16,
        "conv_fwd": 80,
        "conv_bwd_data": 80,
        "gemm_bilinear": 80,
        "reduction": 134,
        "splitK_gemm": 96,
        "splitK_gemm_verify": 96,
        "onnx_gemm": 32,
    }
    timed_calls = [calls_by_name[name] for name, benchmark in BENCHMARKS.items() if benchmark.timed]
    assert len(set().union(*calls_by_name.values())) == 1398
    assert len(set().union(*timed_calls)) == 1302


@pytest.mark.parametrize(
    ("name", "position", "call"),
    [
        ("gemm", 30, "gemm 1 0 1 1 0 1 960 1024 1024 -1 -1 -1"),
        ("resnet50_N4", -1, "conv_fwd_bias_relu_add 1 1 1 1 1 1 0 1 4 2048 512 1 1 7 7 1 1 1 1 0 0 0 0"),
        ("batched_gemm", 16, "batched_gemm 0 1 1 1 0 1 960 1024 1024 -1 -1 -1 -1 -1 -1 8"),
        ("conv_bwd_data", 19, "conv_bwd_data 0 1 1 1 0 1 2 1 256 64 3 7 7 224 224 2 2 1 1 3 3 3 3"),
        ("reduction", 98, "reduce --half -D 64,4,280,82 -R 0,1,2,3 -O 5 -C 1 -v 1 2 10"),
        ("splitK_gemm", 12, "gemm_splitk 0 1 0 1 0 1 960 1024 1024 -1 -1 -1 4"),
        ("splitK_gemm_verify", 0, "gemm_splitk 0 0 1 1 0 0 960 1024 1024 -1 -1 -1 4"),
    ],
)
def test_full_qa_makes_the_calls_in_cks_order(name, position, call):
    assert calls(name, 1)[position] == call


def test_an_ordinary_build_runs_the_short_set_unverified_and_full_qa_the_rest():
    def verify_by_cell(**parameters):
        jobs = plan_jobs(PIPELINE, read_parameters(PIPELINE, parameters), BuildContext())
        return {name: job.variables["VERIFY"] for name, job in jobs.items() if job.stage.benchmarks}

    assert verify_by_cell() == {"perf.gfx90a": "0"}
    assert verify_by_cell(RUN_FULL_QA=True) == {"perf.gfx908": "1", "perf.gfx90a": "1", "perf.gfx942": "1"}
    unconditional = [name for name, benchmark in BENCHMARKS.items() if not benchmark.when]
    assert unconditional == ["gemm", "resnet50_N256", "resnet50_N4"]
    assert {benchmark.when for benchmark in BENCHMARKS.values()} == {None, "RUN_FULL_QA"}
