"""Reads a case's standard output and standard error apart, so that a warning cannot spoil a result.

Standard output counts first. Standard error is searched for failures, and supplies the results that only it has,
since many scripts log theirs.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Reader, Request
from ci_lib.perf.formats.text import Text


def failures_in(reader: Reader, text: Text) -> Iterator[Row]:
    """Yield the failures that a text shows. Any results in it do not count."""
    for _, line in text.lines():
        if failure := reader.failure_in(line):
            yield Row(failure=failure)


def rows_of_streams(reader: Reader, request: Request, errors: Text) -> Iterator[Row]:
    """Yield the rows of the standard output, which is the request's text, and then those that `errors` adds."""
    # Each is the name of a result and one of its metrics.
    measured: set[tuple[str, str]] = set()
    names: set[str] = set()
    for row in reader.rows(request):
        names.add(row.name)
        measured.update((row.name, reading.metric) for reading in row.readings)
        yield row

    if not names:
        yield from reader.rows(replace(request, text=errors))
        return
    # A wrong answer must keep its time out of the history, but it is known whose it is only if there is one result.
    failed_name = names.pop() if len(names) == 1 else ""
    for row in failures_in(reader, errors):
        yield replace(row, name=failed_name)
    # What is doubtful in mere warnings is not worth a word.
    error_rows = reader.rows(replace(request, text=errors, warn=lambda _text: None))
    yield from _additions(error_rows, measured, request)


def _additions(error_rows: Iterable[Row], measured: set[tuple[str, str]], request: Request) -> Iterator[Row]:
    """Yield what standard error says of the results and metrics that are not among those `measured`."""
    names_in_output = {name for name, _ in measured}
    names_added = set()
    unmeasured_rows = []
    for row in error_rows:
        if not row.readings:
            unmeasured_rows.append(row)
            continue
        readings = []
        for reading in row.readings:
            # A nan is bad news wherever it is printed.
            if (row.name, reading.metric) not in measured or not math.isfinite(reading.value):
                readings.append(reading)
            else:
                request.warn(
                    f"both streams have a value for {reading.metric}, and only that of standard output counts; "
                    "end the command with 2>&1 to read both, or with 2>/dev/null"
                )
        if readings:
            names_added.add(row.name)
            yield replace(row, readings=tuple(readings))

    # Any other row that failed is only a warning that looked like a result.
    for row in unmeasured_rows:
        if row.name in names_added or (names_added and row.name not in names_in_output):
            yield row
