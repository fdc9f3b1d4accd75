"""Names the rows of a table. History knows a result by its name, so a name must not depend on what was measured."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from ci_lib.config.benchmarks import NAME_COLUMNS_HINT
from ci_lib.perf.formats.csv.cells import words_of
from ci_lib.perf.formats.csv.header import NAME_HEADINGS, Header
from ci_lib.perf.formats.csv.numerals import is_number
from ci_lib.perf.formats.csv.records import Record
from ci_lib.perf.formats.reader import Warn
from ci_lib.perf.formats.text import excerpt

# A column with one of these words in its heading differs between two runs of the same case. Never add a word that
# may also head a setting, since that would rename the series that users have stored.
_VARYING_HEADING = re.compile(
    r"\b(?:date|datetime|time|timestamp|started|pid|uuid|host|hostname|node|device|gpu|commit|run|repetition"
    r"|iterations|[mnuμ]s|sec|seconds|elapsed|duration|latency|throughput|bandwidth|[a-z]?flops?|[a-z]?bps"
    r"|mean|median|avg|average|stddev|status|result"
    r"|speedup|[kmgt]i?b s|(?:elem|bytes) s|bwutil|walltime"
    # These are rocprof's.
    r"|(?:totalduration|duration|average|min|max|dispatch|begin|end|complete)ns)\b"
)
# A column of numbers with one of these words is measured more often than not.
_DOUBTFUL_HEADING = re.compile(
    r"\b(?:samples|noise|std|stdev|sd|variance|cv|spread|jitter|err|error|cycles|iters|bw|util|efficiency|occupancy"
    r"|power|watts?|energy|temp|temperature|clock|mhz|peak|memory|mem|rss|score|loss|accuracy|fps|qps|p\d\d+"
    r"|(?:items|ops) s|per second|utili[sz]ation)\b"
    r"|^(?:min|max|total)$"
)
# A column with one of these words tells only which repeat a row is, or remarks on it.
_INCIDENTAL_HEADING = re.compile(
    r"\b(?:date|datetime|timestamp|started|pid|uuid|run|repetition|repeat|rep|trial|iter|iteration|iterations|round"
    r"|attempt|sample|status|result|notes?|comments?|remarks?|message)\b"
)
# Repeats that differ in such a column may have been measured by chance on different hardware, or on purpose.
_MACHINE_HEADING = re.compile(r"\b(?:host|hostname|node|commit)\b")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d\S*)?|\d\d:\d\d:\d\d\S*")
_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_INTEGER = re.compile(r"[-+]?\d+")
# A setting is seldom given as finely as this.
_FINE_FRACTION = re.compile(r"[.,]\d{4}|\d%")
_LONGEST_NAME = 1000


class UnclearNames(Exception):
    """The rows cannot be named without a guess."""


class RowNamer:
    """Names records by the columns that the configuration lists, or else by those that look like settings.

    `canonical` spells a cell in one way, so that a row keeps its name when a spreadsheet saves 0.5 as 0,5.
    """

    def __init__(self, name_columns: Sequence[str] | None, canonical: Callable[[str], str], warn: Warn) -> None:
        self._configured_headings = name_columns
        self._canonical = canonical
        self._warn = warn

    def names(self, records: Sequence[Record]) -> list[str]:
        """Return the name of each record. Those of one name are repeats. Raises UnclearNames."""
        records_by_header: dict[Header, list[Record]] = defaultdict(list)
        for record in records:
            records_by_header[record.header].append(record)

        names_by_line = {}
        for header, table in records_by_header.items():
            if self._configured_headings is None:
                names = self._guessed_names(header, table)
            else:
                columns = _columns_headed(self._configured_headings, header)
                names = ((record, self._name(record, columns, with_dates=True)) for record in table)
            for record, name in names:
                names_by_line[record.line_number] = name
        names_in_order = [names_by_line[record.line_number] for record in records]
        if self._configured_headings is None:
            self._check_titles(records, names_in_order)
        return names_in_order

    def _guessed_names(self, header: Header, table: Sequence[Record]) -> Iterator[tuple[Record, str]]:
        columns = _setting_columns(header)
        self._warn_of_measured_columns(header, table, columns)
        namesakes_by_name: dict[str, list[Record]] = defaultdict(list)
        for record in table:
            namesakes_by_name[self._name(record, columns)].append(record)

        for name, namesakes in namesakes_by_name.items():
            # Only these rows get a longer name, so that all others keep their series.
            further_columns = self._columns_that_tell_apart(namesakes, columns)
            for record in namesakes:
                yield record, f"{name} {self._name(record, further_columns)}".strip()

    def _warn_of_measured_columns(self, header: Header, table: Sequence[Record], columns: Sequence[int]) -> None:
        for column in columns:
            heading = header.headings[column]
            numbers = [record.cells[column] for record in table if is_number(record.cells[column].rstrip("%"))]
            words = words_of(_CAMEL_CASE_GAP.sub(" ", heading))
            has_doubtful_heading = _DOUBTFUL_HEADING.search(words) or _VARYING_HEADING.search(words)
            if numbers and (has_doubtful_heading or any(map(_FINE_FRACTION.search, numbers))):
                self._warn(f"the column {heading!r} is part of the names, but may be measured; {NAME_COLUMNS_HINT}")

    def _columns_that_tell_apart(self, namesakes: Sequence[Record], naming_columns: Sequence[int]) -> list[int]:
        """Return the further columns that show these records to be different cases, and warn of those that may."""
        if len(namesakes) == 1:
            return []
        header = namesakes[0].header
        telling = []
        doubtful = []
        for column, heading in enumerate(header.headings):
            cells = {record.cells[column] for record in namesakes if not _DATE_OR_TIME.fullmatch(record.cells[column])}
            words = words_of(heading)
            if len(cells) < 2 or column in header.metric_columns.values() or _INCIDENTAL_HEADING.search(words):
                continue
            cells.discard("")
            may_be_measured = _VARYING_HEADING.search(words) or _DOUBTFUL_HEADING.search(words)
            are_integers = all(_INTEGER.fullmatch(cell) for cell in cells)
            # A measurement may be written with its unit.
            are_words = any(not re.match(r"[-+.\d]", cell) and not is_number(cell) for cell in cells)
            are_shapes = not may_be_measured and not any(is_number(cell.rstrip("%")) for cell in cells)

            if column in naming_columns or _MACHINE_HEADING.search(words):
                doubtful.append(column)
            elif are_words or are_shapes or (are_integers and not may_be_measured):
                telling.append(column)
            elif are_integers or not may_be_measured:
                doubtful.append(column)

        for column in telling:
            self._warn(f"the column {header.headings[column]!r} is added to names that repeat; {NAME_COLUMNS_HINT}")
        if not self._are_all_different(namesakes, telling):
            for column in doubtful:
                self._warn(
                    f"rows that differ in the column {header.headings[column]!r} count as repeats; {NAME_COLUMNS_HINT}"
                )
        return telling

    def _are_all_different(self, records: Sequence[Record], columns: Sequence[int]) -> bool:
        return len({self._name(record, columns) for record in records}) == len(records)

    def _check_titles(self, records: Sequence[Record], names: Sequence[str]) -> None:
        """Refuse to take rows for repeats if they stand under different titles, such as "FP16" and "FP32"."""
        first_titles: dict[str, str] = {}
        for record, name in zip(records, names, strict=True):
            first_title = first_titles.setdefault(name, record.title)
            if first_title == record.title:
                continue
            titles = f"{excerpt(first_title, 40)!r} and under {excerpt(record.title, 40)!r}"
            problem = (
                f"the row {name!r} comes both under {titles}; "
                f"add a column that tells them apart, or if they are repeats, {NAME_COLUMNS_HINT}"
            )
            if not record.title.startswith("#"):
                raise UnclearNames(problem)
            self._warn(problem)
            return

    def _name(self, record: Record, columns: Sequence[int], *, with_dates: bool = False) -> str:
        """Return a name such as "conv m=64 alpha=2"."""
        parts = []
        for column in columns:
            cell = record.cells[column]
            if not cell or (not with_dates and _DATE_OR_TIME.fullmatch(cell)):
                continue
            heading = record.header.headings[column].casefold()
            value = self._canonical(cell)
            if not heading or heading in NAME_HEADINGS:
                parts.append(value)
            else:
                parts.append(f"{heading}={value}")
        return excerpt(" ".join(parts), _LONGEST_NAME)


def _columns_headed(wanted_headings: Sequence[str], header: Header) -> list[int]:
    """Return the columns with these headings, in this order."""
    headings = [heading.casefold() for heading in header.headings]
    for wanted in wanted_headings:
        if wanted.casefold() not in headings:
            raise UnclearNames(
                f"'name_columns' lists {wanted!r}, but the header in line {header.line_number} has: "
                f"{excerpt(', '.join(header.headings))}"
            )
    return [headings.index(wanted.casefold()) for wanted in wanted_headings]


def _setting_columns(header: Header) -> list[int]:
    """Return the columns that seem to tell one case from another.

    Those are the columns to the left of the measurements, and any that is headed as a name. If there are none,
    all other columns serve. A column that varies from run to run never does.
    """
    measured_columns = {*header.metric_columns.values(), *_nvbench_measurements(header)}
    first_measured_column = min(measured_columns)
    steady = []
    preferred = []
    for column, heading in enumerate(header.headings):
        words = words_of(heading)
        if column in measured_columns or _VARYING_HEADING.search(words):
            continue
        steady.append(column)
        if column < first_measured_column or heading.casefold() in NAME_HEADINGS:
            preferred.append(column)
    return preferred or steady


def _nvbench_measurements(header: Header) -> range:
    """Return the measured columns of a table in NVBench's layout, where they start with "Samples" and hold "Noise"."""
    if "Samples" not in header.headings:
        return range(0)
    first = header.headings.index("Samples")
    follows_skipped = "Skipped" in header.headings[:first]
    if follows_skipped and "Noise" in header.headings[first:]:
        return range(first, len(header.headings))
    return range(0)
