"""Turns the summary of one call of ckProfiler, or of one of CK's examples, into a row."""

import re
from collections.abc import Mapping

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.text import NUMBER, excerpt

NO_KERNEL = "no result: no kernel supports this problem"
# The ways in which CK says that a kernel computed the wrong answer.
WRONG_ANSWER = re.compile(
    r"Incorrect results|max err:|Fail [Ii]nfo:|erification:? FAIL|failed verification|Number of incorrect values: [1-9]"
    r"|valid:n|verification result is: ?fail"
)
# How a summary of one line starts. Some operations print no words before the problem.
SUMMARY_START = re.compile(r"[Bb]est [Pp]erf|ALayout = |N = \d+ C = |length = .*, best perf = ")
# The start of the one line that the example for fused multi-head attention (FMHA) prints: "[fp16|batch|bhsd] b:1".
FMHA_LINE = re.compile(r"\[\w+\|\w+\|[\w-]+\] b:\d")
# The start of the summary of CK Tile's GEMM examples, which check their answer after it.
TILE_GEMM_START = "Run Gemm kernel with "

# A time, TFlops if the operation computes anything, GB/s, and then the kernel's name.
_FIGURES = rf" *({NUMBER}) ms, +(?:({NUMBER}) TFlops, +)?({NUMBER}) GB/s,? *(.*)"
# A summary describes the problem, if at all, before its figures.
_SUMMARY_FIGURES = re.compile(rf"(?:[Pp]erf ?[:=]| :|,){_FIGURES}")
_LONGEST_LEAD_TO_UNIT = 48
# These stand among the problem's sizes, but describe the search and its winner, and so may change between runs.
_TUNING = re.compile(r" (KBatch|Grid_size|Stream-K selection strategy|num_kernel) = (-?\d+)")
# Its groups are the arguments of `problem_name`.
_GEMM_PROBLEM = re.compile(
    r"(?:datatype = *(\S+) +)?ALayout = *(\w+) +BLayout = *(\w+) +M = (\d+) N = (\d+) K = (\d+)"
    r" StrideA = (-?\d+) StrideB = (-?\d+) Stride[CE] = (-?\d+)"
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


def summary(line: str, line_number: int) -> Row:
    """Read a summary of one line.

    That is ckProfiler's `Best Perf` in any of its spellings, with or without a problem, or an example's `Perf:`.
    """
    # Looking only near the first unit is much faster than searching the whole description.
    first_unit = line.find(" ms,")
    figures = _SUMMARY_FIGURES.search(line, max(0, first_unit - _LONGEST_LEAD_TO_UNIT))
    # A second set of figures shows that two lines have run together.
    if figures is None or " GB/s" in figures[4]:
        return Row(failure=f"cannot read the result: {excerpt(line)}", line=line_number)
    ms, tflops, gbps, kernel = figures.groups()
    description = line[: figures.start()]

    notes = [kernel.strip()] + [f"{setting} {value}" for setting, value in _TUNING.findall(description)]
    note = ", ".join(filter(None, notes))
    return _measured_row(name_of_problem(description), ms, tflops, gbps, note, line_number)


def name_of_problem(description: str) -> str:
    """Return the name of a result from the words that describe its problem. It is empty if there are none."""
    problem = description.removeprefix("Best Perf for ").removeprefix(TILE_GEMM_START)
    problem = problem.removesuffix("Best ").removesuffix("best ")
    problem = _TUNING.sub("", problem).strip(", ")
    if gemm := _GEMM_PROBLEM.fullmatch(problem):
        return problem_name(*gemm.groups())
    return " ".join(problem.split()).replace(" = ", "=")


def block_summary(fields: Mapping[str, str], line_number: int, *, has_rates: bool) -> Row:
    """Read a summary from the `key: value` lines that follow `Best configuration parameters:`.

    `has_rates` is false for an operation that prints only times, as CK Tile's convolutions do.
    """
    figures = {}
    for key, value in fields.items():
        if match := _LEADING_NUMBER.match(value):
            figures[key] = match[0]

    required = ["avg_time"]
    if has_rates:
        required.append("GB/s")
    if "tflops" in fields:
        required.append("tflops")
    missing = [key for key in required if key not in figures]
    if missing:
        return Row(failure=f"the summary has no number for {' or '.join(missing)}", line=line_number)

    kernel = fields.get("name", "")
    if "GB/s" not in figures:
        time = Reading("ms", float(figures["avg_time"]), "ms", "lower")
        return Row(readings=(time,), note=kernel, line=line_number)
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
