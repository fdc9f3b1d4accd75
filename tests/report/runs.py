"""Synthetic runs. Nothing here was measured: the values are seeded noise, judged by the real gate."""

import random
from datetime import datetime, timedelta, timezone

from ci_lib.perf.judging import StageBaseline
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, CaseNote, Finding, Measurement, MetricKey, Series
from ci_lib.results.run import Attempt, CompilerHits, RunResult, SickNode, StageResult, TestCounts, overall_status

START = datetime(2026, 3, 2, 9, 30, tzinfo=timezone.utc)
URL = "https://jenkins.example.com/job/kernels/job/PR-418/7/"
GPU = "gfx942 (304 CUs)"
TAIL = """\
[ RUN      ] GemmSplitK/F16.OddK
test/gemm/split_k.cpp:88: Failure
Expected: max_error <= 0.001, actual: 0.0625 at C[127, 3]
[  FAILED  ] GemmSplitK/F16.OddK (412 ms)
[==========] 1284 tests from 41 test suites ran. (431877 ms total)
[  PASSED  ] 1282 tests."""


def stage(status="passed", start=0, seconds=60, **fields):
    started = None if start is None else START + timedelta(seconds=start)
    return StageResult(status=status, started=started, seconds=seconds if started else 0, **fields)


def run_of(stages, **fields):
    facts = {"pipeline": "kernels", "id": "synthetic example", "url": URL, "started": START, "seconds": 2460}
    return RunResult(**{"status": overall_status(stages), "stages": stages, **facts, **fields})


def benchmark(slowdowns, stage_id="perf", **fields):
    """One case for each slowdown, and the baseline that judged them."""
    noise = random.Random(1)
    series, measurements = [], []
    for number, slowdown in enumerate(slowdowns):
        known = {"benchmark": "gemm", "case": f"K=4096 M={256 * (number + 1)}", "metric": "speed", "unit": "TFLOPS"}
        usual = noise.uniform(200, 600)
        series.append(Series(**known, gpu=GPU, values=[noise.gauss(usual, usual / 200) for _ in range(30)]))
        samples = [noise.gauss(usual, usual / 300) / (1 + slowdown) for _ in range(6 if slowdown > 0 else 1)]
        measured = Measurement(**known, better="higher", samples=samples, status="unjudged")
        measurements.append(StageBaseline.of(series[-1:], GPU).judged(measured, 50, len(samples)))
    result = BenchmarkResult(cases=len(slowdowns), measurements=measurements, **fields)
    return {"gpu_model": GPU, "benchmarks": {"gemm": result}}, Baseline(series={stage_id: series})


def finding(**fields):
    case = {"benchmark": "conv", "case": "layout=NHWC", "metric": "time", "unit": "ms", "stage": "perf", "gpu": GPU}
    values = {"kind": "drift", "before": 1.92, "now": 2.01, "slowdown": 0.047, "since": START - timedelta(days=9)}
    return Finding(**{**case, **values, "commit": "5be1c07a91" * 4, "url": URL, **fields})


def _pipeline(changes, **fields):
    tests = {"needs": ["build"], "tests": TestCounts(total=1284, skipped=6)}
    hits = CompilerHits(tool="sccache", hits=1730, misses=212)
    stages = {
        "lint": stage(start=10, seconds=48, node="cpu-02"),
        "image.rocm": stage("cached", 10, 3, reason="in its registry"),
        "build": stage(start=20, seconds=1130, needs=["image.rocm"], node="cpu-01", compiler_cache=hits),
        "test.gfx90a": stage(start=1160, seconds=610, node="gpu-03", **tests),
        "test.gfx942": stage(start=1170, seconds=440, node="gpu-11", **tests),
        "perf": stage(start=1620, seconds=720, needs=["build"], node="gpu-11"),
        "publish": stage(start=2350, seconds=95, needs=["lint", "test.gfx90a", "test.gfx942", "perf"], node="cpu-01"),
    }
    for id_, each in stages.items():
        log = {"log": f"logs/{id_}.log"} if each.status == "passed" else {}
        stages[id_] = StageResult(**{**dict(each), **log, **changes.get(id_, {})})
    facts = {"pull_request": 418, "branch": "split-k", "commit": "9f3c2ab7d0" * 4, "trigger": "pull_request"}
    return run_of(stages, **facts, **fields)


def _blocked(need):
    return dict(
        stage("blocked", None, reason=f"{need} did not pass", needs=["lint", "test.gfx90a", "test.gfx942", "perf"])
    )


def passing():
    measured, baseline = benchmark([0] * 35)
    return _pipeline({"perf": measured}), baseline


def failing():
    names = ["GemmSplitK/F16.OddK", "GemmSplitK/BF16.OddK"]
    fault = Attempt(node="gpu-07", blame="node", reason="rocminfo found no GPU", log="logs/test.gfx90a.attempt1.log")
    failed = {
        "status": "failed",
        "reason": f"2 of 1284 tests failed: {', '.join(names)}",
        "tests": TestCounts(total=1284, failed=2, failures=names),
        "tail": TAIL,
        "artifacts": ["artifacts/test.gfx942/reports/gemm.xml"],
    }
    changes = {"test.gfx942": failed, "test.gfx90a": {"faults": [fault]}, "publish": _blocked("test.gfx942")}
    sick = SickNode(node=fault.node, stage="test.gfx90a", reason=fault.reason)
    return _pipeline(changes, sick_nodes=[sick]), Baseline()


def regressing():
    lost = MetricKey(benchmark="gemm", case="K=64 M=64", metric="speed", unit="TFLOPS")
    skipped = CaseNote(case="K=7 M=1", reason="no kernel supports this problem")
    measured, baseline = benchmark([0.08, 0, 0.19, -0.12, *[0] * 31], lost=[lost], skipped=[skipped])
    failed = {"status": "failed", "reason": failure_reason(measured["benchmarks"]), **measured}
    return _pipeline({"perf": failed, "publish": _blocked("perf")}, findings=[finding()]), baseline


def saying(text):
    """A run that has `text` wherever a run has text."""
    case = dict.fromkeys(("benchmark", "case", "name", "metric", "unit"), text)
    figures = {"better": "lower", "samples": [2], "status": "regressed", "baseline": 1, "slowdown": 1, "note": text}
    remarks = [CaseNote(case=text, name=text, reason=text)]
    result = BenchmarkResult(
        measurements=[Measurement(**case, **figures)], failures=remarks, skipped=remarks, lost=[MetricKey(**case)]
    )
    failed = stage(
        "failed",
        **dict.fromkeys(("reason", "node", "tail", "gpu_model"), text),
        log=f"logs/{text}.log",
        artifacts=[f"artifacts/{text}"],
        packages={text: []},
        tests=TestCounts(total=1, failed=1, failures=[text]),
        faults=[Attempt(node=text, blame="node", reason=text, log=text)],
        compiler_cache=CompilerHits(tool=text, hits=1, misses=1),
        benchmarks={text: result},
    )
    run = run_of(
        {text: failed},
        **dict.fromkeys(("reason", "pipeline", "id", "url", "trigger", "branch", "tag", "commit", "base"), text),
        selected=[text],
        parameters={text: text},
        sick_nodes=[SickNode(node=text, stage=text, reason=text)],
        findings=[finding(**case, stage=text, gpu=text, split=text, commit=text, url=text)],
    )
    return run, Baseline(series={text: [Series(**case, gpu=text, values=[1, 1])]}, problem=text)


def many_cases(slowdowns):
    measured, baseline = benchmark(slowdowns)
    return run_of({"perf": stage("failed", **measured)}), baseline


def many_stages(failed):
    """A build and 999 cells, of which the last `failed` fail."""
    stages = {"build": stage()}
    for number in range(999):
        outcome = {"status": "failed", "reason": "exit status 1", "tail": TAIL * 20} if number >= 999 - failed else {}
        id_ = f"test.shard{number}"
        stages[id_] = stage(start=60 + 2 * number, needs=["build"], node="gpu-03", log=f"logs/{id_}.log", **outcome)
    return run_of(stages), Baseline()
