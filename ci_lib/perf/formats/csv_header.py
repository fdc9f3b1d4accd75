"""Finds the header of a CSV table: its line, its delimiter, and the column of each metric."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.numerals import is_number
from ci_lib.perf.formats.text import OWN_MARK

# A column with one of these headings names its row, wherever it stands.
NAME_HEADINGS = frozenset({"name", "case", "benchmark", "test"})

_DELIMITERS = ";\t,|"
# How far above the header a title that names the metrics may lie.
_MOST_TITLE_LINES = 20
# A column with one of these words in its heading differs between two runs of the same case.
_VARYING_HEADING = re.compile(
    r"\b(?:date|datetime|time|timestamp|started|pid|uuid|host|hostname|node|device|gpu|commit|run|repetition"
    r"|iterations|[mnuμ]s|sec|seconds|elapsed|duration|latency|throughput|bandwidth|[a-z]?flops?|[a-z]?bps"
    r"|mean|median|avg|average|stddev|status|result)\b"
)


@dataclass(frozen=True)
class Header:
    line_number: int
    delimiter: str
    headings: list[str]
    # For each metric, every column that matches it. There is at least one, and in a sound table no more.
    matching_columns: dict[str, list[int]]

    @property
    def metric_columns(self) -> dict[str, int]:
        """The column of each metric."""
        return {name: columns[0] for name, columns in self.matching_columns.items()}

    def naming_columns(self) -> list[int]:
        """Return the columns that tell one case from another.

        Those are the columns to the left of the measurements, and any that is headed as a name. If there are none,
        all other columns serve. A column that varies from run to run never does.
        """
        metric_columns = set(self.metric_columns.values())
        steady = []
        preferred = []
        for column, heading in enumerate(self.headings):
            words = re.sub(r"[\W_]+", " ", heading.casefold())
            if column in metric_columns or _VARYING_HEADING.search(words):
                continue
            steady.append(column)
            if column < min(metric_columns) or words in NAME_HEADINGS:
                preferred.append(column)
        return preferred or steady


def find_header(lines: Iterable[tuple[int, str]], metrics: Mapping[str, Metric]) -> Header | None:
    """Return the header among these numbered lines, or None if no line has a column for every metric.

    A title may name a metric too, so the header is the last such line above the first numbers.
    """
    if not metrics:
        return None
    header = None
    for line_number, line in lines:
        if header is not None:
            is_too_far_below = line_number > header.line_number + _MOST_TITLE_LINES
            if is_too_far_below or _holds_measurements(line, header):
                break
        if not line.startswith(OWN_MARK):
            header = _header_in_line(line_number, line, metrics) or header
    return header


def tidy_cells(cells: Iterable[str]) -> list[str]:
    """Return the cells without needless spaces, and without the empty ones that spreadsheets add at the end."""
    tidied = [" ".join(cell.split()) for cell in cells]
    while tidied and not tidied[-1]:
        tidied.pop()
    return tidied


def _header_in_line(line_number: int, line: str, metrics: Mapping[str, Metric]) -> Header | None:
    """Read a line as a header. Of the delimiters that give every metric a column, take the one with the most cells."""
    candidates = []
    for delimiter in _DELIMITERS:
        headings = _split_line(line, delimiter)
        # A line that this delimiter leaves whole may well hold the names of all the metrics.
        if len(headings) == 1 and len(metrics) > 1:
            continue
        columns = {name: _matching_columns(headings, name, metric.pattern) for name, metric in metrics.items()}
        if all(columns.values()):
            candidates.append(Header(line_number, delimiter, headings, columns))
    return max(candidates, key=lambda candidate: len(candidate.headings), default=None)


def _matching_columns(headings: Sequence[str], name: str, pattern: str | None) -> list[int]:
    """Return the columns whose whole heading matches a metric. If there are none, a pattern may match a part."""
    expression = re.compile(pattern or re.escape(name), re.IGNORECASE)
    whole_matches = [column for column, heading in enumerate(headings) if expression.fullmatch(heading)]
    if whole_matches or not pattern:
        return whole_matches
    return [column for column, heading in enumerate(headings) if expression.search(heading)]


def _holds_measurements(line: str, header: Header) -> bool:
    cells = _split_line(line, header.delimiter)
    metric_cells = [cells[column] for column in header.metric_columns.values() if column < len(cells)]
    return any(is_number(cell) for cell in metric_cells)


def _split_line(line: str, delimiter: str) -> list[str]:
    records = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    try:
        return tidy_cells(next(records, []))
    except csv.Error:
        return []
