"""What the configuration's `metrics` change in a row, and which values fail it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ci_lib.config.benchmarks import Metric
from ci_lib.config.fields import fraction_in, number_in
from ci_lib.perf.formats.model import Reading, Row


class _Bounds(NamedTuple):
    minimum: float
    maximum: float


class Checks:
    """Applies one benchmark's `metrics` to its rows. Their settings are parsed once, because a log has many rows."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._metrics = metrics
        self._tolerances: dict[str, float] = {}
        self._bounds: dict[str, _Bounds] = {}
        for name, metric in metrics.items():
            if metric.tolerance:
                self._tolerances[name] = fraction_in(metric.tolerance)
            if metric.min or metric.max:
                minimum = number_in(metric.min) if metric.min else -math.inf
                maximum = number_in(metric.max) if metric.max else math.inf
                self._bounds[name] = _Bounds(minimum, maximum)

    def adjusted(self, row: Row) -> Row:
        """Return the row with the units, directions and tolerances that the configuration sets."""
        if not self._metrics or row.is_summary:
            return row
        readings = tuple([self._adjusted_reading(reading) for reading in row.readings])
        if readings == row.readings:
            return row
        return replace(row, readings=readings)

    def checked(self, row: Row) -> Row:
        """Return the row, or a failed row if one of its values is no measurement or is out of bounds."""
        for reading in row.readings:
            problem = why_unusable(reading) or self._why_out_of_bounds(reading)
            if problem:
                return as_failure(row, problem)
        return row

    def _adjusted_reading(self, reading: Reading) -> Reading:
        metric = self._metrics.get(reading.metric)
        if metric is None:
            return reading
        unit = metric.unit or reading.unit
        better = metric.better or reading.better
        tolerance = self._tolerances.get(reading.metric)
        if unit == reading.unit and better == reading.better and tolerance is None:
            return reading
        # Setting a tolerance is how a user asks the gate to judge a metric that it would otherwise leave alone.
        gated = reading.gated or tolerance is not None
        return Reading(reading.metric, reading.value, unit, better, gated, tolerance)

    def _why_out_of_bounds(self, reading: Reading) -> str | None:
        bounds = self._bounds.get(reading.metric)
        if bounds is None:
            return None
        if reading.value < bounds.minimum:
            return f"{_describe(reading)}, below the minimum of {self._metrics[reading.metric].min}"
        if reading.value > bounds.maximum:
            return f"{_describe(reading)}, above the maximum of {self._metrics[reading.metric].max}"
        return None


def why_unusable(reading: Reading) -> str | None:
    """Return why a value cannot be a measurement, or None if it can."""
    if not math.isfinite(reading.value):
        return f"{_describe(reading)}, which is not a finite number"
    if reading.gated and reading.value <= 0:
        return f"{_describe(reading)}, but a measurement must be above zero"
    return None


def as_failure(row: Row, reason: str) -> Row:
    """Return the row as one that has failed. If it had failed already, the first reason stands."""
    # The readings are dropped, so that no caller can take them for a measurement.
    return Row(row.name, failure=row.failure or reason, note=row.note, line=row.line, identity=row.identity)


def _describe(reading: Reading) -> str:
    return f"{reading.metric} is {reading.value:.15g}"
