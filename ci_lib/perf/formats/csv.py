"""Any table with a header, as a program writes it or a spreadsheet saves it."""

import codecs
import csv
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ci_lib.perf.formats.csv_header import NAME_HEADINGS, Header, find_header, tidy_cells
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.numerals import decimal_mark_of, parse_number
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import OWN_MARK, Text, excerpt
from ci_lib.perf.formats.user_metrics import reading_factory

_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d\S*)?|\d\d:\d\d:\d\d\S*")
_LONGEST_NAME = 1000


def _read_rows(request: Request) -> Iterator[Row]:
    text = replace(request.text, encoding=_detect_encoding(request.text))
    header = find_header(_normalized_lines(text), request.metrics)
    if header is None:
        metric_names = ", ".join(request.metrics) or "metrics"
        yield Row(failure=f"no results: no header has a column for each of {metric_names}")
        return
    if ambiguity := _ambiguity_in(header):
        yield Row(failure=ambiguity, line=header.line_number)
        return
    try:
        yield from _Table(text, header, request).rows()
    except csv.Error as error:
        yield Row(failure=f"the CSV is broken: {error}")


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


def _normalized_lines(text: Text) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines with their accents composed, so that a name is the same whichever system wrote it."""
    for line_number, line in text.lines():
        yield line_number, unicodedata.normalize("NFC", line)


def _ambiguity_in(header: Header) -> str | None:
    for name, columns in header.matching_columns.items():
        if len(columns) > 1:
            headings = ", ".join(repr(header.headings[column]) for column in columns)
            return f"{name!r} matches several columns: {headings}; give it a pattern that matches only one"
    return None


class _Table:
    """Reads the records below a header."""

    def __init__(self, text: Text, header: Header, request: Request) -> None:
        self._text = text
        self._header = header
        self._naming_columns = header.naming_columns()
        # The numbers of an untimed benchmark mean nothing, so they are not read.
        self._metric_columns = header.metric_columns if request.timed else {}
        self._reading_factories = {name: reading_factory(name, metric) for name, metric in request.metrics.items()}
        self._decimal_marks = self._find_decimal_marks()

    def rows(self) -> Iterator[Row]:
        width = len(self._header.headings)
        for line_number, cells in self._records():
            is_comment = cells[0].startswith("#") and len(cells) < width
            if len(cells) > width:
                failure = f"line {line_number} has {len(cells)} fields, but the header has {width}"
                yield Row(failure=failure, line=line_number)
            elif crash := crash_in(" ".join(cells)):
                yield Row(failure=crash, line=line_number)
            elif not is_comment:
                padding = [""] * (width - len(cells))
                yield self._row(cells + padding, line_number)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each record, but not of empty rows or of repeats of the header."""
        header = self._header
        lines_below = islice(_normalized_lines(self._text), header.line_number, None)
        # The line ends are put back, because a quoted cell may span several lines.
        lines = (f"{line}\n" for _, line in lines_below)
        records = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
        for record in records:
            cells = tidy_cells(record)
            if cells and cells != header.headings and not cells[0].startswith(OWN_MARK):
                yield header.line_number + records.line_num, cells

    def _find_decimal_marks(self) -> set[str]:
        """Return the decimal marks of the table's unambiguous numbers, which settle what a number like 1,234 means."""
        marks = set()
        for _, cells in self._records():
            for cell in cells:
                if mark := decimal_mark_of(cell):
                    marks.add(mark)
        return marks

    def _row(self, cells: list[str], line_number: int) -> Row:
        name = self._row_name(cells)
        readings = []
        for metric, column in self._metric_columns.items():
            try:
                value = self._parse_number(cells[column])
            except ValueError as error:
                return Row(name, failure=f"line {line_number}: {metric} is {error}", line=line_number)
            make_reading = self._reading_factories[metric]
            readings.append(make_reading(value))
        return Row(name, tuple(readings), line=line_number)

    def _row_name(self, cells: list[str]) -> str:
        """Return a name such as "conv m=64 alpha=2"."""
        parts = []
        for column in self._naming_columns:
            cell = cells[column]
            if not cell or _DATE_OR_TIME.fullmatch(cell):
                continue
            heading = self._header.headings[column].casefold()
            value = self._canonical_spelling(cell)
            if not heading or heading in NAME_HEADINGS:
                parts.append(value)
            else:
                parts.append(f"{heading}={value}")
        return excerpt(" ".join(parts), _LONGEST_NAME)

    def _canonical_spelling(self, cell: str) -> str:
        """Spell a number in one way, so that a row keeps its name when a spreadsheet saves 0.5 as 0,5."""
        if cell.isdigit():
            return cell
        try:
            return f"{self._parse_number(cell):.15g}"
        except ValueError:
            return cell

    def _parse_number(self, cell: str) -> float:
        return parse_number(cell, self._decimal_marks, self._header.delimiter)


READER = Reader(rows=_read_rows, every_row_has_every_metric=True)
