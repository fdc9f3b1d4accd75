"""The output of `ci-lib perf parse`: parsed logs as a table, as JSON and as CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_lib.cli.tables import table_lines
from ci_lib.local.perf.parsing import ParsedLog
from ci_lib.perf.formats import Row
from ci_lib.perf.logs import CaseResult, LogFile
from ci_lib.perf.verdicts import quantity
from ci_lib.results.benchmarks import result_title

_START_OF_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


class OutputRow(NamedTuple):
    """One reading, or one result that has no readings. The fields are the keys of the JSON and the CSV's columns."""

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


def output_rows(parsed_logs: Sequence[ParsedLog]) -> list[OutputRow]:
    rows: list[OutputRow] = []
    for parsed_log in parsed_logs:
        for result in parsed_log.results:
            rows.extend(_rows_of_result(parsed_log.log, result))
    return rows


def _rows_of_result(log: LogFile, result: CaseResult) -> Iterator[OutputRow]:
    row = result.row
    without_reading = OutputRow(
        file=str(log.path),
        line=row.line or None,
        benchmark=log.benchmark,
        case=result.case,
        name=row.name,
        status=_status_of(row),
        note=row.failure or row.skipped or row.note,
    )
    if not row.readings:
        yield without_reading
    for reading in row.readings:
        # JSON has no way to write infinity or NaN.
        value = reading.value if math.isfinite(reading.value) else None
        yield without_reading._replace(
            metric=reading.metric, value=value, unit=reading.unit, better=reading.better, gated=reading.gated
        )


def _status_of(row: Row) -> str:
    if row.failure:
        return "failed"
    if row.skipped:
        return "skipped"
    return "ok"


def as_json(rows: Sequence[OutputRow]) -> str:
    objects = [row._asdict() for row in rows]
    return json.dumps(objects, indent=2) + "\n"


def as_csv(rows: Sequence[OutputRow]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(OutputRow._fields)
    for row in rows:
        writer.writerow([_escape_formula(value) for value in row])
    return buffer.getvalue()


def _escape_formula(value: object) -> object:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if isinstance(value, str) and _START_OF_FORMULA.match(value):
        return f"'{value}"
    return value


def as_table(rows: Sequence[OutputRow]) -> str:
    cells = [("RESULT", "METRIC", "VALUE", "NOTE")]
    for row in rows:
        cells.append((_title_of(row), row.metric, _value_or_status(row), row.note))
    return "".join(f"{line}\n" for line in table_lines(cells))


def _title_of(row: OutputRow) -> str:
    title = result_title(row.benchmark, row.case, row.name)
    is_unnamed = not row.case and not row.name
    if is_unnamed and row.line:
        title += f", line {row.line}"
    return title


def _value_or_status(row: OutputRow) -> str:
    if row.status != "ok" or row.value is None:
        return row.status
    return quantity(row.value, row.unit)
