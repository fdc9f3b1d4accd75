"""The ck template's benchmarks, against the stand-in's scripts and ckProfiler."""

import shutil
import subprocess

import pytest
import yaml

import ci_lib
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from ci_lib.perf.gate import FEWEST_RUNS
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from tests.support import ck_fakes
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import Project
from tests.templates.ck_checkout import Checkout

FULL_SCRIPT = "script/run_full_performance_tests.sh"
FULL_QA = {"RUN_PERFORMANCE_TESTS": True, "RUN_FULL_QA": True}
CONVOLUTION = "2 1 256 256 1024 1 1 14 14 1 1 1 1 0 0 0 0"
ORDINARY_SUITES = {"gemm", "onnx_gemm", "resnet50_N256", "resnet50_N4"}
# These stages take the programs from the PATH or the checkout, so nothing is built. The history is this machine's own.
WITHOUT_BUILDS = {
    "perf": {"database": None, "ssh": None, "credentials": None},
    "stages": {"perf": {"install": None}},
}


@pytest.fixture
def ck(tmp_path, monkeypatch):
    """Return CK in a monorepo, on a machine that has a gfx942 and ckProfiler."""
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx942"))
    shutil.copy(ck_fakes.PROFILER, tools)
    monkeypatch.setenv("PATH", path_with(tools))
    checkout = Checkout(tmp_path / "monorepo", in_monorepo=True)
    checkout.overlay(**WITHOUT_BUILDS)
    return checkout


def edit(ck, name, old, new):
    path = ck.folder / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def append(ck, name, line):
    with (ck.folder / name).open("a") as script:
        script.write(f"{line}\n")


def benchmark_calls(ck, *arguments):
    command = ["bash", "ci/benchmark-calls.sh", *arguments]
    return subprocess.run(command, cwd=ck.folder, text=True, capture_output=True, check=False)


def measurements_in(stage):
    return [measurement for result in stage.benchmarks.values() for measurement in result.measurements]


def test_each_gpu_has_the_script_and_the_suites_that_ck_gives_it(ck):
    pipeline = ck.load()

    def planned(**parameters):
        jobs = plan_jobs(pipeline, read_parameters(pipeline, parameters), BuildContext())
        running = [job for job in jobs.values() if job.action == "run" and job.stage.benchmarks]
        return {job.id: (job.variables["CK_SCRIPT"], set(job.stage.benchmarks)) for job in running}

    gemm_only = ("script/run_gemm_performance_tests.sh", {"onnx_gemm"})
    nightly = planned(RUN_PERFORMANCE_TESTS=True)
    full_qa = planned(**FULL_QA)

    assert planned() == planned(RUN_FULL_QA=True) == {}
    assert nightly["perf.gfx90a"] == nightly["perf.gfx942"] == ("script/run_performance_tests.sh", ORDINARY_SUITES)
    assert nightly["perf.gfx950"] == nightly["perf.gfx1101"] == full_qa["perf.gfx950"] == gemm_only
    assert "perf.gfx1030" not in nightly
    assert (full_qa["perf.gfx942"][0], len(full_qa["perf.gfx942"][1])) == (FULL_SCRIPT, 13)


def test_full_qa_makes_each_call_of_the_checkouts_script_and_so_a_new_one_too(ck, tmp_path):
    new_call = "gemm_splitk 5 0 0 2 0 1 32 32 1024 -1 -1 -1 16"
    append(ck, FULL_SCRIPT, f"profile {new_call}")
    calls = tmp_path / "calls"
    stages = {"perf": {"install": None, "env": {"STAND_IN_CALLS": str(calls)}}}
    ck.overlay(**WITHOUT_BUILDS | {"stages": stages})

    stage = ck.run("perf.gfx942", parameters=FULL_QA, runtime="host").stages["perf.gfx942"]

    assert stage.status == "passed", stage.reason
    made = calls.read_text().splitlines()
    assert sorted(made) == sorted(benchmark_calls(ck, "list", FULL_SCRIPT).stdout.splitlines())
    assert (len(made), len(measurements_in(stage)), len(stage.benchmarks)) == (16, 16, 13)
    assert new_call in made


def test_a_new_suite_fails_the_stage_and_is_named(ck):
    append(ck, FULL_SCRIPT, "start_log softmax; profile softmax 1 0 1 0 1")

    run = ck.run("perf.gfx942", parameters=FULL_QA, runtime="host")

    assert run.stages["perf.gfx942"].status == "failed"
    assert "has a new suite, softmax" in (run.folder / "logs/perf.gfx942.log").read_text()


@pytest.mark.parametrize(
    ("line", "arguments", "cause"),
    [
        ("", ["list", FULL_SCRIPT, "conv_fwd"], "has no suite conv_fwd"),
        ("", ["list", "script/gone.sh"], "there is no script/gone.sh"),
        ("start_log gemm", ["list", FULL_SCRIPT, "gemm"], "made no call for the suite gemm"),
        ("../out/ckProfiler gemm 0 | tee -a $log; true", ["list", FULL_SCRIPT, "mixed_gemm"], "../out/ckProfiler"),
        (
            "../build/bin/ckProfiler gemm 0",
            ["check", "script/run_gemm_performance_tests.sh", "onnx_gemm"],
            "go into no",
        ),
    ],
)
def test_a_script_whose_calls_would_go_missing_is_refused(ck, line, arguments, cause):
    if line:
        append(ck, arguments[1], line)
    done = benchmark_calls(ck, *arguments)
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


@pytest.mark.parametrize(
    "mend",
    [
        None,
        ("script/profile_grouped_conv_fwd.sh", "$INDEXTYPE $LAYOUT", "$LAYOUT $INDEXTYPE"),
        (FULL_SCRIPT, "grouped_conv_fwd 0 1 0", "grouped_conv_fwd 0 0 1"),
        (FULL_SCRIPT, "bwd_data 0 1 $verify 1 0 1 $convolution", "bwd_data 0 1 $verify 1 0 1 $convolution 1"),
    ],
)
def test_the_two_wrong_suites_are_right_before_and_after_ck_mends_them(ck, mend):
    if mend:
        edit(ck, *mend)

    calls = benchmark_calls(ck, "list", FULL_SCRIPT).stdout.splitlines()

    assert f"grouped_conv_fwd 0 1 0 0 1 0 1 {CONVOLUTION}" in calls
    assert f"grouped_conv_bwd_data 0 1 0 1 0 1 {CONVOLUTION} 1" in calls


def test_a_mended_script_may_ask_for_long_indices_and_for_another_split(ck):
    edit(ck, "script/profile_grouped_conv_fwd.sh", "$INDEXTYPE $LAYOUT", "$LAYOUT $INDEXTYPE")
    asked_for = [f"grouped_conv_fwd 0 0 1 0 1 0 1 {CONVOLUTION}", f"grouped_conv_bwd_data 0 1 0 1 0 1 {CONVOLUTION} 4"]
    for call in asked_for:
        append(ck, FULL_SCRIPT, f"profile {call}")

    assert benchmark_calls(ck, "list", FULL_SCRIPT).stdout.splitlines()[-2:] == asked_for


def test_fmhas_results_are_known_by_their_calls_as_in_cks_tables(ck):
    program = "#!/bin/sh\necho '[fp16|batch|bshd] b:32, h:32/32, fast_kernel, 1.5 ms, 90 TFlops, 8 GB/s'\n"
    for direction in "fwd", "bwd":
        ck.write(ck.folder / f"programs/tile_example_fmha_{direction}", program, 0o755)
    stages = {"perf-fmha": {"needs": None, "run": "mkdir build && cp -r programs build/bin"}}
    ck.overlay(**WITHOUT_BUILDS | {"stages": stages})

    stage = ck.run("perf-fmha.gfx942", runtime="host").stages["perf-fmha.gfx942"]

    case = "CALL='-prec=fp16 -b=32 -h=32 -d=64 -s=512 -iperm=0 -operm=0 -kname=1 -v=0'"
    results = [(row.benchmark, row.case, row.name, row.samples) for row in measurements_in(stage)]
    assert results == [("fmha_fwd", case, "", (90,)), ("fmha_bwd", case, "", (90,))]


def run_first_template(root):
    """Measure the first cases of each benchmark with the first release's template, and return that run."""
    project = Project(root)
    shutil.copy(ck_fakes.FIRST_TEMPLATE, root)
    benchmarks = {}
    for name, benchmark in project.load().stages["perf"].benchmarks.items():
        first_axes = benchmark.cases[0]
        benchmarks[name] = {"cases": [{axis: values[0] for axis, values in first_axes.items()}]}
    # The stand-in's rates depend on every argument, so both templates must leave verification off.
    stages = {"perf": {"install": None, "env": {"VERIFY": 0}, "benchmarks": benchmarks}}
    project.write("site.yaml", yaml.safe_dump(WITHOUT_BUILDS | {"stages": stages}))
    project.commit()
    pipeline = ci_lib.load(root / "ci.yaml", root / "site.yaml")
    return ci_lib.run(pipeline, ["perf.gfx942"], parameters={"RUN_FULL_QA": True}, branch="develop", runtime="host")


def test_the_history_of_the_first_template_judges_the_same_calls_on_the_same_rocm(ck, tmp_path):
    first_run = run_first_template(tmp_path / "first")
    for number in range(FEWEST_RUNS):
        record_run(default_database(), first_run.model_copy(update={"id": f"copy-{number}"}))
    ck.overlay(**WITHOUT_BUILDS | {"stages": {"perf": {"install": None, "env": {"PERCENT": 50}}}})

    stage = ck.run("perf.gfx942", parameters=FULL_QA | {"ROCMVERSION": "6.2"}, runtime="host").stages["perf.gfx942"]

    regressed = {row.benchmark for row in measurements_in(stage) if row.status == "regressed"}
    assert regressed == ORDINARY_SUITES | {"batched_gemm", "grouped_gemm", "gemm_bilinear", "reduction", "splitK_gemm"}
    assert not [lost for result in stage.benchmarks.values() for lost in result.lost]
