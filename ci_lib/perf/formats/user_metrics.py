"""The metrics that a user defines, for `regex` and `csv`."""

from collections.abc import Callable

from ci_lib.config.benchmarks import Metric
from ci_lib.config.fields import fraction_in
from ci_lib.perf.formats.model import Reading


def reading_of(name: str, metric: Metric) -> Callable[[float], Reading]:
    """Bounds alone make a metric a check, not a speed: a loss or an accuracy is not judged by its history."""
    unit, better = metric.unit or "", metric.better or "higher"
    tolerance = fraction_in(metric.tolerance) if metric.tolerance else None
    gated = tolerance is not None or not (metric.min or metric.max)
    return lambda value: Reading(name, value, unit, better, gated, tolerance)
