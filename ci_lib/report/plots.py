"""Lays out the plot of one case: its history, then this run's samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ci_lib.results.benchmarks import Measurement

_RUNS = 30  # as many as the gate looks at
# In the view box of changes.html.
_LEFT, _HISTORY_END, _SAMPLES_MIDDLE, _SAMPLES_WIDTH, _TOP, _BOTTOM = 62, 290, 328, 44, 10, 70
_LEAST_RANGE = 0.05  # of the values' size; a plot that zoomed in further would make noise look like change


class Plot(NamedTuple):
    runs: int
    history: str  # as points
    samples: str  # as path data: lines of no length, which round caps make dots
    baseline: int | None
    ticks: list[tuple[int, str]]


def draw_plot(measurement: Measurement, history: Sequence[float]) -> Plot | None:
    past = [*filter(math.isfinite, history)][-_RUNS:]
    samples = [*filter(math.isfinite, measurement.samples)]
    if not samples:
        return None
    base = [value for value in [measurement.baseline] if value is not None and math.isfinite(value)]
    low, high = min(past + samples + base), max(past + samples + base)
    size = max(abs(low), abs(high)) or 1
    middle, extent = (low / size + high / size) / 2, max(high / size - low / size, _LEAST_RANGE)

    def y(value: float) -> int:
        return round((_TOP + _BOTTOM) / 2 - (value / size - middle) / extent * (_BOTTOM - _TOP))

    step, gap = (_HISTORY_END - _LEFT) / max(len(past) - 1, 1), min(8, _SAMPLES_WIDTH / len(samples))
    # The last point comes twice, or a history of one run would draw nothing.
    points = [f"{_HISTORY_END - (len(past) - n) * step:.0f},{y(value)}" for n, value in enumerate(past, 1)]
    dots = [f"M{_SAMPLES_MIDDLE + (n - (len(samples) - 1) / 2) * gap:.0f} {y(v)}h0" for n, v in enumerate(samples)]
    ticks = [(y(value), _tick(value)) for value in ([high, low] if y(low) - y(high) > 12 else [high])]
    return Plot(len(past), " ".join(points + points[-1:]), "".join(dots), y(base[0]) if base else None, ticks)


def _tick(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= value < 1e7 else f"{value:.4g}" if 0.01 <= value < 1e3 else f"{value:.1e}"
