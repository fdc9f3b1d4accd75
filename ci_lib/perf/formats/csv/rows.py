"""Turns the records of a table into results."""

import codecs
import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ci_lib.perf.formats.checks import as_failure
from ci_lib.perf.formats.completeness import OPTIONAL_HINT
from ci_lib.perf.formats.csv.cells import speaks_of_failure
from ci_lib.perf.formats.csv.header import Header, HeaderFinder
from ci_lib.perf.formats.csv.names import RowNamer, UnclearNames
from ci_lib.perf.formats.csv.numerals import decimal_mark_of, parse_number
from ci_lib.perf.formats.csv.records import BrokenCsv, Record, RecordSorter
from ci_lib.perf.formats.csv.statuses import Statuses
from ci_lib.perf.formats.csv.summaries import find_summaries, has_label
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Request, crash_in
from ci_lib.perf.formats.text import Text, excerpt
from ci_lib.perf.formats.user_metrics import reading_factory


def read_rows(request: Request) -> Iterator[Row]:
    text = replace(request.text, encoding=_detect_encoding(request.text))
    # With its accents composed, a name is the same whichever system wrote it.
    lines = [unicodedata.normalize("NFC", line) for _, line in text.lines()]
    finder = HeaderFinder(request.metrics)
    header = finder.first_header(enumerate(lines, 1))
    if header is None:
        yield from (Row(failure=crash) for line in lines if (crash := crash_in(line)))
        return
    if ambiguity := _ambiguity_in(header):
        yield Row(failure=ambiguity)
        return

    sorter = RecordSorter(lines, header, finder, request.warn)
    try:
        sorter.sort(request.old_line_count)
        new_records = [record for record in sorter.records if record.line_number > request.old_line_count]
        rows = sorter.failures + _Table(new_records, request).rows()
    except BrokenCsv as error:
        rows = [Row(failure=f"the CSV is broken: {error}")]
    except UnclearNames as error:
        rows = [Row(failure=str(error))]
    if not rows:
        rows = [Row(failure=f"no results: the header in line {header.line_number} has no rows below it")]
    yield from sorted(rows, key=lambda row: row.line)


def _detect_encoding(text: Text) -> str:
    """Return the encoding of a table: UTF-8, or Windows-1252, in which a spreadsheet on Windows saves."""
    # This is slow to import, and no other format needs it.
    import charset_normalizer

    # A table is no prose, so the library's verdict on how natural it reads must neither reject an encoding nor rank
    # them. Bytes that form UTF-8's sequences at all are UTF-8.
    content = b"".join(text.raw_chunks())
    matches = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "cp1252"], threshold=math.inf)
    best = max(matches, key=lambda match: match.multi_byte_usage, default=None)
    return codecs.lookup(best.encoding).name if best else text.encoding


def _ambiguity_in(header: Header) -> str | None:
    for name, columns in header.matching_columns.items():
        if len(columns) > 1:
            headings = ", ".join(repr(header.headings[column]) for column in columns)
            return f"{name!r} matches several columns: {headings}; give it a 'pattern' that matches only one"
    return None


def _untimed_row(record: Record, name: str) -> Row:
    """Return a row without readings. Its numbers mean nothing, but an error in the place of one does."""
    for metric, column in record.header.metric_columns.items():
        cell = record.cells[column]
        if speaks_of_failure(cell):
            failure = f"line {record.line_number}: {metric} is {excerpt(cell, 40)!r}"
            return Row(name, failure=failure, line=record.line_number)
    return Row(name, line=record.line_number)


class _Table:
    """The records of one text, which may stand under several headers."""

    def __init__(self, records: Sequence[Record], request: Request) -> None:
        self._records = records
        self._request = request
        self._reading_factories = {name: reading_factory(name, metric) for name, metric in request.metrics.items()}
        tables = groupby(records, key=lambda record: record.header)
        self._statuses = {header: Statuses(header, list(table)) for header, table in tables}
        self._decimal_marks = self._find_decimal_marks()
        self._delimiter = records[0].header.delimiter if records else ","

    def rows(self) -> list[Row]:
        """Return a row for each record. Raises UnclearNames."""
        namer = RowNamer(self._request.layout.name_columns, self._canonical_spelling, self._request.warn)
        names = namer.names(self._records)
        rows = [self._row(record, name) for record, name in zip(self._records, names, strict=True)]
        summaries = self._summaries(rows)
        short_rows_are_usual = self._short_rows_are_usual()

        checked_rows = []
        for index, (record, row) in enumerate(zip(self._records, rows, strict=True)):
            if index in summaries:
                readings = tuple(replace(reading, gated=False) for reading in row.readings)
                row = replace(row, readings=readings, note="a summary of other rows", is_summary=True)
            elif not (row.failure or row.skipped):
                row = self._requiring_every_cell(record, row, short_rows_are_usual)
            checked_rows.append(row)
        return checked_rows

    def _find_decimal_marks(self) -> set[str]:
        """Return the decimal marks of the table's unambiguous numbers, which settle what a number like 1,234 means."""
        if self._request.layout.decimal_mark:
            return {self._request.layout.decimal_mark}
        distinct_cells = {cell for record in self._records for cell in record.cells}
        return {mark for cell in distinct_cells if (mark := decimal_mark_of(cell))}

    def _row(self, record: Record, name: str) -> Row:
        """Return a record's row, which lacks the readings of empty cells."""
        line_number = record.line_number
        statuses = self._statuses[record.header]
        if reason := statuses.why_failed(record):
            return Row(name, failure=reason, line=line_number)
        if reason := statuses.why_skipped(record):
            return Row(name, skipped=reason, line=line_number)
        if not self._request.timed:
            return _untimed_row(record, name)

        readings = []
        for metric, column in record.header.metric_columns.items():
            if not record.cells[column]:
                continue
            try:
                value = parse_number(record.cells[column], self._decimal_marks, self._delimiter)
            except ValueError as error:
                return Row(name, failure=f"line {line_number}: {metric} is {error}", line=line_number)
            make_reading = self._reading_factories[metric]
            readings.append(make_reading(value))
        return Row(name, tuple(readings), line=line_number)

    def _summaries(self, rows: Sequence[Row]) -> set[int]:
        labels = self._request.layout.summary_rows
        if labels is not None:
            return {index for index, record in enumerate(self._records) if has_label(record, labels)}
        summaries = find_summaries(self._records, rows)
        for index in sorted(summaries):
            self._request.warn(
                f"the row {rows[index].name!r} sums up other rows, so it is not judged; "
                "list such rows, or none, in 'csv: {summary_rows: [...]}'"
            )
        return summaries

    def _short_rows_are_usual(self) -> bool:
        """Return whether the table's writer seems to leave out empty cells at the ends of rows."""
        filled_count = sum(1 for record in self._records if record.cells[-1])
        short_count = sum(1 for record in self._records if record.field_count < len(record.cells))
        return short_count > 1 or filled_count + short_count < len(self._records) or filled_count == 0

    def _requiring_every_cell(self, record: Record, row: Row, short_rows_are_usual: bool) -> Row:
        """Return the row, or a failed one if its record lacks a metric, or has lost a field."""
        line = f"line {record.line_number}"
        if self._request.timed:
            for metric, column in record.header.metric_columns.items():
                is_excused = self._request.metrics[metric].optional and row.readings
                if not record.cells[column] and not is_excused:
                    hint = f"; {OPTIONAL_HINT}" if row.readings else ""
                    return as_failure(row, f"{line}: {metric} is empty{hint}")

        if record.field_count < len(record.cells):
            if not short_rows_are_usual:
                return as_failure(
                    row, f"{line} has {record.field_count} fields, but the header has {len(record.cells)}"
                )
            self._request.warn("some rows have fewer fields than the header, and are taken to lack the last ones")
        return row

    def _canonical_spelling(self, cell: str) -> str:
        if cell.isdigit():
            return cell
        try:
            return f"{parse_number(cell, self._decimal_marks, self._delimiter):.15g}"
        except ValueError:
            return cell
