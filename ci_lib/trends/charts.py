"""Lays out the site's charts: values as a line over the builds, and events as bars over the days.

A chart is as wide as its card and has a fixed height, and its text keeps its size on a phone. So heights are in
pixels. Lines and bars count their widths in a view box that is stretched, and all else in percent.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ci_lib.report.plots import Tick, VerticalAxis
from ci_lib.trends.scope import Scope, in_utc
from ci_lib.trends.steps import Step

# These are coordinates in macros.html, where y grows downwards.
_WIDTH = 1000
_TOP = 28
_BOTTOM = 116
_BARS_HEIGHT = 28

# A longer series is drawn as a median and a band for each group of builds, so a chart's size has a bound.
COLUMNS = 150
# A chart shows the latest steps, up to this number.
MOST_STEPS = 12
# This share of the values at either end is left out of a band, and may leave the chart.
_OUTSIDE_BAND = 0.1
_OUTSIDE_AXIS = 0.01
_MOST_TICKS = 5
_DATE_LABELS = 3
_MOST_BARS = 60
# One event alone is no tall bar.
_LEAST_EVENTS_IN_FULL_BAR = 3
# Beyond these, the powers of ten that the ticks are made of would overflow.
_SMALLEST_WITH_TICKS = 1e-300
_LARGEST_WITH_TICKS = 1e300


class AxisUnit(NamedTuple):
    """What the labels of the vertical axis count in."""

    size: float
    suffix: str


class DateLabel(NamedTuple):
    percent: float
    text: str
    # The value of SVG's `text-anchor`.
    anchor: str


class LineChart(NamedTuple):
    # The `points` of a polyline, and of the polygon behind it. The latter is empty if every value is drawn.
    line: str
    band: str
    latest_y: int
    ticks: list[Tick]
    dates: list[DateLabel]


class _Column(NamedTuple):
    x: int
    low: float
    middle: float
    high: float


def percent_of(position: float, count: int) -> float:
    """Return how far to the right one of `count` builds stands. They are evenly spaced, and the last is at the edge."""
    if count == 1:
        return 100
    return round(100 * position / (count - 1), 2)


def draw_line(
    values: Sequence[float],
    times: Sequence[datetime],
    units: Sequence[AxisUnit],
    steps: Sequence[Step] = (),
    column_count: int = COLUMNS,
) -> LineChart:
    """Return the chart of at least one value. Its axis counts in the first of `units` that the values fill."""
    columns = _columns_of(values, column_count, steps[-MOST_STEPS:])
    is_grouped = len(columns) < len(values)
    if is_grouped:
        lowest = _trimmed_range(sorted(column.low for column in columns), _OUTSIDE_AXIS)[0]
        highest = _trimmed_range(sorted(column.high for column in columns), _OUTSIDE_AXIS)[1]
    else:
        lowest, highest = _trimmed_range(sorted(values), _OUTSIDE_AXIS)
    axis = VerticalAxis([lowest, highest, values[-1]], _TOP, _BOTTOM)

    def point(x: int, value: float) -> str:
        # Far outside the chart a line looks the same wherever it ends, so its number need not be large.
        return f"{x},{axis.y_of(min(value, 10 * max(highest, values[-1])))}"

    line = [point(column.x, column.middle) for column in columns]
    upper_edge = [point(column.x, column.high) for column in columns]
    lower_edge = [point(column.x, column.low) for column in reversed(columns)]
    return LineChart(
        line=" ".join(line),
        band=" ".join(upper_edge + lower_edge) if is_grouped else "",
        latest_y=axis.y_of(values[-1]),
        ticks=_round_ticks(axis, units),
        dates=_date_labels(times),
    )


def _columns_of(values: Sequence[float], count: int, steps: Sequence[Step]) -> list[_Column]:
    borders = {len(values) * number // count for number in range(count + 1)}
    # No group spans a step, or its median would hide a regression of the last few builds.
    borders.update(step.position for step in steps)
    columns = []
    for start, end in pairwise(sorted(borders)):
        group = sorted(values[start:end])
        low, high = _trimmed_range(group, _OUTSIDE_BAND)
        x = round(percent_of((start + end - 1) / 2, len(values)) * _WIDTH / 100)
        # The median of two huge values overflows.
        columns.append(_Column(x, low, min(median(group), high), high))
    return columns


def _trimmed_range(in_order: Sequence[float], share: float) -> tuple[float, float]:
    """Return the lowest and the highest of sorted values, without that share of them at either end."""
    left_out = int(len(in_order) * share)
    return in_order[left_out], in_order[-1 - left_out]


def _round_ticks(axis: VerticalAxis, units: Sequence[AxisUnit]) -> list[Tick]:
    """Return a label for each multiple of 1, 2 or 5 times a power of ten, whichever gives few enough."""
    lowest, highest = axis.shown_range
    if not _SMALLEST_WITH_TICKS < highest < _LARGEST_WITH_TICKS:
        return []
    unit = next((unit for unit in units if highest >= 2 * unit.size), units[-1])
    lowest /= unit.size
    highest /= unit.size
    least_spacing = (highest - lowest) / _MOST_TICKS
    power = 10 ** math.floor(math.log10(least_spacing))
    spacing = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power > least_spacing)
    multiples = range(math.ceil(lowest / spacing), math.floor(highest / spacing) + 1)
    return [Tick(axis.y_of(n * spacing * unit.size), f"{n * spacing:.4g}{unit.suffix}") for n in multiples]


def _date_labels(times: Sequence[datetime]) -> list[DateLabel]:
    last = len(times) - 1
    labels = [DateLabel(100, format_day(times[last]), "end")]
    if last > 0:
        labels.append(DateLabel(0, format_day(times[0]), "start"))
    if last > _DATE_LABELS:
        labels.append(DateLabel(percent_of(last // 2, len(times)), format_day(times[last // 2]), "middle"))
    return labels


def format_day(time: datetime) -> str:
    return in_utc(time).date().isoformat()


def draw_bars(times: Iterable[datetime], scope: Scope) -> str:
    """Return the data of an SVG path with a bar for each recent day, as high as the day had events."""
    bar_count = min(scope.days, _MOST_BARS)
    bar_duration = timedelta(days=scope.days) / bar_count
    # An agent's clock may be ahead of this machine's.
    counts = Counter(min((in_utc(time) - scope.since) // bar_duration, bar_count - 1) for time in times)
    full_count = max([_LEAST_EVENTS_IN_FULL_BAR, *counts.values()])
    spacing = _WIDTH / bar_count
    width = round(spacing * 0.7)
    bars = []
    for number, count in sorted(counts.items()):
        height = max(2, round(_BARS_HEIGHT * count / full_count))
        bars.append(f"M{number * spacing:.0f} {_BARS_HEIGHT}v-{height}h{width}v{height}z")
    return "".join(bars)
