"""Any table with a header, as a program writes it or a spreadsheet saves it."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.numerals import is_number, mark_shown_by, number_from
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import OWN_MARK, Text, excerpt
from ci_lib.perf.formats.user_metrics import reading_of

_DELIMITERS = ";\t,|"
_TITLE_LINES = 20  # how far a title that names the metrics may lie above the header
_NAMING = {"name", "case", "benchmark", "test"}
# Columns that differ between two runs of the same case, by the words of their headings.
_PASSING = re.compile(
    r"\b(?:date|datetime|time|timestamp|started|pid|uuid|host|hostname|node|device|gpu|commit|run|repetition"
    r"|iterations|[mnuμ]s|sec|seconds|elapsed|duration|latency|throughput|bandwidth|[a-z]?flops?|[a-z]?bps"
    r"|mean|median|avg|average|stddev|status|result)\b"
)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d\S*)?|\d\d:\d\d:\d\d\S*")
_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, list[int]]  # for each metric, all that match it

    @property
    def naming(self) -> list[int]:
        """What is left of the measurements describes the case. In a table that starts with them, the rest does."""
        measured = {found[0] for found in self.columns.values()}
        words = [re.sub(r"[\W_]+", " ", cell.casefold()) for cell in self.cells]
        steady = [at for at, each in enumerate(words) if at not in measured and not _PASSING.search(each)]
        return [at for at in steady if at < min(measured) or words[at] in _NAMING] or steady


def _rows(request: Request) -> Iterator[Row]:
    text = replace(request.text, errors="surrogateescape")
    header = _find_header(text, request.metrics)
    if not header:
        yield Row(failure=f"no results: no header has a column for each of {', '.join(request.metrics) or 'metrics'}")
    elif unclear := [name for name, found in header.columns.items() if len(found) > 1]:
        cells = ", ".join(repr(header.cells[at]) for at in header.columns[unclear[0]])
        yield Row(failure=f"{unclear[0]!r} matches several columns: {cells}", line=header.line)
    else:
        try:
            yield from _table(text, header, request)
        except csv.Error as error:
            yield Row(failure=f"the CSV is broken: {error}")


def _lines(text: Text) -> Iterator[tuple[int, str]]:
    """Bytes that are not UTF-8 most likely come from a spreadsheet on Windows."""
    for number, line in text.lines():
        yield number, line if line.isascii() else unicodedata.normalize("NFC", line.translate(_WINDOWS))


def _find_header(text: Text, metrics: Mapping[str, Metric]) -> _Header | None:
    """A title may name a metric too, so the header is the last such line above the first numbers."""
    header = None
    for number, line in _lines(text) if metrics else ():
        if header and (number > header.line + _TITLE_LINES or _has_numbers(line, header)):
            break
        if not line.startswith(OWN_MARK):
            candidates = filter(None, (_as_header(number, line, each, metrics) for each in _DELIMITERS))
            header = max(candidates, key=lambda each: len(each.cells), default=header)
    return header


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
    except csv.Error:
        return []


def _trimmed(cells: list[str]) -> list[str]:
    cells = [" ".join(cell.split()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_numbers(line: str, header: _Header) -> bool:
    cells = _split(line, header.delimiter)
    return any(is_number(cells[found[0]]) for found in header.columns.values() if found[0] < len(cells))


def _as_header(number: int, line: str, delimiter: str, metrics: Mapping[str, Metric]) -> _Header | None:
    cells = _split(line, delimiter)
    columns = {name: _columns(cells, name, metric.pattern) for name, metric in metrics.items()}
    if not all(columns.values()) or (len(cells) == 1 and len(metrics) > 1):
        return None
    return _Header(number, delimiter, cells, columns)


def _columns(cells: list[str], name: str, pattern: str | None) -> list[int]:
    whole = [at for at, cell in enumerate(cells) if re.fullmatch(pattern or re.escape(name), cell, re.IGNORECASE)]
    return whole or [at for at, cell in enumerate(cells) if pattern and re.search(pattern, cell, re.IGNORECASE)]


def _records(text: Text, header: _Header) -> Iterator[tuple[int, list[str]]]:
    lines = (f"{line}\n" for _, line in islice(_lines(text), header.line, None))
    records = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    for record in records:
        cells = _trimmed(record)
        if cells and cells != header.cells and not cells[0].startswith(OWN_MARK):
            yield header.line + records.line_num, cells


def _table(text: Text, header: _Header, request: Request) -> Iterator[Row]:
    shown = {mark for _, cells in _records(text, header) for cell in cells if (mark := mark_shown_by(cell))}
    readers = [(name, header.columns[name][0], reading_of(name, each)) for name, each in request.metrics.items()]
    naming, width = header.naming, len(header.cells)
    for number, cells in _records(text, header):
        if len(cells) > width:
            yield Row(failure=f"line {number} has {len(cells)} fields, but the header has {width}", line=number)
        elif failure := crash_in(" ".join(cells)):
            yield Row(failure=failure, line=number)
        elif not (cells[0].startswith("#") and len(cells) < width):
            cells += [""] * (width - len(cells))
            name = _name([(header.cells[at], cells[at]) for at in naming], shown, header.delimiter)
            readings = []
            try:
                for metric, at, reading in readers if request.timed else ():  # noqa: B007
                    readings.append(reading(number_from(cells[at], shown, header.delimiter)))
            except ValueError as error:
                yield Row(name, failure=f"line {number}: {metric} is {error}", line=number)
            else:
                yield Row(name, tuple(readings), line=number)


def _name(cells: list[tuple[str, str]], shown: set[str], delimiter: str) -> str:
    parts = []
    for heading, cell in cells:
        if cell and not _MOMENT.fullmatch(cell):
            value = _spelled(cell, shown, delimiter)
            parts.append(value if heading.casefold() in {*_NAMING, ""} else f"{heading.casefold()}={value}")
    return excerpt(" ".join(parts), 1000)


def _spelled(cell: str, shown: set[str], delimiter: str) -> str:
    """A number is spelled the same in a name whichever way the file spells it."""
    if cell.isdigit():
        return cell
    try:
        return f"{number_from(cell, shown, delimiter):.15g}"
    except ValueError:
        return cell


READER = Reader(_rows, uniform=True)
