"""Google Benchmark's JSON, alone in a file or among other output."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import excerpt

_REPORT_START = re.compile(r'\{\s*"(?:context|benchmarks)"\s*:')
_TIMES = ("real_time", "cpu_time")
_RATE_UNITS = {"bytes_per_second": "B/s", "items_per_second": "items/s"}

# One item of a report's list of `benchmarks`: a repetition, or an aggregate such as the mean of the repetitions.
_Entry = Mapping[str, object]


def _read_rows(request: Request) -> Iterator[Row]:
    """Read every report in the text, and look for crashes between them."""
    text = request.text.read()
    # As floats, integers of any length can be read.
    decoder = json.JSONDecoder(parse_int=float, strict=False)
    position = 0
    while report_start := _REPORT_START.search(text, position):
        yield from _crashes_in(text[position : report_start.start()])
        try:
            report, position = decoder.raw_decode(text, report_start.start())
        except json.JSONDecodeError as error:
            yield from _crashes_in(text[report_start.start() :])
            yield Row(failure=f"the JSON is broken or cut short: {error}", line=error.lineno)
            return
        except RecursionError:
            yield Row(failure="the JSON is nested too deeply")
            return
        yield from _rows_of_report(report.get("benchmarks"), request.metrics)
    yield from _crashes_in(text[position:])


def _crashes_in(text: str) -> Iterator[Row]:
    for line in text.split("\n"):
        if failure := crash_in(line):
            yield Row(failure=failure)


def _rows_of_report(entries: object, configured_metrics: Collection[str]) -> Iterator[Row]:
    if not isinstance(entries, list) or not all(_is_named_entry(entry) for entry in entries):
        yield Row(failure="'benchmarks' is not a list of named results")
        return
    names_with_repetitions = {_name_of(entry) for entry in entries if not _is_aggregate(entry)}
    for entry in entries:
        if _is_aggregate(entry):
            # The median stands in for the repetitions, but only where the report leaves those out.
            is_median = entry.get("aggregate_name") == "median"
            if not is_median or _name_of(entry) in names_with_repetitions:
                continue
        yield _row_of_entry(entry, configured_metrics)


def _is_named_entry(entry: object) -> bool:
    return isinstance(entry, dict) and bool(_name_of(entry))


def _is_aggregate(entry: _Entry) -> bool:
    return entry.get("run_type") == "aggregate"


def _name_of(entry: _Entry) -> str:
    return str(entry.get("run_name") or entry.get("name") or "")


def _text_of(entry: _Entry, key: str, default: str = "") -> str:
    return excerpt(str(entry.get(key) or default))


def _row_of_entry(entry: _Entry, configured_metrics: Collection[str]) -> Row:
    name = _name_of(entry)
    if entry.get("error_occurred"):
        message = _text_of(entry, "error_message", default="no reason given")
        return Row(name, failure=f"the benchmark failed: {message}")
    if entry.get("skipped"):
        return Row(name, skipped=_text_of(entry, "skip_message") or "skipped")
    time_unit = entry.get("time_unit")
    if not isinstance(entry.get("real_time"), float) or not isinstance(time_unit, str):
        return Row(name, failure="the result has no real_time, or no time_unit")
    readings = tuple(_readings_of_entry(entry, time_unit, configured_metrics))
    return Row(name, readings, note=_text_of(entry, "label"))


def _readings_of_entry(entry: _Entry, time_unit: str, configured_metrics: Collection[str]) -> Iterator[Reading]:
    """Yield the times, the standard rates, and those of the user's own counters that the configuration names."""
    distinct_metrics = dict.fromkeys([*_TIMES, *_RATE_UNITS, *configured_metrics])
    for metric in distinct_metrics:
        value = entry.get(metric)
        if not isinstance(value, float):
            continue
        gated = metric == "real_time"
        # A rate divides by the CPU's time, which may be zero in a sound run that a GPU timed.
        if not math.isfinite(value) and not gated and metric not in configured_metrics:
            continue
        if metric in _TIMES:
            yield Reading(metric, value, time_unit, "lower", gated)
        else:
            yield Reading(metric, value, _RATE_UNITS.get(metric, ""), "higher", gated)


READER = Reader(
    rows=_read_rows,
    signature=r'\{\s*"context"\s*:|"benchmarks"\s*:\s*\[',
    failure_if_empty="no results: --benchmark_format=json is missing, or the filter matches nothing",
)
