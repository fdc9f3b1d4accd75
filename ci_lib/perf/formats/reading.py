"""Turns files into checked rows.

A format yields rows as the tool printed them. They then pass through these steps, in this order:

1. The configuration's `metrics` adjust their units, directions and tolerances.
2. A metric that the configuration names and the output lacks becomes a failure.
3. Repeats of one result are merged, and different results of one name are numbered. `read_rows` leaves this out.
4. A value that is no measurement, or is out of its bounds, fails its row.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_lib.config.benchmarks import Benchmark, CsvLayout, Format, Metric
from ci_lib.errors import UsageError
from ci_lib.perf.formats.checks import Checks
from ci_lib.perf.formats.completeness import requiring_alike_results, requiring_every_metric
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Reader, Request, Warn
from ci_lib.perf.formats.registry import FORMATS
from ci_lib.perf.formats.repeats import merge_repeats, number_namesakes
from ci_lib.perf.formats.streams import failures_in, rows_of_streams
from ci_lib.perf.formats.text import Text


@dataclass(frozen=True)
class ResultFile:
    """A file that a case wrote, or added to."""

    path: Path
    # This many bytes at its start are whole lines that were there before the case ran.
    old_size: int = 0


def _ignore(_warning: str) -> None:
    pass


def read_rows(
    format: Format,
    path: Path,
    metrics: Mapping[str, Metric] = {},
    *,
    timed: bool = True,
    layout: CsvLayout | None = None,
    start: int = 0,
    end: int | None = None,
    warn: Warn = _ignore,
) -> Iterator[Row]:
    """Yield the results in a file, or in a range of its bytes, in order. Repeats are kept and checked one by one."""
    reader = FORMATS[format]
    request = Request(Text(path, start, end), metrics, timed, layout or CsvLayout(), warn)
    rows = requiring_every_metric(_adjusted_rows(reader, request), reader, metrics)
    return map(Checks(metrics).checked, rows)


def read_results(
    format: Format,
    path: Path,
    metrics: Mapping[str, Metric] = {},
    *,
    timed: bool = True,
    layout: CsvLayout | None = None,
    start: int = 0,
    end: int | None = None,
    errors: Text | None = None,
    warn: Warn = _ignore,
) -> list[Row]:
    """Return the results of one case, from a file or a range of its bytes, and from its standard error, `errors`.

    Repeats are merged, so each name comes once, and a metric's bounds apply to the value that its `take` chose.
    """
    reader = FORMATS[format]
    request = Request(Text(path, start, end), metrics, timed, layout or CsvLayout(), warn)
    return _merge_and_check(_adjusted_rows(reader, request, errors), reader, request)


def reads_streams_apart(benchmark: Benchmark) -> bool:
    """Return whether a benchmark's standard error must be kept apart from its standard output."""
    return not benchmark.result_files and not FORMATS[benchmark.format].uses_both_streams


def read_case(
    benchmark: Benchmark,
    output: Path,
    result_files: Sequence[ResultFile] = (),
    *,
    errors: Path | None = None,
    warn: Warn = _ignore,
) -> list[Row]:
    """Return the results of a case that has just run, from what it printed or from the result files that it wrote.

    `errors` holds its standard error, unless that is part of `output`. Each name comes once. Whatever is wrong with
    the output, even a file that cannot be read, is a row's `failure`.
    """
    reader = FORMATS[benchmark.format]
    request = Request(Text(output), benchmark.metrics, benchmark.timed, benchmark.csv or CsvLayout(), warn)
    if benchmark.result_files:
        rows = _rows_of_case_with_result_files(benchmark, request, result_files)
    else:
        rows = _adjusted_rows(reader, request, Text(errors) if errors else None)
    try:
        return _merge_and_check(rows, reader, request)
    except UsageError as error:
        return [Row(failure=str(error))]


def _adjusted_rows(reader: Reader, request: Request, errors: Text | None = None) -> Iterator[Row]:
    """Yield a format's rows, adjusted by the configuration. There is at least one: no result at all is a failure."""
    checks = Checks(request.metrics)
    is_empty = True
    try:
        printed_rows = rows_of_streams(reader, request, errors) if errors else reader.rows(request)
        for row in printed_rows:
            if 0 < row.line <= request.old_line_count:
                continue
            if not request.timed:
                row = replace(row, readings=())
            elif not (row.readings or row.failure or row.skipped):
                # This row only says that something ran and was right, which is no result of a timed benchmark.
                continue
            if request.text.start > 0:
                # Its line was counted from the start of the range, and would mislead.
                row = replace(row, line=0)
            is_empty = False
            yield checks.adjusted(row)
        if not is_empty and not reader.shows_its_end and request.text.ends_within_line():
            request.warn("the last line has no newline, so it may be cut short")
    except OSError as error:
        raise _unreadable(request.text, error) from error
    if is_empty:
        yield Row(failure=reader.failure_if_empty.format(metrics=", ".join(request.metrics)))


def _rows_of_case_with_result_files(
    benchmark: Benchmark, request: Request, result_files: Sequence[ResultFile]
) -> Iterator[Row]:
    """Yield the failures that a case printed, and then the rows of its files. Results that it printed do not count."""
    reader = FORMATS[benchmark.format]
    try:
        yield from failures_in(reader, request.text)
    except OSError as error:
        raise _unreadable(request.text, error) from error
    for result_file in result_files:
        yield from _rows_of_result_file(reader, request, result_file)
    if not result_files:
        yield Row(failure=f"no results: the case wrote nothing that matches {', '.join(benchmark.result_files)}")


def _rows_of_result_file(reader: Reader, request: Request, result_file: ResultFile) -> Iterator[Row]:
    file_name = result_file.path.name
    old_text = Text(result_file.path, end=result_file.old_size)
    try:
        old_line_count = sum(1 for _ in old_text.lines())
    except OSError as error:
        raise _unreadable(old_text, error) from error

    def warn(text: str) -> None:
        request.warn(f"{file_name}: {text}")

    file_request = replace(
        request, text=Text(result_file.path), warn=warn, old_line_count=old_line_count, case_output=request.text
    )
    for row in _adjusted_rows(reader, file_request):
        if row.failure and not row.name:
            row = replace(row, failure=f"{file_name}: {row.failure}")
        yield row


def _unreadable(text: Text, error: OSError) -> UsageError:
    return UsageError(f"cannot read {text.path}: {error.strerror}")


def _merge_and_check(rows: Iterable[Row], reader: Reader, request: Request) -> list[Row]:
    rows = requiring_every_metric(rows, reader, request.metrics)
    rows = number_namesakes(rows, request.warn)
    results = merge_repeats(rows, request.metrics, reader.default_reduction)
    if reader.results_are_alike:
        results = requiring_alike_results(results, request.metrics)
    checks = Checks(request.metrics)
    return [checks.checked(result) for result in results]
