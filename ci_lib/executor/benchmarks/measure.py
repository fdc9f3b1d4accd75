"""Runs a stage's benchmarks: each case once, and then the suspects again and on the base, all on the same GPU."""

import platform
import re
from collections.abc import Mapping
from pathlib import Path

from ci_lib.errors import HistoryUnavailable, StageFailed
from ci_lib.executor.benchmarks.cases import CaseRunner, case_heading, open_case_runner
from ci_lib.executor.benchmarks.on_base import BaseStage, open_base_stage
from ci_lib.executor.context import StageContext
from ci_lib.gpu.identify import identify_card
from ci_lib.perf.formats.model import Row
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.paired_gate import GateSettings, PairedGate
from ci_lib.perf.strict import strict_failure_reason
from ci_lib.perf.verdicts import describe_odd_node, failure_reason
from ci_lib.results.benchmarks import BenchmarkResult, gpu_model

_PROCESSOR_MODEL = re.compile(r"(?m)^model name\s*:\s*(?P<model>.+)")


def hardware_name(context: StageContext) -> str:
    """Return the name that history keeps a stage's figures under: that of its GPUs, or else of its processor."""
    known_cards = [(gpu.arch, gpu.model, gpu.compute_units) for gpu in context.gpus if gpu.arch != "other"]
    if known_cards:
        return gpu_model(known_cards)
    request = context.job.stage.gpu
    if request and request.identify:
        return context.secrets.mask_name(identify_card(request.identify, context.session, context.deadline))
    return processor_name()


def processor_name() -> str:
    try:
        match = _PROCESSOR_MODEL.search(Path("/proc/cpuinfo").read_text())
    except OSError:
        match = None
    if match is None:
        return platform.machine()
    return " ".join(match["model"].split())


def measure(context: StageContext) -> None:
    """Run and judge the stage's benchmarks, and raise unless they pass.

    Whatever was measured stays in the stage's record, however this ends.
    """
    gpu = hardware_name(context)
    baseline = _stage_baseline(context, gpu)
    results: dict[str, BenchmarkResult] = {}
    context.record.gpu_model = gpu
    context.record.benchmarks = results

    # These fail the stage although no case has failed.
    other_reasons = []
    with open_base_stage(context, gpu) as base_stage:
        for name, benchmark in context.job.stage.benchmarks.items():
            collector = SampleCollector(name, baseline)
            finished = False
            with open_case_runner(context, name, gpu) as runner:
                try:
                    _measure_benchmark(context, runner, collector, base_stage)
                    collector.add_failures(runner.missing_files())
                    collector.require_steady_names(benchmark)
                    finished = True
                finally:
                    results[name] = collector.result(finished=finished)
            if runner.log.forbidden:
                other_reasons.append(runner.log.forbidden)
            if reason := collector.why_nothing_ran():
                other_reasons.append(f"{name} {reason}")

    if reason := failure_reason(results):
        raise StageFailed(reason)
    if other_reasons:
        raise StageFailed(other_reasons[0])
    _require_history(context, results)
    _require_strict_benchmarks_to_pass(context, results, gpu)


def _stage_baseline(context: StageContext, gpu: str) -> StageBaseline:
    baseline = context.plan.baseline
    if baseline.problem:
        return StageBaseline(series=None)
    return StageBaseline.of(baseline.series.get(context.job.id, ()), gpu)


def _measure_benchmark(
    context: StageContext, runner: CaseRunner, collector: SampleCollector, base_stage: BaseStage | None
) -> None:
    """Run the cases of one benchmark, here and on the base, until the gate has a verdict on each."""
    name = collector.benchmark

    def run_case(case: str, purpose: str) -> list[Row]:
        context.log.begin(case_heading(name, purpose, case))
        return runner.run(case)

    remeasure = context.job.stage.benchmarks[name].remeasure
    settings = GateSettings(
        expected_results=len(collector.baseline.expected(context.job.stage.benchmarks)),
        most_samples=None if remeasure is None else remeasure + 1,
        excuses_main=context.plan.is_change,
    )
    base = base_stage.benchmark(name) if base_stage else None
    PairedGate(collector, settings, run_case).measure(list(runner.cases), base)
    if collector.odd_node:
        context.log.note(f"{context.settings.node}: {describe_odd_node(name, collector.odd_node)}")


def _require_history(context: StageContext, results: Mapping[str, BenchmarkResult]) -> None:
    """Raise a fault if there is something to judge, and the plan could not read the history to judge it by."""
    problem = context.plan.baseline.problem
    if problem and any(result.measurements for result in results.values()):
        raise HistoryUnavailable(f"the benchmarks were measured but not judged: {problem}")


def _require_strict_benchmarks_to_pass(context: StageContext, results: Mapping[str, BenchmarkResult], gpu: str) -> None:
    all_findings = context.plan.baseline.findings
    findings = [finding for finding in all_findings if finding.stage == context.job.id and finding.gpu == gpu]
    for name, benchmark in context.job.stage.benchmarks.items():
        if not (benchmark.strict and benchmark.timed):
            continue
        if reason := strict_failure_reason(name, results[name], findings):
            raise StageFailed(reason)
