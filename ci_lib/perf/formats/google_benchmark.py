"""Google Benchmark's JSON, alone in a file or among other output."""

import json
import re
from collections.abc import Collection, Iterator, Mapping

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import excerpt
from ci_lib.results.benchmarks import Better

_START = re.compile(r'\{\s*"(?:context|benchmarks)"\s*:')
_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
_Entry = Mapping[str, object]


def _rows(request: Request) -> Iterator[Row]:
    text, at = "".join(block[1:] for block in request.text.blocks()), 0
    while found := _START.search(text, at):
        yield from _crashes(text[at : found.start()])
        try:
            # As floats, integers of any length can be read.
            report, at = json.JSONDecoder(parse_int=float, strict=False).raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            yield from _crashes(text[found.start() :])
            yield Row(failure=f"the JSON is broken or cut short: {error}", line=error.lineno)
            return
        except RecursionError:
            yield Row(failure="the JSON is nested too deeply")
            return
        yield from _report(report.get("benchmarks"), request.metrics)
    yield from _crashes(text[at:])


def _crashes(text: str) -> Iterator[Row]:
    return (Row(failure=failure) for line in text.split("\n") if (failure := crash_in(line)))


def _report(entries: object, wanted: Collection[str]) -> Iterator[Row]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and _name(entry) for entry in entries):
        yield Row(failure="'benchmarks' is not a list of named results")
        return
    # An aggregate stands in only where the repetitions themselves were left out.
    repeated = {_name(entry) for entry in entries if entry.get("run_type") != "aggregate"}
    for entry in entries:
        if entry.get("run_type") != "aggregate" or (
            entry.get("aggregate_name") == "median" and _name(entry) not in repeated
        ):
            yield _row(entry, wanted)


def _name(entry: _Entry) -> str:
    return str(entry.get("run_name") or entry.get("name") or "")


def _row(entry: _Entry, wanted: Collection[str]) -> Row:
    name = _name(entry)
    if entry.get("error_occurred"):
        return Row(
            name, failure=f"the benchmark failed: {excerpt(str(entry.get('error_message') or 'no reason given'))}"
        )
    if entry.get("skipped"):
        return Row(name, skipped=excerpt(str(entry.get("skip_message") or "")) or "skipped")
    unit = entry.get("time_unit")
    if not isinstance(entry.get("real_time"), float) or not isinstance(unit, str):
        return Row(name, failure="the result has no real_time, or no time_unit")
    kinds: dict[str, tuple[str, Better]] = {"real_time": (unit, "lower"), "cpu_time": (unit, "lower")}
    kinds |= {metric: (_RATES.get(metric, ""), "higher") for metric in (*_RATES, *wanted) if metric not in kinds}
    readings = [
        Reading(metric, value, *kind, gated=metric == "real_time")
        for metric, kind in kinds.items()
        if isinstance(value := entry.get(metric), float)
    ]
    # A rate divides by the CPU's time, which may be zero in a sound run that a GPU timed.
    sound = [each for each in readings if each.gated or each.metric in wanted or abs(each.value) < float("inf")]
    return Row(name, tuple(sound), note=excerpt(str(entry.get("label") or "")))


READER = Reader(
    _rows,
    signature=r'\{\s*"context"\s*:|"benchmarks"\s*:\s*\[',
    empty="no results: --benchmark_format=json is missing, or the filter matches nothing",
)
