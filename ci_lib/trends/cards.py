"""A card shows one figure over the builds: its latest value, its chart, its steps, and how much it has grown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple

from ci_lib.database import columns
from ci_lib.perf.history.trend import noise_of
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import format_bytes
from ci_lib.trends import charts
from ci_lib.trends.charts import AxisUnit, LineChart
from ci_lib.trends.scope import Scope
from ci_lib.trends.steps import Step, find_changes, find_steps

# A card shows the latest builds, up to this number.
MOST_BUILDS = 1_000
# Two numbers on a chart need this much of its width between them, or they overlap on a phone.
_PERCENT_BETWEEN_NUMBERS = 6

_LEAST_STEP_OF_SIZE = 0.01
_LEAST_STEP_OF_TIME = 0.1
_LEAST_GROWTH_OF_SIZE = 0.02
_LEAST_GROWTH_OF_TIME = 0.1
_LEAST_SECONDS_OF_CHANGE = 1
# The growth of a time is beyond this many standard errors of the difference between its two levels.
_GROWTH_SIGMAS = 4
_FEWEST_TIMES_IN_LEVEL = 3
# A time may be 0, which has no logarithm.
_SHORTEST_SECONDS = 0.001

TIME_UNITS = (AxisUnit(3600, " h"), AxisUnit(60, " min"), AxisUnit(1, " s"), AxisUnit(0.001, " ms"))
_SIZE_UNITS = (AxisUnit(1024**3, " GB"), AxisUnit(1024**2, " MB"), AxisUnit(1024, " KB"), AxisUnit(1, " B"))


class Source(NamedTuple):
    """The build that a value comes from."""

    started: datetime
    commit: str | None
    url: str | None

    @property
    def day(self) -> str:
        return charts.format_day(self.started)


class Point(NamedTuple):
    source: Source
    value: float


class Change(NamedTuple):
    """A move from one level to another."""

    # 0.1 means 10% worse, and a negative share means better.
    share: float
    # Such as "12.0% worse" or "+3.1%".
    amount: str
    before: str
    after: str

    @property
    def is_worse(self) -> bool:
        return self.share > 0


class Marker(NamedTuple):
    """A step, as a chart marks it and as the list below the chart describes it."""

    number: int
    percent: float
    # It is false if the number would cover that of a later step.
    has_room: bool
    change: Change
    # The first build at the new level, and the last at the old one.
    source: Source
    previous: Source


class Growth(NamedTuple):
    change: Change
    since: Source


@dataclass(frozen=True)
class Card:
    # Its id in a page. It is a digest, since a name may hold any character.
    anchor: str
    title: str
    # The stage, and what else tells it from other cards with that title.
    place: str
    figure: str
    latest: Source
    build_count: int
    chart: LineChart
    # The latest step comes first.
    markers: Sequence[Marker] = ()
    growth: Growth | None = None
    note: str = ""


def anchor_of(*names: str) -> str:
    """Return an id for a page's element, or a part of a file's name, that stays the same from one site to the next."""
    return columns.digest(*names)[:16]


def place_of(*names: str) -> str:
    return " · ".join(name for name in names if name)


def format_time(seconds: float) -> str:
    """Return a duration as people read it. Beside hours, its seconds are only noise."""
    if seconds >= 3600:
        seconds = round(seconds / 60) * 60
    return format_seconds(seconds)


def markers_of(
    steps: Sequence[Step], sources: Sequence[Source], describe: Callable[[float, float], Change]
) -> list[Marker]:
    """Return the markers of the latest steps, latest first. `describe` takes the levels before and after a step."""
    markers = []
    percent_of_last_number = math.inf
    for number, step in enumerate(reversed(steps[-charts.MOST_STEPS :]), start=1):
        percent = charts.percent_of(step.position, len(sources))
        has_room = percent_of_last_number - percent >= _PERCENT_BETWEEN_NUMBERS
        if has_room:
            percent_of_last_number = percent
        change = describe(step.before, step.after)
        markers.append(Marker(number, percent, has_room, change, sources[step.position], sources[step.position - 1]))
    return markers


def size_card(title: str, place: str, points: Sequence[Point], scope: Scope) -> Card:
    """Return the card of some sizes in bytes, which come oldest first."""
    sources = [point.source for point in points[-MOST_BUILDS:]]
    sizes = [max(point.value, 1) for point in points[-MOST_BUILDS:]]
    steps = find_changes(sizes, _LEAST_STEP_OF_SIZE)
    return Card(
        anchor=anchor_of("size", title, place),
        title=title,
        place=place,
        figure=format_bytes(round(sizes[-1])),
        latest=sources[-1],
        build_count=len(sizes),
        chart=charts.draw_line(sizes, [source.started for source in sources], _SIZE_UNITS, steps),
        markers=markers_of(steps, sources, _change_of_size),
        growth=_growth_of_size(points, scope),
    )


def time_card(title: str, place: str, points: Sequence[Point], scope: Scope) -> Card:
    """Return the card of some times in seconds, which come oldest first."""
    sources = [point.source for point in points[-MOST_BUILDS:]]
    times = _positive_times(points[-MOST_BUILDS:])
    steps = find_steps(times, _LEAST_STEP_OF_TIME)
    long_steps = [step for step in steps if abs(step.after - step.before) >= _LEAST_SECONDS_OF_CHANGE]
    return Card(
        anchor=anchor_of("time", title, place),
        title=title,
        place=place,
        figure=format_time(times[-1]),
        latest=sources[-1],
        build_count=len(times),
        chart=charts.draw_line(times, [source.started for source in sources], TIME_UNITS, long_steps),
        markers=markers_of(long_steps, sources, _change_of_time),
        growth=growth_of_time(points, scope),
    )


def _positive_times(points: Sequence[Point]) -> list[float]:
    return [max(point.value, _SHORTEST_SECONDS) for point in points]


def _growth_of_size(points: Sequence[Point], scope: Scope) -> Growth | None:
    earlier = _points_at_start(points, scope, 1)
    if not earlier:
        return None
    before = max(earlier[0].value, 1)
    share = points[-1].value / before - 1
    if share < _LEAST_GROWTH_OF_SIZE:
        return None
    return Growth(_change_of_size(before, points[-1].value), earlier[0].source)


def growth_of_time(points: Sequence[Point], scope: Scope, level_length: int = 7) -> Growth | None:
    """Compare the median of the latest times with that at the start of the recent days."""
    count = min(level_length, len(points) // 2)
    earlier = _points_at_start(points, scope, count)
    if len(earlier) < _FEWEST_TIMES_IN_LEVEL:
        return None
    before = median(_positive_times(earlier))
    after = median(_positive_times(points[-count:]))
    standard_error = noise_of(_positive_times(points)) * math.sqrt(math.pi / count)
    is_beyond_noise = math.log(after / before) > _GROWTH_SIGMAS * standard_error
    share = after / before - 1
    if not is_beyond_noise or share < _LEAST_GROWTH_OF_TIME or after - before < _LEAST_SECONDS_OF_CHANGE:
        return None
    return Growth(_change_of_time(before, after), earlier[-1].source)


def _points_at_start(points: Sequence[Point], scope: Scope, count: int) -> Sequence[Point]:
    """Return the last points before the recent days, or the very first of a young series, or none of a stale one."""
    old_count = sum(not scope.is_recent(point.source.started) for point in points)
    if old_count == len(points):
        return ()
    end = max(old_count, count)
    return points[end - count : end]


def _change_of_size(before: float, after: float) -> Change:
    share = after / before - 1
    return Change(share, f"{share:+.1%}", format_bytes(round(before)), format_bytes(round(after)))


def _change_of_time(before: float, after: float) -> Change:
    share = after / before - 1
    return Change(share, f"{share:+.1%}", format_time(before), format_time(after))
