"""A stage's benchmarks: each case once, then the suspects again, in the same container on the same GPU."""

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import StageFailed, Unjudged
from ci_lib.executor.benchmarks.cases import Cases, open_cases
from ci_lib.executor.body import Scene
from ci_lib.perf.judging import Gate, Tally
from ci_lib.perf.strict import objection
from ci_lib.perf.verdicts import complaint
from ci_lib.results import benchmarks
from ci_lib.results.benchmarks import BenchmarkResult
from ci_lib.results.run import Gpu


def model_of(gpus: Sequence[Gpu]) -> str:
    """What history keys this stage's figures by. Without a known card that is the processor."""
    if cards := [(gpu.arch, gpu.model, gpu.compute_units) for gpu in gpus if gpu.arch != "other"]:
        return benchmarks.gpu_model(cards)
    with suppress(OSError):
        if found := re.search(r"(?m)^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return " ".join(found[1].split())
    return platform.machine()


def measure(scene: Scene) -> None:
    """What was measured stays in the stage's result, however this ends."""
    gpu, baseline, forbidden = model_of(scene.gpus), scene.plan.baseline, None
    gate = Gate.of(None if baseline.problem else baseline.series.get(scene.job.id, ()), gpu)
    # Each of them could raise a false alarm, so the gate must know how many there are.
    judged = len(gate.expected(scene.job.stage.benchmarks))
    results: dict[str, BenchmarkResult] = {}
    scene.found.update(gpu_model=gpu, benchmarks=results)
    for name in scene.job.stage.benchmarks:
        tally, finished = Tally(name, gate), False
        with open_cases(scene, name, gpu) as cases:
            try:
                _measure_until_sure(scene, name, cases, tally, judged)
                finished = True
            finally:
                results[name] = tally.result(finished=finished)
        forbidden = forbidden or cases.output.forbidden
    if reason := complaint(results) or forbidden:
        raise StageFailed(reason)
    for name, result in results.items():
        if scene.job.stage.benchmarks[name].timed and result.skipped and not result.measurements:
            raise StageFailed(f"{name} measured nothing: every result was skipped ({result.skipped[0].reason})")
    if baseline.problem and any(result.measurements for result in results.values()):
        raise Unjudged(f"the benchmarks were measured but not judged: {baseline.problem}")
    findings = [each for each in baseline.findings if (each.stage, each.gpu) == (scene.job.id, gpu)]
    for name, benchmark in scene.job.stage.benchmarks.items():
        if benchmark.strict and benchmark.timed and (reason := objection(name, results[name], findings)):
            raise StageFailed(reason)


def _measure_until_sure(scene: Scene, name: str, cases: Cases, tally: Tally, judged: int) -> None:
    remeasure = scene.job.stage.benchmarks[name].remeasure
    most_samples = None if remeasure is None else remeasure + 1
    pending, verb = list(cases.by_text), "case"
    while pending:
        spent = set()
        for number, text in enumerate(pending, 1):
            scene.log.begin(f"{name}: {verb} {number} of {len(pending)}{text and ': '}{text[:200]}")
            if not tally.add(text, cases.run(cases.by_text[text])):
                spent.add(text)  # or it would be asked for again and again
        suspects = {each.case for each in tally.judge(max(judged, len(tally.measurements)), most_samples)}
        pending = [text for text in pending if text in suspects and text not in spent]
        verb = "measuring again, suspect"
    tally.judge_as_they_are(max(judged, len(tally.measurements)))
