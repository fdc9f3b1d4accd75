"""A benchmark's `strict`, through whole runs with a real SQLite history."""

import pytest

from ci_lib.perf.strict import strict_failure_reason
from ci_lib.results.benchmarks import BenchmarkResult, Finding, Measurement
from ci_lib.results.run import now
from tests.support.profiler import Profiler, build_history


@pytest.fixture
def profiler(tmp_path, project):
    profiler = Profiler(tmp_path / "profiler")
    configure(project, profiler.benchmark("a", "b"))
    return profiler


def configure(project, benchmark, strict="RELEASE"):
    """Commit a pipeline with one benchmark, which is strict under the condition `strict`."""
    stages = {"perf": {"benchmarks": {"gemm": {**benchmark, "strict": strict}}}}
    project.configure(stages, parameters={"RELEASE": {"type": "boolean"}}).commit()


def run_release(project):
    """Run the pipeline with the benchmark strict, and return its stage's result."""
    return project.run(parameters={"RELEASE": True}).stages["perf"]


def test_too_little_history_fails_only_while_strict_and_such_a_run_still_counts(project, profiler):
    build_history(project, runs=4)
    early = run_release(project)
    assert early.status == "failed"
    assert "gemm [SHAPE=a] tflops: too little history to judge, which takes 5 runs" in early.reason
    assert run_release(project).status == "passed"


def test_a_regression_that_main_took_fails_until_the_speed_is_back_or_it_is_accepted(project, profiler):
    build_history(project, runs=6)
    profiler.set("b", 80)
    assert [project.run().status for _ in range(2)] == ["failed", "passed"]
    assert "[SHAPE=b] tflops is 25.0% worse than the 100 TFlops before main's regression" in run_release(project).reason

    project.git("switch", "--create", "mended")
    profiler.set("b", 100)
    assert run_release(project).status == "passed"

    profiler.set("b", 80)
    assert project.cli("perf", "accept", "--all").returncode == 0
    assert run_release(project).status == "passed"


def test_a_lost_result_fails(project, profiler):
    build_history(project, runs=5)
    configure(project, profiler.benchmark("a"))
    assert run_release(project).reason == (
        "gemm [SHAPE=b] tflops is lost: the main branch measures it, and this run did not; "
        "this fails because the benchmark is strict"
    )


def test_noise_and_an_empty_result_are_no_evidence():
    figures = {"samples": (2.0,), "baseline": 2.0, "slowdown": 0.0}
    noisy = Measurement(benchmark="gemm", metric="ms", better="lower", status="noisy", **figures)
    assert "gemm ms: too noisy to judge" in strict_failure_reason("gemm", BenchmarkResult(measurements=(noisy,)), ())
    assert "gemm measured nothing" in strict_failure_reason("gemm", BenchmarkResult(), ())


@pytest.mark.parametrize(("tolerance", "fails"), [(0.0, True), (None, False)])
def test_a_tolerance_of_zero_leaves_no_room_for_an_inherited_slowdown(tolerance, fails):
    key = {"benchmark": "gemm", "metric": "ms"}
    one_percent_slower = Measurement(**key, better="lower", status="ok", samples=(1.01,), tolerance=tolerance)
    finding = Finding(**key, kind="drift", stage="perf", gpu="", before=1.0, now=1.01, slowdown=0.01, since=now())

    reason = strict_failure_reason("gemm", BenchmarkResult(measurements=(one_percent_slower,)), [finding])

    assert (reason is not None) == fails


def test_a_misspelt_name_in_the_condition_is_a_mistake(project, profiler):
    configure(project, profiler.benchmark("a"), strict="RELAESE")
    done = project.cli("check")
    assert done.returncode == 2 and "Did you mean 'RELEASE'" in done.stdout
