"""Finds the header of a CSV table: its line, its delimiter, and the column of each metric."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.csv.cells import speaks_of_failure, split_line
from ci_lib.perf.formats.csv.numerals import is_number
from ci_lib.perf.formats.text import OWN_MARK
from ci_lib.system.line_patterns import LinePattern

# A column with one of these headings names its row, wherever it stands.
NAME_HEADINGS = frozenset({"name", "case", "benchmark", "test"})

_DELIMITERS = ";\t,|"


@dataclass(frozen=True, eq=False)
class Header:
    """A line that has a column for every metric."""

    line_number: int
    line: str
    delimiter: str
    headings: list[str]
    # For each metric, every column that matches it. There is at least one, and in a sound table no more.
    matching_columns: dict[str, list[int]]
    # The first of those.
    metric_columns: dict[str, int]

    @property
    def metric_headings(self) -> list[str]:
        return [self.headings[column] for column in self.metric_columns.values()]

    def has_number_for_metric(self, cells: Sequence[str]) -> bool:
        """Return whether these cells have a number in the column of any metric."""
        return any(column < len(cells) and is_number(cells[column]) for column in self.metric_columns.values())


class _ColumnMatcher:
    """Finds the headings that stand for one metric."""

    def __init__(self, name: str, metric: Metric) -> None:
        self._name = name.casefold()
        self._part = None
        self._whole = None
        if metric.pattern:
            # Flags must stay at the very start of a pattern.
            flags = re.match(r"(?:\(\?[aiLmsux]+\))*", metric.pattern)
            prefix = flags[0] if flags else ""
            body = metric.pattern.removeprefix(prefix)
            owner = f"the metric {name!r}"
            self._part = LinePattern(f"(?i){metric.pattern}", owner)
            self._whole = LinePattern(f"(?i){prefix}^(?:{body})$", owner)

    def columns(self, headings: Sequence[str]) -> list[int]:
        """Return the columns whose whole heading matches. If there are none, a pattern may match a part."""
        if self._part is None or self._whole is None:
            return [column for column, heading in enumerate(headings) if heading.casefold() == self._name]
        partial_matches = [column for column, heading in enumerate(headings) if self._part.search(heading)]
        whole_matches = [column for column in partial_matches if self._whole.search(headings[column])]
        return whole_matches or partial_matches


class HeaderFinder:
    """Recognises the headers that have a column for each of one benchmark's metrics."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._matchers = {name: _ColumnMatcher(name, metric) for name, metric in metrics.items()}

    def first_header(self, lines: Iterable[tuple[int, str]]) -> Header | None:
        """Return the first table's header among these numbered lines, or None if there is none.

        A title above it may name the metrics too, and so may a row below it that holds an error in place of a number.
        """
        candidates: list[Header] = []
        # The earliest candidate, and the latest, which is the header unless it is such a row.
        watched: list[Header] = []
        last_blank_line = 0
        blank_line_before_text = 0
        for line_number, line in lines:
            if not line.strip(f" {_DELIMITERS}"):
                last_blank_line = line_number
                continue
            blank_line_before_text = last_blank_line
            if any(header.has_number_for_metric(split_line(line, header.delimiter)) for header in watched):
                return _likeliest(candidates, line, blank_line_before_text)
            if header := self.header_in(line_number, line):
                candidates.append(header)
                watched = [candidates[0], header]

        # With no numbers below it, a sentence such as "Measuring the time" is no header.
        candidates = [header for header in candidates if len(header.headings) > 1 or " " not in header.headings[0]]
        if not candidates:
            return None
        return _likeliest(candidates, "", blank_line_before_text)

    def header_in(self, line_number: int, line: str) -> Header | None:
        """Read a line as a header. Of the delimiters that give every metric a column, the one with most cells wins."""
        if not self._matchers or line.startswith(OWN_MARK):
            return None
        candidates = []
        for delimiter in _DELIMITERS:
            headings = split_line(line, delimiter)
            # A line that this delimiter leaves whole may well hold the names of all the metrics.
            if len(headings) == 1 and len(self._matchers) > 1:
                continue
            matching = {name: matcher.columns(headings) for name, matcher in self._matchers.items()}
            if all(matching.values()):
                first_matching = {name: columns[0] for name, columns in matching.items()}
                candidates.append(Header(line_number, line, delimiter, headings, matching, first_matching))
        return max(candidates, key=lambda candidate: len(candidate.headings), default=None)


def _likeliest(candidates: Sequence[Header], first_row: str, last_blank_line: int) -> Header:
    """Return the candidate that is most like a header of this row.

    Of equals that have the metrics in the same columns, the earliest wins. The later ones are then rows that fail,
    where the other way round they would be lost.
    """

    def likeness(header: Header) -> tuple[bool, ...]:
        cells = split_line(first_row, header.delimiter)
        has_several_cells = len(header.headings) > 1
        fits_row = header.has_number_for_metric(cells) and len(cells) <= len(header.headings)
        is_message = any(_is_message(heading) for heading in header.metric_headings)
        is_comment = header.line.startswith("#")
        has_name = any(heading.casefold() in NAME_HEADINGS for heading in header.headings)
        adjoins_rows = header.line_number > last_blank_line
        return has_several_cells, fits_row, not is_message, not is_comment, has_name, adjoins_rows

    best_likeness = max(map(likeness, candidates))
    equals = [header for header in candidates if likeness(header) == best_likeness]
    return next(header for header in equals if header.metric_columns == equals[-1].metric_columns)


def _is_message(cell: str) -> bool:
    return speaks_of_failure(cell) or any(is_number(word) for word in cell.split())
