"""The metrics that a user defines, for the formats `regex` and `csv`."""

from collections.abc import Callable

from ci_lib.config.benchmarks import Metric
from ci_lib.config.fields import fraction_in
from ci_lib.perf.formats.model import Reading


def reading_factory(name: str, metric: Metric) -> Callable[[float], Reading]:
    """Return a function that turns a value into a reading of this metric."""
    unit = metric.unit or ""
    better = metric.better or "higher"
    tolerance = fraction_in(metric.tolerance) if metric.tolerance else None
    # Bounds alone make a metric a check, not a speed: a loss or an accuracy is not judged by its history.
    has_bounds = bool(metric.min or metric.max)
    gated = tolerance is not None or not has_bounds

    def make_reading(value: float) -> Reading:
        return Reading(name, value, unit, better, gated, tolerance)

    return make_reading
