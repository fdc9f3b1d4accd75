"""NVBench's JSON. A benchmark has a *state* for each combination of its axes, and a state has *summaries*."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.json_reports import JsonObject, ReportFormat, object_at, objects_in, text_at
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request
from ci_lib.results.benchmarks import Better


class _Standard(NamedTuple):
    """A metric that NVBench measures by itself."""

    metric: str
    unit: str
    better: Better
    # The tags of the summaries that may hold it.
    tags: tuple[str, ...]


# The gate judges the first of these that a state has.
_TIMES = (
    _Standard("gpu_time", "s", "lower", ("nv/cold/time/gpu/mean",)),
    _Standard("batch_gpu_time", "s", "lower", ("nv/batch/time/gpu/mean",)),
    _Standard("cpu_time", "s", "lower", ("nv/cold/time/cpu/mean", "nv/cpu_only/time/cpu/mean")),
)
_OTHERS = (
    _Standard("noise", "", "lower", ("nv/cold/time/gpu/stdev/relative", "nv/cpu_only/time/cpu/stdev/relative")),
    _Standard("items_per_second", "items/s", "higher", ("nv/cold/bw/item_rate", "nv/cpu_only/bw/item_rate")),
    _Standard(
        "bytes_per_second",
        "B/s",
        "higher",
        ("nv/cold/bw/global/bytes_per_second", "nv/cpu_only/bw/global/bytes_per_second"),
    ),
)

# NVBench catches a benchmark's exception, marks its state as skipped for one of these reasons, and exits with 0.
_ERRORS_AMONG_SKIPS = ("Unexpected error", "Skipped because a previous state requested")
_DEVICE = re.compile(r"^Device=\d+ ?")


def _rows_of_report(report: JsonObject, benchmarks: list[JsonObject], request: Request) -> Iterator[Row]:
    program = _program_of(report)
    times_seen: Counter[str] = Counter()
    for benchmark in benchmarks:
        for row in _rows_of_benchmark(benchmark, request):
            # NVBench repeats nothing, so a name that comes again in one report is another result's.
            times_seen[row.name] += 1
            yield replace(row, identity=f"{program} {times_seen[row.name]}")


def _program_of(report: JsonObject) -> str:
    arguments = object_at(report, "meta").get("argv")
    if isinstance(arguments, list) and arguments:
        return PurePosixPath(str(arguments[0])).name
    return ""


def _rows_of_benchmark(benchmark: JsonObject, request: Request) -> Iterator[Row]:
    benchmark_name = benchmark.get("name")
    if not isinstance(benchmark_name, str):
        yield Row(failure="'benchmarks' is not a list of named results")
        return
    states = objects_in(benchmark.get("states"))
    if not states:
        yield Row(benchmark_name, failure="it has no states, so nothing ran")
        return

    has_one_device = len({str(state.get("device")) for state in states}) == 1
    for state in states:
        axis_values = state.get("name")
        if not isinstance(axis_values, str):
            yield Row(benchmark_name, failure="one of its states has no name")
            continue
        if has_one_device:
            # The card's number depends on which one was free.
            axis_values = _DEVICE.sub("", axis_values)
        yield _row_of_state(f"{benchmark_name} {axis_values}".strip(), state, request)


def _row_of_state(name: str, state: JsonObject, request: Request) -> Row:
    if state.get("is_skipped"):
        reason = text_at(state, "skip_reason")
        if not reason or reason.startswith(_ERRORS_AMONG_SKIPS):
            return Row(name, failure=f"the benchmark failed: {reason or 'no reason given'}")
        return Row(name, skipped=reason)

    summaries = objects_in(state.get("summaries")) or []
    values_by_tag = {str(summary.get("tag")): _value_of(summary) for summary in summaries}
    times = _standard_readings(_TIMES, values_by_tag)
    if request.timed and not times:
        return Row(name, failure="the result has no time")
    if "nv/cold/sample_size" in values_by_tag and "nv/cold/time/gpu/mean" not in values_by_tag:
        return Row(name, failure="the result has samples, but no GPU time")

    readings = [replace(time, gated=time is times[0]) for time in times]
    for reading in _standard_readings(_OTHERS, values_by_tag):
        # The noise of very few samples is infinite.
        if math.isfinite(reading.value) or reading.metric in request.metrics:
            readings.append(reading)
    standard_metrics = {reading.metric for reading in readings}
    for reading in _configured_readings(summaries, request.metrics):
        if reading.metric not in standard_metrics:
            readings.append(reading)
    return Row(name, tuple(readings))


def _standard_readings(standards: tuple[_Standard, ...], values_by_tag: Mapping[str, float]) -> list[Reading]:
    readings = []
    for standard in standards:
        values = [values_by_tag[tag] for tag in standard.tags if tag in values_by_tag]
        if values:
            readings.append(Reading(standard.metric, values[0], standard.unit, standard.better, gated=False))
    return readings


def _configured_readings(summaries: list[JsonObject], metrics: Mapping[str, Metric]) -> Iterator[Reading]:
    """Yield the summaries whose tags the configuration names."""
    for summary in summaries:
        tag = str(summary.get("tag"))
        if tag not in metrics:
            continue
        if summary.get("hint") == "duration":
            yield Reading(tag, _value_of(summary), "s", "lower", gated=False)
        else:
            yield Reading(tag, _value_of(summary), "", "higher", gated=False)


def _value_of(summary: JsonObject) -> float:
    """Return a summary's number, which NVBench writes as text, or nan if it has none."""
    for item in objects_in(summary.get("data")) or []:
        if item.get("name") == "value":
            try:
                return float(str(item.get("value")))
            except ValueError:
                break
    return math.nan


READER = Reader(
    rows=ReportFormat(("meta", "devices", "benchmarks"), _rows_of_report).rows,
    signature=r'\{\s*"meta"\s*:\s*\{\s*"(?:argv|version)"',
    failure_if_empty="no results: --json is missing",
    shows_its_end=True,
)
