"""Parsed logs as a table, as JSON and as CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_lib.local.perf.logs import Parsed
from ci_lib.perf.verdicts import quantity
from ci_lib.results.benchmarks import describe

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Line(NamedTuple):
    """One reading, or a result that has none."""

    file: str
    line: int | None
    benchmark: str
    case: str
    name: str
    status: str
    note: str
    metric: str = ""
    value: float | None = None
    unit: str = ""
    better: str = ""
    gated: bool = False


def lines_of(parsed: Sequence[Parsed]) -> list[Line]:
    return [line for each in parsed for line in _lines(each)]


def _lines(parsed: Parsed) -> Iterator[Line]:
    for result in parsed.results:
        row, log = result.row, parsed.log
        status = "failed" if row.failure else "skipped" if row.skipped else "ok"
        note = row.failure or row.skipped or row.note
        line = Line(str(log.path), row.line or None, log.benchmark, result.case, row.name, status, note)
        if not row.readings:
            yield line
        for each in row.readings:
            value = each.value if math.isfinite(each.value) else None
            yield line._replace(metric=each.metric, value=value, unit=each.unit, better=each.better, gated=each.gated)


def as_json(lines: Sequence[Line]) -> str:
    return json.dumps([line._asdict() for line in lines], indent=2) + "\n"


def as_csv(lines: Sequence[Line]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([Line._fields, *([_cell(value) for value in line] for line in lines)])
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_table(lines: Sequence[Line]) -> str:
    table = [("RESULT", "METRIC", "VALUE", "NOTE")]
    for line in lines:
        title = describe(line.benchmark, line.case, line.name)
        if line.line and not line.case and not line.name:
            title += f", line {line.line}"
        value = line.status if line.value is None or line.status != "ok" else quantity(line.value, line.unit)
        table.append((_CONTROL.sub(" ", title), _CONTROL.sub(" ", line.metric), value, _CONTROL.sub(" ", line.note)))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "".join("  ".join(map(str.ljust, cells, widths)).rstrip() + "\n" for cells in table)
