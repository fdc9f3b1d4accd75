"""Merges rows that have the same name, such as a result that a tool prints once for each repetition or epoch."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.checks import as_failure, why_unusable
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reduction, Warn


def number_namesakes(rows: Iterable[Row], warn: Warn) -> Iterator[Row]:
    """Pass the rows on, with "#2", "#3" and so on after a name that a different result has taken already."""
    numbers_by_name: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        if not row.identity:
            yield row
            continue
        numbers = numbers_by_name[row.name]
        number = numbers.setdefault(row.identity, len(numbers) + 1)
        if number == 1:
            yield row
            continue
        shared_name = f"the same name, {row.name!r}" if row.name else "no name"
        warn(
            f"different results have {shared_name}, so they are numbered in their order; "
            "give each a name or a case of its own"
        )
        yield replace(row, name=f"{row.name} #{number}".lstrip())


def merge_repeats(rows: Iterable[Row], metrics: Mapping[str, Metric], default: Reduction) -> list[Row]:
    """Return one row for each name. A metric's `take`, or else `default`, chooses among its values."""
    reductions = {name: metric.take for name, metric in metrics.items() if metric.take}
    repeats_by_name: dict[str, _Repeats] = {}
    for row in rows:
        if row.name not in repeats_by_name:
            repeats_by_name[row.name] = _Repeats(row, reductions, default)
        repeats_by_name[row.name].add(row)
    return [repeats.merged_row() for repeats in repeats_by_name.values()]


class _Repeats:
    """The rows of one name. A failure among them outranks any result, and a result outranks a skip."""

    def __init__(self, first_row: Row, reductions: Mapping[str, Reduction], default: Reduction) -> None:
        self._reductions = reductions
        self._default_reduction = default
        # The row that ranks highest so far. It gives the merged row all but its readings.
        self._leading_row = first_row
        # These two are keyed by metric.
        self._first_readings: dict[str, Reading] = {}
        self._values: dict[str, list[float]] = {}

    def add(self, row: Row) -> None:
        if self._leading_row.failure or row.skipped:
            return
        self._leading_row = row
        for reading in row.readings:
            if problem := self._add_reading(reading):
                self._leading_row = as_failure(self._leading_row, problem)

    def merged_row(self) -> Row:
        if self._leading_row.failure:
            return self._leading_row
        readings = tuple(self._merged_reading(reading) for reading in self._first_readings.values())
        return replace(self._leading_row, readings=readings)

    def _add_reading(self, reading: Reading) -> str | None:
        """Keep a reading's value, and return what is wrong with it, if anything."""
        first = self._first_readings.setdefault(reading.metric, reading)
        if first.unit != reading.unit:
            return f"{reading.metric} is given both in {first.unit} and in {reading.unit}"

        if self._reduction_of(reading.metric) == "last":
            self._values[reading.metric] = [reading.value]
            # A value that a later one replaces may be zero, as an accuracy is at first. No training recovers from nan.
            if math.isfinite(reading.value):
                return None
        else:
            self._values.setdefault(reading.metric, []).append(reading.value)
        return why_unusable(reading)

    def _merged_reading(self, first: Reading) -> Reading:
        values = self._values[first.metric]
        if self._reduction_of(first.metric) != "best":
            # This serves for "last" too, which keeps a single value.
            value = statistics.median(values)
        elif first.better == "higher":
            value = max(values)
        else:
            value = min(values)
        return replace(first, value=value)

    def _reduction_of(self, metric: str) -> Reduction:
        return self._reductions.get(metric, self._default_reduction)
