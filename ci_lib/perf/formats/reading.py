"""Turns files into checked rows.

A format yields rows as the tool printed them. They then pass through these steps, in this order:

1. The configuration's `metrics` adjust their units, directions and tolerances.
2. A metric that the configuration names and the output lacks becomes a failure.
3. Rows of the same name are merged into one. Only `read_rows` leaves this step out.
4. A value that is no measurement, or is out of its bounds, fails its row.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ci_lib.config.benchmarks import Benchmark, Format, Metric
from ci_lib.errors import UsageError
from ci_lib.perf.formats.checks import Checks, as_failure
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Reader, Request
from ci_lib.perf.formats.registry import FORMATS
from ci_lib.perf.formats.repeats import merge_repeats
from ci_lib.perf.formats.text import Text


def read_rows(
    format: Format,
    path: Path,
    metrics: Mapping[str, Metric] = {},
    *,
    timed: bool = True,
    start: int = 0,
    end: int | None = None,
) -> Iterator[Row]:
    """Yield the results in a file, or in a range of its bytes, in order. Repeats are kept and checked one by one."""
    reader = FORMATS[format]
    checks = Checks(metrics)
    rows = _adjusted_rows(reader, Request(Text(path, start, end), metrics, timed))
    rows = _requiring_every_metric(rows, reader, checks)
    return map(checks.checked, rows)


def read_results(
    format: Format,
    path: Path,
    metrics: Mapping[str, Metric] = {},
    *,
    timed: bool = True,
    start: int = 0,
    end: int | None = None,
) -> list[Row]:
    """Return the results of one case, from a file or a range of its bytes.

    Repeats are merged, so each name comes once, and a metric's bounds apply to the value that its `take` chose.
    """
    reader = FORMATS[format]
    rows = _adjusted_rows(reader, Request(Text(path, start, end), metrics, timed))
    return _merge_and_check(rows, reader, metrics)


def read_case(benchmark: Benchmark, output: Path, result_files: Sequence[Path] = ()) -> list[Row]:
    """Return the results of a case that has just run, from what it printed or from the result files that it wrote.

    Each name comes once. Whatever is wrong, even a file that cannot be read, is a row's `failure`.
    """
    if benchmark.result_files:
        rows = _rows_of_case_with_result_files(benchmark, output, result_files)
    else:
        rows = _rows_of_file(benchmark, output)
    return _merge_and_check(rows, FORMATS[benchmark.format], benchmark.metrics)


def _adjusted_rows(reader: Reader, request: Request) -> Iterator[Row]:
    """Yield a format's rows, adjusted by the configuration. There is at least one: no result at all is a failure."""
    checks = Checks(request.metrics)
    is_empty = True
    try:
        for row in reader.rows(request):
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
    except OSError as error:
        raise UsageError(f"cannot read {request.text.path}: {error.strerror}") from error
    if is_empty:
        yield Row(failure=reader.failure_if_empty)


def _rows_of_file(benchmark: Benchmark, path: Path, *, name_file_in_failures: bool = False) -> Iterator[Row]:
    request = Request(Text(path), benchmark.metrics, benchmark.timed)
    try:
        for row in _adjusted_rows(FORMATS[benchmark.format], request):
            if name_file_in_failures and row.failure and not row.name:
                row = replace(row, failure=f"{path.name}: {row.failure}")
            yield row
    except UsageError as error:
        yield Row(failure=str(error))


def _rows_of_case_with_result_files(benchmark: Benchmark, output: Path, result_files: Sequence[Path]) -> Iterator[Row]:
    """Yield the failures that a case printed, and then the rows of its files. Results that it printed do not count."""
    yield from _failures_in_output(FORMATS[benchmark.format], output)
    for path in result_files:
        yield from _rows_of_file(benchmark, path, name_file_in_failures=True)
    if not result_files:
        yield Row(failure=f"no results: nothing matches {', '.join(benchmark.result_files)}")


def _failures_in_output(reader: Reader, output: Path) -> Iterator[Row]:
    try:
        for line_number, line in Text(output).lines():
            if failure := reader.failure_in(line):
                yield Row(failure=failure, line=line_number)
    except OSError as error:
        yield Row(failure=f"cannot read {output}: {error.strerror}")


def _requiring_every_metric(rows: Iterable[Row], reader: Reader, checks: Checks) -> Iterator[Row]:
    """Pass the rows on, with a failure wherever a metric that the configuration names is missing."""
    # These dictionaries serve as sets that keep their order, for the message.
    metrics_seen: dict[str, None] = {}
    any_row_failed = False
    for row in rows:
        metrics_in_row = {reading.metric: None for reading in row.readings}
        if reader.every_row_has_every_metric and metrics_in_row:
            problem = checks.missing_metrics_problem(metrics_in_row)
            if problem:
                row = as_failure(row, problem)
        metrics_seen |= metrics_in_row
        if row.failure is not None:
            any_row_failed = True
        yield row

    # After a failure it is no news that a metric is missing.
    if metrics_seen and not any_row_failed:
        problem = checks.missing_metrics_problem(metrics_seen)
        if problem:
            yield Row(failure=problem)


def _merge_and_check(rows: Iterable[Row], reader: Reader, metrics: Mapping[str, Metric]) -> list[Row]:
    checks = Checks(metrics)
    rows = _requiring_every_metric(rows, reader, checks)
    merged = merge_repeats(rows, metrics, reader.default_reduction)
    return [checks.checked(row) for row in merged]
