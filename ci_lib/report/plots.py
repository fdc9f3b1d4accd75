"""Lays out the plot of one case: its history as a line, and then this run's samples as dots."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ci_lib.results.benchmarks import Measurement

# The plot shows as many runs as the gate looks at.
_MOST_RUNS = 30
# The axis spans at least this share of the values' size. Zooming in further would make noise look like change.
_SMALLEST_RANGE = 0.05

# These are coordinates in the view box of changes.html, where y grows downwards.
_TOP = 10
_BOTTOM = 70
_HISTORY_LEFT = 62
_HISTORY_RIGHT = 290
_SAMPLES_CENTER = 328
_SAMPLES_WIDTH = 44
_WIDEST_DOT_SPACING = 8
_LABEL_HEIGHT = 12


class Tick(NamedTuple):
    """A label on the vertical axis."""

    y: int
    text: str


class Plot(NamedTuple):
    runs: int
    # The `points` of an SVG polyline.
    history_points: str
    # The data of an SVG path, whose lines have no length. Round caps turn them into dots.
    samples_path: str
    baseline_y: int | None
    ticks: list[Tick]


class VerticalAxis:
    """Maps values to heights, so that all of `values` fit between the top and the bottom of the plot."""

    def __init__(self, values: Sequence[float], top: int = _TOP, bottom: int = _BOTTOM) -> None:
        self._top = top
        self._bottom = bottom
        self._lowest = min(values)
        self._highest = max(values)
        # Every value is first divided by the largest, so that no sum or difference can overflow.
        self._magnitude = max(abs(self._lowest), abs(self._highest)) or 1
        scaled_lowest = self._lowest / self._magnitude
        scaled_highest = self._highest / self._magnitude
        self._scaled_middle = (scaled_lowest + scaled_highest) / 2
        self._scaled_range = max(scaled_highest - scaled_lowest, _SMALLEST_RANGE)

    def y_of(self, value: float) -> int:
        share_above_middle = (value / self._magnitude - self._scaled_middle) / self._scaled_range
        middle_y = (self._top + self._bottom) / 2
        return round(middle_y - share_above_middle * (self._bottom - self._top))

    @property
    def shown_range(self) -> tuple[float, float]:
        """The values at the bottom and at the top."""
        lowest = (self._scaled_middle - self._scaled_range / 2) * self._magnitude
        highest = (self._scaled_middle + self._scaled_range / 2) * self._magnitude
        return lowest, highest

    def ticks(self) -> list[Tick]:
        """Return labels for the highest and the lowest value, or only the first if they would overlap."""
        upper = Tick(self.y_of(self._highest), _tick_text(self._highest))
        lower = Tick(self.y_of(self._lowest), _tick_text(self._lowest))
        if lower.y - upper.y > _LABEL_HEIGHT:
            return [upper, lower]
        return [upper]


def draw_plot(measurement: Measurement, history: Sequence[float]) -> Plot | None:
    """Return the plot of a measurement after its history, or None if it has no finite sample."""
    samples = _finite(measurement.samples)
    if not samples:
        return None
    recent_history = _finite(history)[-_MOST_RUNS:]
    baseline = measurement.baseline
    if baseline is not None and math.isfinite(baseline):
        axis = VerticalAxis([*recent_history, *samples, baseline])
        baseline_y = axis.y_of(baseline)
    else:
        axis = VerticalAxis([*recent_history, *samples])
        baseline_y = None
    return Plot(
        runs=len(recent_history),
        history_points=_history_points(recent_history, axis),
        samples_path=_samples_path(samples, axis),
        baseline_y=baseline_y,
        ticks=axis.ticks(),
    )


def _finite(values: Sequence[float]) -> list[float]:
    return list(filter(math.isfinite, values))


def _history_points(history: Sequence[float], axis: VerticalAxis) -> str:
    """Return the points of the line, which ends at the right edge of the history's part of the plot."""
    if not history:
        return ""
    last_index = len(history) - 1
    spacing = (_HISTORY_RIGHT - _HISTORY_LEFT) / max(last_index, 1)
    points = []
    for index, value in enumerate(history):
        x = _HISTORY_RIGHT - (last_index - index) * spacing
        points.append(f"{x:.0f},{axis.y_of(value)}")
    # The last point comes twice, or a history of one run would draw nothing.
    points.append(points[-1])
    return " ".join(points)


def _samples_path(samples: Sequence[float], axis: VerticalAxis) -> str:
    """Return the path of one dot for each sample, in a centered row."""
    spacing = min(_WIDEST_DOT_SPACING, _SAMPLES_WIDTH / len(samples))
    middle_index = (len(samples) - 1) / 2
    dots = []
    for index, value in enumerate(samples):
        x = _SAMPLES_CENTER + (index - middle_index) * spacing
        dots.append(f"M{x:.0f} {axis.y_of(value)}h0")
    return "".join(dots)


def _tick_text(value: float) -> str:
    """Return a value in few enough characters to fit beside the axis."""
    if 1_000 <= value < 10_000_000:
        return f"{value:.0f}"
    if 0.01 <= value < 1_000:
        return f"{value:.4g}"
    return f"{value:.1e}"
