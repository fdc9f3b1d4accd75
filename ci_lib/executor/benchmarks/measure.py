"""A stage's benchmarks: each case once, then the suspects again, in the same container on the same GPU."""

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import HistoryUnavailable, StageFailed
from ci_lib.executor.benchmarks.cases import Cases, open_cases
from ci_lib.executor.context import StageContext
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.strict import strict_failure_reason
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results import benchmarks
from ci_lib.results.benchmarks import BenchmarkResult
from ci_lib.results.run import GpuInfo


def hardware_name(gpus: Sequence[GpuInfo]) -> str:
    """What history keys this stage's figures by. Without a known card that is the processor."""
    if cards := [(gpu.arch, gpu.model, gpu.compute_units) for gpu in gpus if gpu.arch != "other"]:
        return benchmarks.gpu_model(cards)
    with suppress(OSError):
        if found := re.search(r"(?m)^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return " ".join(found[1].split())
    return platform.machine()


def measure(context: StageContext) -> None:
    """What was measured stays in the stage's result, however this ends."""
    gpu, baseline, forbidden = hardware_name(context.gpus), context.plan.baseline, None
    gate = StageBaseline.of(None if baseline.problem else baseline.series.get(context.job.id, ()), gpu)
    # Each of them could raise a false alarm, so the gate must know how many there are.
    judged = len(gate.expected(context.job.stage.benchmarks))
    results: dict[str, BenchmarkResult] = {}
    context.record.gpu_model = gpu
    context.record.benchmarks = results
    for name in context.job.stage.benchmarks:
        collector, finished = SampleCollector(name, gate), False
        with open_cases(context, name, gpu) as cases:
            try:
                _measure_until_sure(context, name, cases, collector, judged)
                finished = True
            finally:
                results[name] = collector.result(finished=finished)
        forbidden = forbidden or cases.output.forbidden
    if reason := failure_reason(results) or forbidden:
        raise StageFailed(reason)
    for name, result in results.items():
        if context.job.stage.benchmarks[name].timed and result.skipped and not result.measurements:
            raise StageFailed(f"{name} measured nothing: every result was skipped ({result.skipped[0].reason})")
    if baseline.problem and any(result.measurements for result in results.values()):
        raise HistoryUnavailable(f"the benchmarks were measured but not judged: {baseline.problem}")
    findings = [each for each in baseline.findings if (each.stage, each.gpu) == (context.job.id, gpu)]
    for name, benchmark in context.job.stage.benchmarks.items():
        if benchmark.strict and benchmark.timed and (reason := strict_failure_reason(name, results[name], findings)):
            raise StageFailed(reason)


def _measure_until_sure(
    context: StageContext, name: str, cases: Cases, collector: SampleCollector, judged: int
) -> None:
    remeasure = context.job.stage.benchmarks[name].remeasure
    most_samples = None if remeasure is None else remeasure + 1
    pending, verb = list(cases.by_text), "case"
    while pending:
        spent = set()
        for number, text in enumerate(pending, 1):
            context.log.begin(f"{name}: {verb} {number} of {len(pending)}{text and ': '}{text[:200]}")
            if not collector.add(text, cases.run(cases.by_text[text])):
                spent.add(text)  # or it would be asked for again and again
        suspects = {each.case for each in collector.judge(max(judged, len(collector.measurements)), most_samples)}
        pending = [text for text in pending if text in suspects and text not in spent]
        verb = "measuring again, suspect"
    collector.judge_final(max(judged, len(collector.measurements)))
