"""Synthetic runs. Nothing here was measured: the values are seeded noise, judged by the real gate."""

import random
from collections import Counter
from datetime import datetime, timedelta, timezone

from ci_lib.perf.judging import StageBaseline
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, CaseNote, Finding, Measurement, MetricKey, Series
from ci_lib.results.costs import CompileTime, CompileTimes, PackageSize
from ci_lib.results.failures import FailureHistory, PastBuild
from ci_lib.results.run import Attempt, CompilerHits, RunResult, SickNode, StageResult, TestCounts, overall_status
from ci_lib.results.tests import Cause, LostTest, TestResult, results_path

START = datetime(2026, 3, 2, 9, 30, tzinfo=timezone.utc)
URL = "https://jenkins.example.com/job/kernels/job/PR-418/7/"
BASE = "41d7be09c3" * 4
GPU = "gfx942 (304 CUs)"
TAIL = """\
[ RUN      ] GemmSplitK/F16.OddK
test/gemm/split_k.cpp:88: Failure
Expected: max_error <= 0.001, actual: 0.0625 at C[127, 3]
[  FAILED  ] GemmSplitK/F16.OddK (412 ms)
[==========] 1284 tests from 41 test suites ran. (431877 ms total)
[  PASSED  ] 1282 tests."""

_PUBLISH_NEEDS = ["lint", "test.gfx90a", "test.gfx942", "perf"]
_HISTORY_RUNS = 30
# The gate measures a case again when it looks slower.
_SAMPLES_OF_A_SUSPECT = 6
_CASES_IN_RUN = 50


def stage(status="passed", start=0, seconds=60, **fields):
    """Return the result of a stage that began `start` seconds into the run, or never began if that is None."""
    if start is None:
        return StageResult(status=status, **fields)
    return StageResult(status=status, started=START + timedelta(seconds=start), seconds=seconds, **fields)


def run_of(stages, **fields):
    defaults = {
        "status": overall_status(stages),
        "pipeline": "kernels",
        "id": "synthetic example",
        "url": URL,
        "started": START,
        "seconds": 2460,
    }
    return RunResult(stages=stages, **(defaults | fields))


def result(test_id, status="failed", **fields):
    """Return the result of a test of the suite `all`."""
    return TestResult(**{"suite": "all", "id": test_id, "status": status, "attempts": 1, **fields})


def stage_with_tests(folder, stage_id, results, **fields):
    """Write the results of a stage's tests into a run's folder, and return the stage's result."""
    path = folder / results_path(stage_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    statuses = Counter()
    failures = []
    inherited_failures = []
    base = None
    with path.open("w", encoding="utf-8") as file:
        for test in results:
            file.write(test.as_line())
            if test.cause != Cause.NOT_CHOSEN:
                statuses[test.status.value.replace("-", "_")] += 1
            if test.status == "failed":
                failures.append(test.id[:500])
            if test.status == "inherited":
                inherited_failures.append(test.id[:500])
                base = test.base
    names = {"failures": failures[:100], "inherited_failures": inherited_failures[:100]}
    counts = TestCounts(total=statuses.total(), results=results_path(stage_id), base=base, **names, **statuses)
    return stage(**{"status": "failed" if failures or inherited_failures else "passed", "tests": counts, **fields})


def past_build(commit, url=URL):
    return PastBuild(commit=commit, url=url, started=START)


def with_text_in_tests(folder, text):
    """Return a run whose tests have `text` wherever a test can have text."""
    texts = dict.fromkeys(["suite", "cause", "message", "output", "base", "on_base"], text)
    statuses = ["failed", "inherited", "flaky", "quarantined", "skipped", "not-run"]
    results = [result(text, status, seconds=1, **texts) for status in statuses]
    lost_test = LostTest(stage="test.a", suite=text, id=text, now="gone")
    stages = {stage_id: stage_with_tests(folder, stage_id, results, reason=text) for stage_id in ("test.a", "test.b")}
    builds = {"last_passed": past_build(text, url=text), "first_failed": past_build(text, url=text)}
    history = FailureHistory(stage="test.a", suite=text, id=text, **builds)
    return run_of(stages, lost_tests=[lost_test], lost_test_count=1, failure_histories=[history])


def benchmark(slowdowns, stage_id="perf", **fields):
    """Return the fields of a stage that measured one case for each slowdown, and the baseline that judged them."""
    noise = random.Random(1)
    all_series = []
    measurements = []
    for number, slowdown in enumerate(slowdowns, start=1):
        series, measurement = _judged_case(f"K=4096 M={256 * number}", slowdown, noise)
        all_series.append(series)
        measurements.append(measurement)
    result = BenchmarkResult(cases=len(slowdowns), measurements=measurements, **fields)
    stage_fields = {"gpu_model": GPU, "benchmarks": {"gemm": result}}
    return stage_fields, Baseline(series={stage_id: all_series})


def _judged_case(case, slowdown, noise):
    """Return a steady history of one case, and the gate's judgement of a run that is slower by `slowdown`."""
    metric_key = {"benchmark": "gemm", "case": case, "metric": "speed", "unit": "TFLOPS"}
    usual_speed = noise.uniform(200, 600)
    history = [noise.gauss(usual_speed, usual_speed / 200) for _ in range(_HISTORY_RUNS)]
    series = Series(**metric_key, gpu=GPU, values=history)

    sample_count = _SAMPLES_OF_A_SUSPECT if slowdown > 0 else 1
    samples = [noise.gauss(usual_speed, usual_speed / 300) / (1 + slowdown) for _ in range(sample_count)]
    unjudged = Measurement(**metric_key, better="higher", samples=samples, status="unjudged")
    return series, StageBaseline.of([series], GPU).judged(unjudged, _CASES_IN_RUN, sample_count)


def finding(**fields):
    defaults = {
        "benchmark": "conv",
        "case": "layout=NHWC",
        "metric": "time",
        "unit": "ms",
        "stage": "perf",
        "gpu": GPU,
        "kind": "drift",
        "before": 1.92,
        "now": 2.01,
        "slowdown": 0.047,
        "since": START - timedelta(days=9),
        "commit": "5be1c07a91" * 4,
        "url": URL,
    }
    return Finding(**(defaults | fields))


def _pull_request_run(changes, **fields):
    """Return a run of a typical pipeline. Every stage succeeds, unless `changes` has other fields for it."""
    test_fields = {"needs": ["build"], "tests": TestCounts(total=1284, skipped=6)}
    hits = CompilerHits(tool="sccache", hits=1730, misses=212)
    usual_stages = {
        "lint": stage(start=10, seconds=48, node="cpu-02"),
        "image.rocm": stage("cached", start=10, seconds=3, reason="in its registry"),
        "build": stage(start=20, seconds=1130, needs=["image.rocm"], node="cpu-01", compiler_cache=hits),
        "test.gfx90a": stage(start=1160, seconds=610, node="gpu-03", **test_fields),
        "test.gfx942": stage(start=1170, seconds=440, node="gpu-11", **test_fields),
        "perf": stage(start=1620, seconds=720, needs=["build"], node="gpu-11"),
        "publish": stage(start=2350, seconds=95, needs=_PUBLISH_NEEDS, node="cpu-01"),
    }
    stages = {}
    for stage_id, usual_stage in usual_stages.items():
        stage_fields = dict(usual_stage)
        if usual_stage.status == "passed":
            stage_fields["log"] = f"logs/{stage_id}.log"
        stage_fields |= changes.get(stage_id, {})
        stages[stage_id] = StageResult(**stage_fields)
    facts = {"pull_request": 418, "branch": "split-k", "commit": "9f3c2ab7d0" * 4, "trigger": "pull_request"}
    return run_of(stages, **facts, **fields)


def _publish_blocked_by(need):
    """Return the fields of the stage `publish` when this need has failed."""
    blocked = stage("blocked", start=None, reason=f"{need} did not pass", needs=_PUBLISH_NEEDS)
    return dict(blocked)


# Each of the following returns a run and its baseline, which are the first two arguments of `write_report`.


def passing():
    perf_fields, baseline = benchmark([0] * 35)
    return _pull_request_run({"perf": perf_fields}), baseline


def failing():
    """Two tests fail in one stage, and another stage passes after a fault of its first node."""
    test_names = ["GemmSplitK/F16.OddK", "GemmSplitK/BF16.OddK"]
    fault = Attempt(node="gpu-07", blame="node", reason="rocminfo found no GPU", log="logs/test.gfx90a.attempt1.log")
    changes = {
        "test.gfx942": {
            "status": "failed",
            "reason": f"2 of 1284 tests failed: {', '.join(test_names)}",
            "tests": TestCounts(total=1284, failed=2, failures=test_names),
            "tail": TAIL,
            "artifacts": ["artifacts/test.gfx942/reports/gemm.xml"],
        },
        "test.gfx90a": {"faults": [fault]},
        "publish": _publish_blocked_by("test.gfx942"),
    }
    sick_node = SickNode(node=fault.node, stage="test.gfx90a", reason=fault.reason)
    return _pull_request_run(changes, sick_nodes=[sick_node]), Baseline()


def failing_with_results(folder):
    """This is `failing`, with the results of its failed stage in `folder`, and a flaky test among them."""
    run, baseline = failing()
    failed_stage = run.stages["test.gfx942"]
    output, _, _ = TAIL.partition("\n[=====")
    message = "\n".join(output.splitlines()[1:3])
    results = []
    for name in failed_stage.tests.failures:
        results.append(result(name, message=message, output=output.replace("GemmSplitK/F16.OddK", name), seconds=0.4))
    results.append(result("AllReduce.Ring", "flaky", message="it timed out after 5m", attempts=2, seconds=12))
    results += [result(f"Gemm.Case/{number}", "passed") for number in range(1281)]
    tests = stage_with_tests(folder, "test.gfx942", results).tests
    stages = {**run.stages, "test.gfx942": failed_stage.model_copy(update={"tests": tests})}
    return run.model_copy(update={"stages": stages}), baseline


def inheriting(folder):
    """A pull request has broken one test, and inherits three failures from the main branch."""
    output, _, _ = TAIL.partition("\n[=====")
    message = "\n".join(output.splitlines()[1:3])
    on_base = f"it passed on the base, {BASE[:10]}"
    results = [result("GemmSplitK/F16.OddK", message=message, output=output, on_base=on_base)]
    histories = []
    builds = {"last_passed": past_build("7c01e5a2f8" * 4), "first_failed": past_build("5be1c07a91" * 4)}
    for name in ["Conv3d.Dilated", "Conv3d.Strided", "Conv3d.Grouped"]:
        results.append(result(name, "inherited", message="the result has a NaN", base=BASE))
        histories.append(FailureHistory(stage="test.gfx942", suite="all", id=name, failed_builds=4, **builds))
    tests = stage_with_tests(folder, "test.gfx942", results).tests
    changes = {
        "test.gfx942": {"status": "failed", "reason": "1 of 4 tests failed: GemmSplitK/F16.OddK", "tests": tests},
        "publish": _publish_blocked_by("test.gfx942"),
    }
    return _pull_request_run(changes, failure_histories=histories), Baseline()


def regressing():
    """Two cases regress, one improves, one is lost and one is skipped. The main branch has an open finding."""
    lost = MetricKey(benchmark="gemm", case="K=64 M=64", metric="speed", unit="TFLOPS")
    skipped = CaseNote(case="K=7 M=1", reason="no kernel supports this problem")
    slowdowns = [0.08, 0, 0.19, -0.12] + [0] * 31
    perf_fields, baseline = benchmark(slowdowns, lost=[lost], skipped=[skipped])
    perf_fields |= {"status": "failed", "reason": failure_reason(perf_fields["benchmarks"])}
    changes = {"perf": perf_fields, "publish": _publish_blocked_by("perf")}
    return _pull_request_run(changes, findings=[finding()]), baseline


def building(source="library/src/tensor_operation_instance/gpu/gemm_universal/device_gemm_xdl_f16_f16_f16_mk_kn_mn"):
    """Return a run whose two cells have compiled files and made packages, of which only the first has a past."""
    slowest = [
        CompileTime(source=f"{source}_{number}.cpp", seconds=400 / number, main_seconds=main_seconds)
        for number, main_seconds in enumerate([310, 201, None, 120], 1)
    ]
    times = CompileTimes(count=612, seconds=18_120, slowest=slowest, trace="artifacts/build.gfx942/ninja-trace.json")
    compared_times = times.model_copy(update={"cache_hits": 7_143, "compared_seconds": 1_070, "main_seconds": 1_000})
    sizes = {
        "tests.gfx942": PackageSize(size=90_000_000, main_size=90_000_000),
        "profiler.gfx942": PackageSize(size=1_530_000_000, main_size=1_410_000_000),
    }
    stages = {
        "build.gfx942": stage(compile_times=compared_times, package_sizes=sizes),
        "build.gfx950": stage(compile_times=times, package_sizes={"profiler.gfx950": PackageSize(size=1_600_000_000)}),
    }
    return run_of(stages), Baseline()


def with_text_everywhere(text):
    """The run has `text` wherever a run can have text."""

    def text_in(*field_names):
        return dict.fromkeys(field_names, text)

    metric_key = text_in("benchmark", "case", "name", "metric", "unit")
    measurement = Measurement(
        **metric_key, better="lower", samples=[2], status="regressed", baseline=1, slowdown=1, note=text
    )
    notes = [CaseNote(**text_in("case", "name", "reason"))]
    result = BenchmarkResult(measurements=[measurement], failures=notes, skipped=notes, lost=[MetricKey(**metric_key)])
    failed_stage = stage(
        "failed",
        **text_in("reason", "node", "tail", "gpu_model"),
        log=f"logs/{text}.log",
        artifacts=[f"artifacts/{text}"],
        packages={text: []},
        tests=TestCounts(total=1, failed=1, failures=[text]),
        faults=[Attempt(blame="node", **text_in("node", "reason", "log"))],
        compiler_cache=CompilerHits(tool=text, hits=1, misses=1),
        benchmarks={text: result},
    )
    run = run_of(
        {text: failed_stage},
        **text_in("reason", "pipeline", "id", "url", "trigger", "branch", "tag", "commit", "base"),
        selected=[text],
        parameters={text: text},
        sick_nodes=[SickNode(**text_in("node", "stage", "reason"))],
        findings=[finding(**metric_key, **text_in("stage", "gpu", "split", "commit", "url"))],
    )
    series = Series(**metric_key, gpu=text, values=[1, 1])
    return run, Baseline(series={text: [series]}, problem=text)


def many_cases(slowdowns):
    perf_fields, baseline = benchmark(slowdowns)
    return run_of({"perf": stage("failed", **perf_fields)}), baseline


def many_stages(failed):
    """The run has a build and 999 cells, of which the last `failed` fail."""
    cells = 999
    stages = {"build": stage()}
    for number in range(cells):
        stage_id = f"test.shard{number}"
        fields = {"needs": ["build"], "node": "gpu-03", "log": f"logs/{stage_id}.log"}
        if number >= cells - failed:
            fields |= {"status": "failed", "reason": "exit status 1", "tail": TAIL * 20}
        stages[stage_id] = stage(start=60 + 2 * number, **fields)
    return run_of(stages), Baseline()
