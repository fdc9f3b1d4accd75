"""Turns the summary of one call of ckProfiler, or of one of CK's examples, into a row."""

import re
from collections.abc import Mapping

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.text import NUMBER, excerpt

NO_KERNEL = "no result: no kernel supports this problem"
# The ways in which CK says that a kernel computed the wrong answer.
WRONG_ANSWER = re.compile(r"Incorrect results|max err:|Fail [Ii]nfo:|erification:? FAILED|valid:n")
# The start of the one line that the example for fused multi-head attention (FMHA) prints: "[fp16|batch|bhsd] b:1".
FMHA_LINE = re.compile(r"\[\w+\|\w+\|[\w-]+\] b:\d")

# A time, TFlops if the operation computes anything, GB/s, and then the kernel's name.
_FIGURES = rf" *({NUMBER}) ms, +(?:({NUMBER}) TFlops, +)?({NUMBER}) GB/s,? *(.*)"
_PLAIN_SUMMARY = re.compile(rf"(?:Best [Pp]erf ?[:=]|Perf:){_FIGURES}")
# The first nine groups are the arguments of `problem_name`.
_GEMM_SUMMARY = re.compile(
    r"(?:Best Perf for datatype = *(\S+) +)?ALayout = *(\w+) +BLayout = *(\w+) +M = (\d+) N = (\d+) K = (\d+)"
    rf" StrideA = (-?\d+) StrideB = (-?\d+) StrideC = (-?\d+)(?: KBatch = (-?\d+))? :{_FIGURES}"
)
_FMHA_FIGURES = re.compile(f",{_FIGURES}")
_FMHA_SETTING = re.compile(r"(?!valid:)\w+:\S+")
_LEADING_NUMBER = re.compile(NUMBER)


def problem_name(
    datatype: str,
    a_layout: str,
    b_layout: str,
    m: int | str,
    n: int | str,
    k: int | str,
    stride_a: int | str,
    stride_b: int | str,
    stride_c: int | str,
) -> str:
    """Return the name of a GEMM's result, from the words of its summary."""
    # ckProfiler prints no datatype for fp8.
    datatype = datatype or "fp8"
    return f"{datatype} {a_layout}/{b_layout} M={m} N={n} K={k} strides={stride_a},{stride_b},{stride_c}"


def summary(line: str, number: int) -> Row:
    """Read a summary of one line, whose line number is `number`.

    That is ckProfiler's `Best Perf` in any of its spellings, with or without a GEMM's problem, or an example's `Perf:`.
    """
    if match := _GEMM_SUMMARY.match(line):
        *problem, k_batch, ms, tflops, gbps, kernel = match.groups()
        note = kernel
        if k_batch:
            note = f"{kernel}, KBatch {k_batch}".lstrip(", ")
        return _measured_row(problem_name(*problem), ms, tflops, gbps, note, number)
    if match := _PLAIN_SUMMARY.match(line):
        ms, tflops, gbps, kernel = match.groups()
        return _measured_row("", ms, tflops, gbps, kernel, number)
    return Row(failure=f"cannot read the result: {excerpt(line)}", line=number)


def block_summary(fields: Mapping[str, str], line_number: int) -> Row:
    """Read a summary from the `key: value` lines that follow `Best configuration parameters:`."""
    figures = {}
    for key, value in fields.items():
        if match := _LEADING_NUMBER.match(value):
            figures[key] = match[0]

    required = ["avg_time", "GB/s"]
    if "tflops" in fields:
        required.append("tflops")
    missing = [key for key in required if key not in figures]
    if missing:
        return Row(failure=f"the summary has no number for {' or '.join(missing)}", line=line_number)

    kernel = fields.get("name", "")
    return _measured_row("", figures["avg_time"], figures.get("tflops"), figures["GB/s"], kernel, line_number)


def fmha_summary(line: str, line_number: int) -> Row:
    """Read the line of an FMHA call: its settings, which name the result, and then its kernels and its figures."""
    figures = _FMHA_FIGURES.search(line)
    description = line[: figures.start()] if figures else line
    first_setting, *fields = description.split(", ")
    settings = [field for field in fields if _FMHA_SETTING.fullmatch(field)]
    name = ", ".join([first_setting, *settings])

    if figures:
        ms, tflops, gbps, _ = figures.groups()
        kernels = ", ".join(field for field in fields if field not in settings)
        return _measured_row(name, ms, tflops, gbps, kernels, line_number)
    if "valid:y" in line:
        return Row(name, line=line_number)
    if "not supported" in line:
        return Row(name, failure=NO_KERNEL, line=line_number)
    return Row(name, failure="the call ended without a result", line=line_number)


def _measured_row(name: str, ms: str, tflops: str | None, gbps: str, note: str, line_number: int) -> Row:
    """Return a row in which the gate judges one rate: TFlops if there are any, and otherwise the bandwidth."""
    milliseconds = float(ms)
    # A time only repeats the rate. But as a gated reading, a zero fails a timed case even if its rate looks sound.
    time = Reading("ms", milliseconds, "ms", "lower", gated=milliseconds == 0)
    bandwidth = Reading("gbps", float(gbps), "GB/s", "higher", gated=tflops is None)

    readings: tuple[Reading, ...]
    if tflops is None:
        rate = bandwidth
        readings = (time, bandwidth)
    else:
        rate = Reading("tflops", float(tflops), "TFlops", "higher")
        readings = (time, rate, bandwidth)

    if rate.value == 0 and bandwidth.value == 0:
        return Row(name, failure="the summary is zero: no kernel supports this problem", line=line_number)
    return Row(name, readings, note=note.strip(), line=line_number)
