"""From files to checked rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ci_lib.config.benchmarks import Benchmark, Format, Metric
from ci_lib.errors import UsageError
from ci_lib.perf.formats.checks import Checks, failed
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Reader, Request
from ci_lib.perf.formats.registry import FORMATS
from ci_lib.perf.formats.repeats import reduced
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
    """The results of a file, or of a range of its bytes, in order. Repeats are kept, and each is checked alone."""
    reader, checks = FORMATS[format], Checks(metrics)
    rows = _rows(reader, Request(Text(path, start, end), metrics, timed), checks)
    return map(checks.checked, _with_every_metric(rows, reader, checks))


def read_results(
    format: Format,
    path: Path,
    metrics: Mapping[str, Metric] = {},
    *,
    timed: bool = True,
    start: int = 0,
    end: int | None = None,
) -> list[Row]:
    """Like `read_rows`, for the output of one case: names are unique, and bounds apply to what `take` chose."""
    reader, checks = FORMATS[format], Checks(metrics)
    return _results(_rows(reader, Request(Text(path, start, end), metrics, timed), checks), reader, metrics)


def read_case(benchmark: Benchmark, output: Path, result_files: Sequence[Path] = ()) -> list[Row]:
    """What one run of one case gave, under unique names. Whatever is wrong with it is a row's `failure`."""
    reader = FORMATS[benchmark.format]
    if not benchmark.result_files:
        return _results(_rows_of_file(benchmark, output), reader, benchmark.metrics)
    rows = chain(_failures(reader, output), *(_rows_of_file(benchmark, path, named=True) for path in result_files))
    if not result_files:
        rows = chain(rows, [Row(failure=f"no results: nothing matches {', '.join(benchmark.result_files)}")])
    return _results(rows, reader, benchmark.metrics)


def _rows(reader: Reader, request: Request, checks: Checks) -> Iterator[Row]:
    """At least one, since output that holds no result is a failure."""
    empty = True
    try:
        for row in reader.rows(request):
            if not request.timed:
                row = replace(row, readings=())
            elif not (row.readings or row.failure or row.skipped):
                continue
            empty = False
            yield checks.adjusted(replace(row, line=0) if request.text.start else row)
    except OSError as error:
        raise UsageError(f"cannot read {request.text.path}: {error.strerror}") from error
    if empty:
        yield Row(failure=reader.empty)


def _rows_of_file(benchmark: Benchmark, path: Path, *, named: bool = False) -> Iterator[Row]:
    request = Request(Text(path), benchmark.metrics, benchmark.timed)
    try:
        for row in _rows(FORMATS[benchmark.format], request, Checks(benchmark.metrics)):
            yield replace(row, failure=f"{path.name}: {row.failure}") if named and row.failure and not row.name else row
    except UsageError as error:
        yield Row(failure=str(error))


def _failures(reader: Reader, output: Path) -> Iterator[Row]:
    try:
        for number, line in Text(output).lines():
            if failure := reader.failure_in(line):
                yield Row(failure=failure, line=number)
    except OSError as error:
        yield Row(failure=f"cannot read {output}: {error.strerror}")


def _with_every_metric(rows: Iterable[Row], reader: Reader, checks: Checks) -> Iterator[Row]:
    found: dict[str, None] = {}
    broken = False
    for row in rows:
        names = {reading.metric: None for reading in row.readings}
        if reader.uniform and names and (problem := checks.lacking(names)):
            row = failed(row, problem)
        found |= names
        broken = broken or row.failure is not None
        yield row
    if found and not broken and (problem := checks.lacking(found)):
        yield Row(failure=problem)


def _results(rows: Iterable[Row], reader: Reader, metrics: Mapping[str, Metric]) -> list[Row]:
    checks = Checks(metrics)
    return [checks.checked(row) for row in reduced(_with_every_metric(rows, reader, checks), metrics, reader.take)]
