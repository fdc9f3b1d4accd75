"""Sorts the lines below a header into the records of its table and whatever else a program printed.

Other text may stand above a table, below it, or between two. Within a table every line counts as a record, so that a
damaged one fails.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_lib.perf.formats.csv.cells import speaks_of_failure, split_line, tidy_cells
from ci_lib.perf.formats.csv.header import Header, HeaderFinder
from ci_lib.perf.formats.csv.numerals import is_number
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Warn, crash_in
from ci_lib.perf.formats.text import OWN_MARK, excerpt

# A line such as "-----" or "|:--|--:|", or one of Markdown's fences.
_RULE = re.compile(r"(?=.*[-=*_]{3})[-=*_+:|,; \t]+|(?:\| ?:?-+:? ?)+\||```\w*")
# As in "Elapsed: 1,234 ms", whose comma separates no cells.
_REMARK_WITH_THOUSANDS = re.compile(r"[^,:]*: [^,]*\b\d{1,3}(?:,\d{3})+(?:\.\d+)? [^,]+")
_CLOSING_WORDS = frozenset({"done", "finished", "complete", "completed", "end", "ok", "pass", "passed", "success"})


@dataclass(frozen=True)
class Record:
    """A row of a table, with a cell for each heading."""

    header: Header
    line_number: int
    cells: list[str]
    # How many of the cells the line really has.
    field_count: int
    # The line of text above its table, if there is one.
    title: str


@dataclass(frozen=True)
class _Line:
    """What the CSV reader made of one line, or of several if a quoted cell spans them."""

    number: int
    text: str
    cells: list[str]
    field_count: int
    follows_gap: bool


class BrokenCsv(Exception):
    """The text cannot be split into records."""


class RecordSorter:
    """Reads the lines of a text into `records`, and into `failures` for those that are damaged."""

    def __init__(self, lines: Sequence[str], header: Header, finder: HeaderFinder, warn: Warn) -> None:
        self.records: list[Record] = []
        self.failures: list[Row] = []
        self._lines = lines
        self._header = header
        self._finder = finder
        self._warn = warn
        self._title = ""
        # The lines since the last record that are no records. What follows them shows what they are.
        self._pending: list[_Line] = []
        # The width of the table that is being passed over, because it has none of the metrics.
        self._other_table_width: int | None = None

    def sort(self, old_line_count: int) -> None:
        """Sort the lines, of which the first `old_line_count` matter only for their headers. Raises BrokenCsv."""
        self._check_lines_above()
        start = self._header.line_number
        # Each case may add to one file, and sorting all its rows each time would take long.
        if _only_continue_table(self._lines[start:old_line_count], self._header):
            start = max(start, old_line_count)
        lines_below = list(_split(self._lines, start, self._header))
        for line, next_line in zip(lines_below, [*lines_below[1:], None], strict=False):
            self._sort_line(line, next_line)
        self._end_table()

    def _check_lines_above(self) -> None:
        header = self._header
        for line_number, line in enumerate(self._lines[: header.line_number - 1], 1):
            cells = split_line(line, header.delimiter)
            if len(cells) == len(header.headings) and header.has_number_for_metric(cells):
                self._warn(f"lines above the header in line {header.line_number} look like rows, but are not read")
            elif cells and not line.startswith(OWN_MARK) and not _RULE.fullmatch(line):
                self._title = line.strip()
            if crash := crash_in(line):
                self.failures.append(Row(failure=crash, line=line_number))
            elif speaks_of_failure(line) and not line.startswith((OWN_MARK, "#")):
                self._warn(
                    f"line {line_number}, above the table, may tell of a failure: {excerpt(line, 60)!r}; "
                    "a pattern in 'fail_on' would make it one"
                )

    def _sort_line(self, line: _Line, next_line: _Line | None) -> None:
        width = len(self._header.headings)
        if crash := crash_in(line.text):
            self.failures.append(Row(failure=crash, line=line.number))
        elif header := self._header_in(line):
            self._start_table(header)
        elif self._other_table_width == len(line.cells) and not line.follows_gap:
            return
        elif self._is_comment(line) or self._is_prose(line):
            self._pending.append(line)
        elif self._starts_other_table(line, next_line):
            self._end_table()
            self._other_table_width = len(line.cells)
            self._warn(f"the table in line {line.number} is not read, because it lacks a metric's column")
        elif len(line.cells) > width:
            self._fail(line, f"has {len(line.cells)} fields, but the header has {width}")
        else:
            self._add_record(line)

    def _header_in(self, line: _Line) -> Header | None:
        """Return the header that a line repeats or rearranges. Its metrics must be headed alike, units included."""
        if line.cells == self._header.headings:
            return self._header
        if not all(heading in line.cells for heading in self._header.metric_headings):
            return None
        header = self._finder.header_in(line.number, line.text.rstrip("\n"))
        if header is None or header.metric_headings != self._header.metric_headings:
            return None
        is_title = len(header.headings) == 1
        if is_title or any(is_number(cell) for cell in line.cells):
            return None
        return header

    def _is_comment(self, line: _Line) -> bool:
        if not line.cells[0].startswith("#"):
            return False
        # A row's name may start in the same way, as "#1" does, and its last cells may be empty.
        is_row = self._header.has_number_for_metric(line.cells) and not line.cells[0].startswith("# ")
        return len(line.cells) < len(self._header.headings) and not is_row

    def _is_prose(self, line: _Line) -> bool:
        header = self._header
        if header.has_number_for_metric(line.cells):
            return False
        if line.follows_gap and _REMARK_WITH_THOUSANDS.fullmatch(line.text):
            return True
        if line.field_count > 1:
            # A sentence has a space after its commas.
            has_spaced_delimiters = line.text.count(header.delimiter) == line.text.count(f"{header.delimiter} ")
            return has_spaced_delimiters and f"{header.delimiter} " not in header.line and " " in line.cells[0]
        if line.follows_gap or self._pending:
            return True
        return _reads_as_sentence(line.cells[0])

    def _starts_other_table(self, line: _Line, next_line: _Line | None) -> bool:
        if not (line.follows_gap or self._pending) or next_line is None or len(next_line.cells) != len(line.cells):
            return False
        if any(is_number(cell) for cell in line.cells) or speaks_of_failure(line.text):
            return False
        # With the metrics under other headings, its results may be in other units, and must not be passed over.
        if self._finder.header_in(line.number, line.text.rstrip("\n")):
            return False
        headings = self._header.headings
        return line.field_count != len(headings) or line.cells[0] == headings[0]

    def _start_table(self, header: Header) -> None:
        if self._pending:
            self._title = self._pending[-1].text.strip()
        self._end_table()
        self._header = header
        self._other_table_width = None

    def _end_table(self) -> None:
        """Pass over the text that has followed the last record, unless it tells of a failure."""
        remarks = [line for line in self._pending if not self._is_comment(line)]
        self._pending = []
        for line in remarks:
            if speaks_of_failure(line.text):
                self._fail(line, f"tells of a failure: {excerpt(line.text)}")
        if remarks and not remarks[0].follows_gap:
            self._warn(
                f"line {remarks[0].number} is not read as a row: {excerpt(remarks[0].text, 60)!r}; "
                "an empty line before it would show that the table has ended"
            )

    def _add_record(self, line: _Line) -> None:
        for stray in self._pending:
            if self._is_comment(stray):
                self._title = stray.text.strip()
            else:
                self._fail(stray, f"is within the table, but is no row: {excerpt(stray.text)}")
        self._pending = []
        self._other_table_width = None
        padding = [""] * (len(self._header.headings) - len(line.cells))
        self.records.append(Record(self._header, line.number, line.cells + padding, line.field_count, self._title))

    def _fail(self, line: _Line, problem: str) -> None:
        self.failures.append(Row(failure=f"line {line.number} {problem}", line=line.number))


def _reads_as_sentence(text: str) -> bool:
    """Return whether a line without delimiters is more like a remark than like a row that has lost them."""
    words = text.split()
    if len(words) == 1:
        return text.casefold().rstrip(".!") in _CLOSING_WORDS or text.endswith(":")
    if is_number(words[-1].rstrip(".")):
        return ":" in text or "=" in text
    return True


def _only_continue_table(lines: Sequence[str], header: Header) -> bool:
    """Return whether these lines plainly start no other table, and leave no quote open."""
    delimiter_count = header.line.count(header.delimiter)
    heading_start = header.metric_headings[0].partition(" ")[0]
    for line in set(lines) - {header.line}:
        has_other_width = line.count(header.delimiter) != delimiter_count
        is_gap = not line.strip("-=*_+:|,; \t")
        if has_other_width or is_gap or heading_start in line or line.count('"') % 2:
            return False
    return True


def _split(lines: Sequence[str], start: int, header: Header) -> Iterator[_Line]:
    """Yield the lines that hold any text, from the index `start` on."""
    # The line ends are put back, because a quoted cell may span several lines.
    lines_below = [f"{line}\n" for line in lines[start:]]
    reader = csv.reader(lines_below, delimiter=header.delimiter, skipinitialspace=True)
    lines_read = 0
    follows_gap = False
    try:
        for fields in reader:
            number = start + lines_read + 1
            spanned_lines = lines_below[lines_read : reader.line_num]
            lines_read = reader.line_num
            if any("\n" in field for field in fields):
                _require_closed_quotes(spanned_lines, number, header)

            text = "".join(spanned_lines)
            cells = tidy_cells(fields)
            if not cells or cells[0].startswith(OWN_MARK) or _RULE.fullmatch(text.rstrip("\n")):
                follows_gap = True
                continue
            yield _Line(number, text, cells, len(fields), follows_gap)
            follows_gap = False
    except csv.Error as error:
        raise BrokenCsv(f"line {start + lines_read + 1}: {error}") from None


def _require_closed_quotes(lines: Sequence[str], first_line_number: int, header: Header) -> None:
    """Raise unless a cell that spans these lines is meant to. A quote that is left open swallows the rows below it."""
    problem = BrokenCsv(f"a quote in line {first_line_number} is not closed")
    try:
        list(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise problem from None

    rows_within = 0
    for line in lines:
        cells = split_line(line.replace('"', ""), header.delimiter)
        if len(cells) == len(header.headings) and header.has_number_for_metric(cells):
            rows_within += 1
    if rows_within > 1:
        raise problem
