"""hipTensor's tables of results.

They look like CSV, and are not: a list may hold bare commas, and a row may be wider than its header. So a row is
aligned with the header from the right, where `elapsedMs` starts the measurements and `Result` ends them.

hipTensor 2 separates the items of a list by spaces instead, which a result's name does not keep.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import NUMBER, excerpt

# The library's own log messages, which may start in the middle of a line.
_LOG_MESSAGE = re.compile(r"\[\d+\]\[[^\]]*\]\[hipTensor\].*")
_ENUM_PREFIX = re.compile(r"^HIP(?:TENSOR)?_")
_SPACE_BETWEEN_ITEMS = re.compile(r"(?<=\w) (?=\w)")
_OUTCOMES = ("BENCH", "PASSED", "FAILED", "SKIPPED")
# Headings are compared in lower case.
_TIME_HEADING = "elapsedms"
# The metric and the unit of each rate, by its heading.
_RATES = {"tflops/s": ("tflops", "TFlops"), "gbytes/s": ("gbps", "GB/s")}


def _read_rows(request: Request) -> Iterator[Row]:
    header: list[str] = []
    for line_number, raw_line in request.text.lines():
        line = _LOG_MESSAGE.sub("", raw_line).strip(" \t,")
        if failure := _failure_in(line):
            yield Row(failure=failure, line=line_number)
        elif _is_header(line):
            header = _split_fields(line.lower())
        elif _is_result(line):
            yield _row(header, _split_fields(line), line_number)


def _is_header(line: str) -> bool:
    line = line.lower()
    # The first test is the cheap one, and spares most lines the second.
    return _TIME_HEADING in line and _TIME_HEADING in _split_fields(line)


def _is_result(line: str) -> bool:
    """Return whether a line starts or ends as a result does. One that is cut short must be found too."""
    if "," not in line:
        return False
    _, _, last_field = line.rpartition(",")
    return line.startswith(("HIP_", "HIPTENSOR_")) or last_field.strip() in _OUTCOMES


def _split_fields(line: str) -> list[str]:
    """Split a line at the commas that are outside all brackets. White space within a field becomes one space."""
    pieces_by_field: list[list[str]] = []
    open_brackets = 0
    for piece in line.split(","):
        if open_brackets > 0:
            pieces_by_field[-1].append(piece)
        else:
            pieces_by_field.append([piece])
        open_brackets += piece.count("[") - piece.count("]")
    fields = [",".join(pieces) for pieces in pieces_by_field]
    return [" ".join(field.split()) for field in fields]


def _row(header: list[str], fields: list[str], line_number: int) -> Row:
    if not header:
        return Row(failure="a result comes before any header", line=line_number)
    if header[-1] != "result":
        return Row(failure="the header does not end with Result, so the columns cannot be aligned", line=line_number)

    measurement_count = len(header) - header.index(_TIME_HEADING)
    outcome = fields[-1]
    if outcome not in _OUTCOMES or len(fields) <= measurement_count:
        return Row(failure=f"a row is cut short: {excerpt(', '.join(fields))}", line=line_number)

    if any(field in _OUTCOMES for field in fields[:-1]):
        return Row(failure=f"two rows have run together: {excerpt(', '.join(fields))}", line=line_number)

    columns = _align_from_right(header, fields)
    row = _unmeasured_row(columns[:-measurement_count], line_number)
    if outcome == "SKIPPED":
        return replace(row, skipped="hipTensor skipped it")
    if outcome == "FAILED":
        return replace(row, failure="hipTensor marks it FAILED")
    return replace(row, readings=_readings(columns))


def _align_from_right(header: list[str], fields: list[str]) -> list[tuple[str, str]]:
    """Pair each field with its heading. The first fields of a row that is wider than the header get an empty one."""
    padded_header = [""] * len(fields) + header
    headings = padded_header[-len(fields) :]
    return list(zip(headings, fields, strict=True))


def _unmeasured_row(columns: Sequence[tuple[str, str]], line_number: int) -> Row:
    """Return a row that names the problem which these columns describe."""
    # The log level is no part of the problem.
    fields = [field for heading, field in columns if heading != "loglevel"]
    name = " ".join(_ENUM_PREFIX.sub("", field.replace(" ", "")) for field in fields)
    # Histories know results by such names, although [1 23] and [12 3] read the same in them.
    spaced_lists = " ".join(field for field in fields if _SPACE_BETWEEN_ITEMS.search(field))
    return Row(name, note=spaced_lists, identity=spaced_lists, line=line_number)


def _readings(columns: Sequence[tuple[str, str]]) -> tuple[Reading, ...]:
    """Return the time, which the gate judges, and the rates that are finite. A time that is missing is nan."""
    values = {heading: float(field) for heading, field in columns if re.fullmatch(NUMBER, field)}
    readings = [Reading("ms", values.get(_TIME_HEADING, math.nan), "ms", "lower")]
    for heading, (metric, unit) in _RATES.items():
        rate = values.get(heading, math.nan)
        if math.isfinite(rate):
            readings.append(Reading(metric, rate, unit, "higher", gated=False))
    return tuple(readings)


def _failure_in(line: str) -> str | None:
    if line.startswith("[  FAILED  ]"):
        return f"a test failed: {excerpt(line)}"
    return crash_in(line)


READER = Reader(rows=_read_rows, failure_in=_failure_in, signature=r", [Ee]lapsedMs, |\]\[hipTensor\]\[")
