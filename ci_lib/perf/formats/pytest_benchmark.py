"""The JSON of pytest-benchmark."""

import re
from collections.abc import Iterator

from ci_lib.perf.formats.json_reports import JsonObject, ReportFormat, object_at
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import excerpt

_REPORT_KEYS = ("machine_info", "commit_info", "benchmarks", "datetime", "version")
# These are in seconds. The gate judges the first.
_TIMES = ("median", "mean", "min", "max")
# The report does not say which tests failed, so pytest's own summary is searched: "1 failed, 3 passed in 0.19s".
_SUMMARY_WITH_FAILURES = re.compile(r"[= ]*(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)* in [\d.]+s")


def _rows_of_report(_report: JsonObject, benchmarks: list[JsonObject], request: Request) -> Iterator[Row]:
    for benchmark in benchmarks:
        yield _row_of_benchmark(benchmark, request)


def _row_of_benchmark(benchmark: JsonObject, request: Request) -> Row:
    # Its `name` would not do, because tests in two files or classes may share that.
    name = benchmark.get("fullname")
    if not isinstance(name, str) or not name:
        return Row(failure="'benchmarks' is not a list of named results")

    statistics = object_at(benchmark, "stats")
    readings: dict[str, Reading] = {}
    for metric in _TIMES:
        seconds = statistics.get(metric)
        if not isinstance(seconds, float):
            return Row(name, failure=f"the result has no {metric}")
        readings[metric] = Reading(metric, seconds, "s", "lower", gated=metric == _TIMES[0])

    operations = statistics.get("ops")
    if isinstance(operations, float):
        readings["ops"] = Reading("ops", operations, "ops/s", "higher", gated=False)
    for metric, value in object_at(benchmark, "extra_info").items():
        if metric in request.metrics and isinstance(value, float):
            readings.setdefault(metric, Reading(metric, value, "", "higher", gated=False))
    return Row(name, tuple(readings.values()))


def _failure_in(line: str) -> str | None:
    if _SUMMARY_WITH_FAILURES.match(line):
        return f"a test failed: {excerpt(line.strip('= '))}"
    return crash_in(line)


READER = Reader(
    rows=ReportFormat(_REPORT_KEYS, _rows_of_report, _failure_in).rows,
    failure_in=_failure_in,
    signature=r'\{\s*"machine_info"\s*:',
    failure_if_empty="no results: --benchmark-json is missing, or no benchmark ran",
    shows_its_end=True,
)
