"""Rows of one name, reduced to one."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.checks import failed, unusable
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Take


def reduced(rows: Iterable[Row], metrics: Mapping[str, Metric], default: Take) -> list[Row]:
    package_inputs = {name: metric.take for name, metric in metrics.items() if metric.take}
    groups: dict[str, _Repeats] = {}
    for row in rows:
        if row.name not in groups:
            groups[row.name] = _Repeats(row, package_inputs, default)
        groups[row.name].add(row)
    return [group.row() for group in groups.values()]


class _Repeats:
    """A failure among them outranks any result, and a result outranks a skip."""

    def __init__(self, first: Row, package_inputs: Mapping[str, Take], default: Take) -> None:
        self._row, self._takes, self._default = first, package_inputs, default
        self._readings: dict[str, Reading] = {}
        self._values: dict[str, list[float]] = {}

    def add(self, row: Row) -> None:
        if self._row.failure or row.skipped:
            return
        self._row = row
        for reading in row.readings:
            if problem := self._keep(reading):
                self._row = failed(self._row, problem)

    def _keep(self, reading: Reading) -> str | None:
        unit = self._readings.setdefault(reading.metric, reading).unit
        if unit != reading.unit:
            return f"{reading.metric} is given both in {unit} and in {reading.unit}"
        if self._takes.get(reading.metric, self._default) == "last":
            # An accuracy may start from zero, but no training recovers from nan.
            self._values[reading.metric] = [reading.value]
            return None if math.isfinite(reading.value) else unusable(reading)
        self._values.setdefault(reading.metric, []).append(reading.value)
        return unusable(reading)

    def row(self) -> Row:
        if self._row.failure:
            return self._row
        return replace(self._row, readings=tuple(map(self._taken, self._readings.values())))

    def _taken(self, reading: Reading) -> Reading:
        values = self._values[reading.metric]
        if self._takes.get(reading.metric, self._default) == "best":
            return replace(reading, value=max(values) if reading.better == "higher" else min(values))
        return replace(reading, value=statistics.median(values))
