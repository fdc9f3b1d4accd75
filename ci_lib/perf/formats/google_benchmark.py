"""Google Benchmark's JSON, alone in a file or among other output."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from ci_lib.perf.formats.json_reports import JsonObject, ReportFormat, object_at, text_at
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request

_TIMES = ("real_time", "cpu_time")
_RATE_UNITS = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
# These aggregates describe a whole family, and are no result.
_COMPLEXITY_AGGREGATES = ("BigO", "RMS")

# One item of a report's list of `benchmarks`: a repetition, or an aggregate such as the mean of the repetitions.
_Entry = JsonObject


def _rows_of_report(report: JsonObject, entries: list[_Entry], request: Request) -> Iterator[Row]:
    if not all(_name_of(entry) for entry in entries):
        yield Row(failure="'benchmarks' is not a list of named results")
        return
    program = PurePosixPath(str(object_at(report, "context").get("executable", ""))).name

    # Two benchmarks may be registered under one name, and then only their families differ.
    families_by_name: dict[str, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if entry.get("aggregate_name") not in _COMPLEXITY_AGGREGATES:
            family = str(entry.get("family_index"))
            families_by_name[_name_of(entry)][family].append(entry)

    for name, families in families_by_name.items():
        # A family's own index will not do, since it changes with the filter.
        for position, family_entries in enumerate(families.values()):
            for row in _rows_of_benchmark(name, family_entries, request.metrics):
                yield replace(row, identity=f"{program} {position}")


def _rows_of_benchmark(name: str, entries: list[_Entry], configured_metrics: Collection[str]) -> list[Row]:
    """Return a row for each repetition. The median stands in for them where the report leaves them out."""
    repetitions = [entry for entry in entries if not _is_aggregate(entry)]
    medians = [entry for entry in entries if entry.get("aggregate_name") == "median"]
    rows = [_row_of_entry(entry, configured_metrics) for entry in repetitions or medians]
    if not rows:
        return [Row(name, failure="the report has neither its repetitions nor their median")]

    announced_count = entries[0].get("repetitions")
    if repetitions and isinstance(announced_count, float) and len(repetitions) < announced_count:
        rows.append(Row(name, failure=f"the report has {len(repetitions)} of its {announced_count:g} repetitions"))
    return rows


def _is_aggregate(entry: _Entry) -> bool:
    return entry.get("run_type") == "aggregate"


def _name_of(entry: _Entry) -> str:
    return str(entry.get("run_name") or entry.get("name") or "")


def _row_of_entry(entry: _Entry, configured_metrics: Collection[str]) -> Row:
    name = _name_of(entry)
    if entry.get("error_occurred"):
        message = text_at(entry, "error_message", default="no reason given")
        return Row(name, failure=f"the benchmark failed: {message}")
    if entry.get("skipped"):
        return Row(name, skipped=text_at(entry, "skip_message") or "skipped")
    time_unit = entry.get("time_unit")
    if not isinstance(entry.get("real_time"), float) or not isinstance(time_unit, str):
        return Row(name, failure="the result has no real_time, or no time_unit")
    readings = tuple(_readings_of_entry(entry, time_unit, configured_metrics))
    return Row(name, readings, note=text_at(entry, "label"))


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
    rows=ReportFormat(("context", "benchmarks"), _rows_of_report).rows,
    signature=r'\{\s*"context"\s*:|"benchmarks"\s*:\s*\[',
    failure_if_empty="no results: --benchmark_format=json is missing, or the filter matches nothing",
    shows_its_end=True,
)
