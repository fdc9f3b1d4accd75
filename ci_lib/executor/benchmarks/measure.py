"""Runs a stage's benchmarks: each case once, and then the suspects again, in the same container on the same GPU."""

import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_lib.errors import HistoryUnavailable, StageFailed
from ci_lib.executor.benchmarks.cases import CaseRunner, open_case_runner
from ci_lib.executor.context import StageContext
from ci_lib.gpu.identify import identify_card
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.strict import strict_failure_reason
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results.benchmarks import BenchmarkResult, gpu_model

_PROCESSOR_MODEL = re.compile(r"(?m)^model name\s*:\s*(?P<model>.+)")
_LONGEST_CASE_IN_HEADING = 200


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
    # Each of these could raise a false alarm, so the gate must know how many there are.
    expected_count = len(baseline.expected(context.job.stage.benchmarks))

    results: dict[str, BenchmarkResult] = {}
    context.record.gpu_model = gpu
    context.record.benchmarks = results

    # These fail the stage although no case has failed.
    other_reasons = []
    for name, benchmark in context.job.stage.benchmarks.items():
        collector = SampleCollector(name, baseline)
        finished = False
        with open_case_runner(context, name, gpu) as runner:
            try:
                _measure_until_decided(context, name, runner, collector, expected_count)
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


def _measure_until_decided(
    context: StageContext, name: str, runner: CaseRunner, collector: SampleCollector, expected_count: int
) -> None:
    """Run every case once, and then the suspects in rounds, until the gate has cleared or confirmed each of them."""
    remeasure = context.job.stage.benchmarks[name].remeasure
    most_samples = None if remeasure is None else remeasure + 1

    def judged_count() -> int:
        return max(expected_count, len(collector.measurements))

    pending = list(runner.cases)
    heading = f"{name}: case"
    while pending:
        # A case that gave no usable sample is dropped, or it would be asked for again and again.
        productive_cases = _run_round(context, runner, collector, pending, heading)
        suspects = collector.judge(judged_count(), most_samples)
        suspect_cases = {measurement.case for measurement in suspects}
        pending = [case for case in productive_cases if case in suspect_cases]
        heading = f"{name}: measuring again, suspected slowdown"
    collector.judge_final(judged_count())


def _run_round(
    context: StageContext, runner: CaseRunner, collector: SampleCollector, cases: Sequence[str], heading: str
) -> list[str]:
    """Run each of these cases once, and return those that gave a sample that the collector could use."""
    productive_cases = []
    for number, case in enumerate(cases, 1):
        progress = f"{heading} {number} of {len(cases)}"
        if case:
            progress += f": {case[:_LONGEST_CASE_IN_HEADING]}"
        context.log.begin(progress)

        rows = runner.run(case)
        if collector.add(case, rows):
            productive_cases.append(case)
    return productive_cases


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
