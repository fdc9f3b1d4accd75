"""hipTensor's result tables. They are not CSV: lists hold bare commas, and a row may be wider than its header."""

import math
import re
from collections.abc import Iterator

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import NUMBER, excerpt
from ci_lib.results.benchmarks import Better

_LOG = re.compile(r"\[\d+\]\[[^\]]*\]\[hipTensor\].*")
_RESULTS = ("BENCH", "PASSED", "FAILED", "SKIPPED")
_RATES: dict[str, tuple[str, str, Better]] = {
    "tflops/s": ("tflops", "TFlops", "higher"),
    "gbytes/s": ("gbps", "GB/s", "higher"),
}


def _rows(request: Request) -> Iterator[Row]:
    header: list[str] = []
    for number, whole in request.text.lines():
        line = _LOG.sub("", whole).strip(" \t,")
        if failure := _failure_in(line):
            yield Row(failure=failure, line=number)
        elif "elapsedms" in line.lower() and "elapsedms" in (names := _fields(line.lower())):
            header = names
        elif "," in line and (line.startswith(("HIP_", "HIPTENSOR_")) or line.rpartition(",")[2].strip() in _RESULTS):
            yield _row(header, _fields(line), number)


def _fields(line: str) -> list[str]:
    fields: list[str] = []
    depth = 0
    for piece in "".join(line.split()).split(","):
        if depth > 0:
            fields[-1] += f",{piece}"
        else:
            fields.append(piece)
        depth += piece.count("[") - piece.count("]")
    return fields


def _row(header: list[str], fields: list[str], number: int) -> Row:
    if not header:
        return Row(failure="a result comes before any header", line=number)
    if header[-1] != "result":
        return Row(failure="the header does not end with Result, so the columns cannot be aligned", line=number)
    measured = len(header) - header.index("elapsedms")
    if fields[-1] not in _RESULTS or len(fields) <= measured:
        return Row(failure=f"a row is cut short: {excerpt(', '.join(fields))}", line=number)
    columns = ([""] * len(fields) + header)[-len(fields) :]
    problem = [field for column, field in zip(columns[:-measured], fields, strict=False) if column != "loglevel"]
    name = " ".join(re.sub(r"^HIP(?:TENSOR)?_", "", field) for field in problem)
    if fields[-1] == "SKIPPED":
        return Row(name, skipped="hipTensor skipped it", line=number)
    if fields[-1] == "FAILED":
        return Row(name, failure="hipTensor marks it FAILED", line=number)
    values = {key: float(text) for key, text in zip(columns, fields, strict=True) if re.fullmatch(NUMBER, text)}
    time = Reading("ms", values.get("elapsedms", math.nan), "ms", "lower")
    rates = [
        Reading(metric, values[column], unit, better, gated=False)
        for column, (metric, unit, better) in _RATES.items()
        if math.isfinite(values.get(column, math.nan))
    ]
    return Row(name, (time, *rates), line=number)


def _failure_in(line: str) -> str | None:
    return f"a test failed: {excerpt(line)}" if line.startswith("[  FAILED  ]") else crash_in(line)


READER = Reader(_rows, _failure_in, signature=r", [Ee]lapsedMs, |\]\[hipTensor\]\[")
