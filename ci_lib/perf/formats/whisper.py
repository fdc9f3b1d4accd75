"""The log of ONNX Runtime's Whisper benchmark: a row for each phase.

The benchmark prepares its input in one or two phases, and then evaluates the model. Each phase prints a heading, and
then its figures, one to a line.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ci_lib.perf.formats.checks import as_failure
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import NUMBER, excerpt

_PHASE = re.compile(r"(?P<preparation>Load audio|Feature extraction):|Evaluating (?P<engine>ONNX Runtime|PyTorch)")
_FIRST_PHASE = "Load audio"
_NEVER_EVALUATED = "the model was never evaluated"

_LATENCY = re.compile(rf"Latency: +({NUMBER}) s\b")
_THROUGHPUT = re.compile(rf"Throughput: +({NUMBER}) qps")
_GPU_MEMORY = re.compile(rf"'max_used_MB': *({NUMBER})")
_CPU_MEMORY = re.compile(rf"CPU memory usage: .*peak=({NUMBER}) MB")

# In each of these cases ONNX Runtime only warns, and does the work with another execution provider, such as the CPU.
_PROVIDER_FALLBACK = re.compile(
    # The provider is not in this build.
    r"Specified provider '\w+' is not in available"
    # Its libraries do not load.
    r"|Failed to create \w+ExecutionProvider"
    # It failed, and the session was made anew.
    r"|Falling back to \[.* and retrying"
)


def _read_rows(request: Request) -> Iterator[Row]:
    phase: Row | None = None
    # The input has been prepared, and no model has run on it yet.
    awaits_evaluation = False
    for line_number, line in request.text.lines():
        if failure := _failure_in(line):
            yield Row(failure=failure, line=line_number)
        elif heading := _PHASE.search(line):
            yield from _end_phase(phase)
            if awaits_evaluation and heading["preparation"] == _FIRST_PHASE:
                yield Row(failure=_NEVER_EVALUATED, line=line_number)
            phase = Row(heading["preparation"] or heading["engine"], line=line_number)
            awaits_evaluation = heading["preparation"] is not None
        elif phase:
            reading = _reading_in(line)
            if reading is None:
                continue
            if _has_metric(phase, reading.metric):
                # The phase is being repeated without a new heading.
                yield from _end_phase(phase)
                phase = Row(phase.name, line=line_number)
            phase = replace(phase, readings=(*phase.readings, reading))
    yield from _end_phase(phase)
    if awaits_evaluation:
        yield Row(failure=_NEVER_EVALUATED)


def _end_phase(phase: Row | None) -> Iterator[Row]:
    """Yield the row of the phase that has just ended, if one had begun."""
    if phase is None:
        return
    if _has_metric(phase, "latency"):
        yield phase
    else:
        yield as_failure(phase, "it ended without a latency")


def _has_metric(row: Row, metric: str) -> bool:
    return any(reading.metric == metric for reading in row.readings)


def _reading_in(line: str) -> Reading | None:
    if latency := _LATENCY.search(line):
        return Reading("latency", float(latency[1]), "s", "lower")
    if throughput := _THROUGHPUT.search(line):
        return Reading("throughput", float(throughput[1]), "qps", "higher", gated=False)
    if "GPU memory usage" in line:
        # The line lists every GPU twice: as it was before the run, and at its peak.
        _, _, at_peak = line.partition("peak=")
        peaks = [float(megabytes) for megabytes in _GPU_MEMORY.findall(at_peak)]
        if peaks:
            return Reading("gpu_memory", max(peaks), "MB", "lower", gated=False)
    if cpu_memory := _CPU_MEMORY.search(line):
        return Reading("cpu_memory", float(cpu_memory[1]), "MB", "lower", gated=False)
    return None


def _failure_in(line: str) -> str | None:
    if fallback := _PROVIDER_FALLBACK.search(line):
        return f"it fell back to another provider: {excerpt(line[fallback.start() :])}"
    if line.startswith("Traceback (most recent call"):
        return "crashed with a Python traceback"
    return crash_in(line)


READER = Reader(
    rows=_read_rows,
    failure_in=_failure_in,
    signature=r"Load audio: |Evaluating (?:ONNX Runtime|PyTorch)\.\.\.",
    uses_both_streams=True,
)
