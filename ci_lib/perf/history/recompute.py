"""Brings the stored `Trend` of each changed series up to date with its measurements and acceptances.

A trend must be fed its points in time order, but builds overtake each other, and old runs can be imported. So each
series stores two trends: its `state` after the latest point, and a `checkpoint` from a few points before. A new point
is replayed from the checkpoint. Only a point that is older than the checkpoint replays the whole series.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

import sqlalchemy as sa
from pydantic import TypeAdapter

from ci_lib.perf.history import tables
from ci_lib.perf.history.trend import Point, SlowdownKind, Trend

# Writes a trend as the JSON that the tables hold, and reads it back.
TREND_JSON = TypeAdapter(Trend)

_POINTS_AFTER_CHECKPOINT = 5
_BEFORE_EVERY_RUN = -(2**62)

# The kinds of slowdown that were accepted for one series, by the id of the run that was its latest at the time.
_AcceptancesByRun = dict[int, list[SlowdownKind]]


def recompute(connection: sa.Connection, earliest_changes: Mapping[int, int]) -> None:
    """Update the stored trends. `earliest_changes` maps a series' id to the time of the oldest point that changed."""
    acceptances = _read_acceptances(connection)
    update = tables.series.update().where(tables.series.c.id == sa.bindparam("series"))
    for series_ids in tables.batches(sorted(earliest_changes)):
        trends = _starting_trends(connection, series_ids, earliest_changes)
        points = _read_points_after(connection, trends)
        rows = []
        for series_id in series_ids:
            checkpoint, state = _replay(trends[series_id], points[series_id], acceptances[series_id])
            rows.append({"series": series_id, "checkpoint": checkpoint, "state": state})
        connection.execute(update, rows)


def _read_acceptances(connection: sa.Connection) -> defaultdict[int, _AcceptancesByRun]:
    by_series: defaultdict[int, _AcceptancesByRun] = defaultdict(dict)
    query = sa.select(tables.acceptances).order_by(tables.acceptances.c.id)
    for row in connection.execute(query):
        by_series[row.series_id].setdefault(row.run_id, []).append(row.kind)
    return by_series


def _starting_trends(
    connection: sa.Connection, series_ids: Sequence[int], earliest_changes: Mapping[int, int]
) -> dict[int, Trend]:
    series = tables.series
    query = sa.select(series.c.id, series.c.checkpoint).where(series.c.id.in_(series_ids))
    return {row.id: _starting_trend(row.checkpoint, earliest_changes[row.id]) for row in connection.execute(query)}


def _starting_trend(checkpoint_json: str | None, earliest_change: int) -> Trend:
    """Return a series' checkpoint if that is older than every change, and otherwise an empty trend."""
    if checkpoint_json:
        checkpoint = TREND_JSON.validate_json(checkpoint_json)
        if checkpoint.time < earliest_change:
            return checkpoint
    return Trend(time=_BEFORE_EVERY_RUN)


def _read_points_after(connection: sa.Connection, trends: Mapping[int, Trend]) -> defaultdict[int, list[Point]]:
    """Return, for each series, the points that its trend has not seen, oldest first."""
    # Series that are measured together have checkpoints of the same time, so one query serves them all.
    series_ids_by_time = defaultdict(list)
    for series_id, trend in trends.items():
        series_ids_by_time[trend.time].append(series_id)

    measurements = tables.measurements
    runs = tables.runs
    point_columns = measurements.c["run_id", "time", "value", "better", "status", "baseline", "complete"]
    query = sa.select(runs.c.digest, measurements.c.series_id, *point_columns)
    query = query.join_from(measurements, runs, runs.c.id == measurements.c.run_id)
    # The digest puts runs of the same time in one order, whichever was recorded first. Columns are picked by
    # position, because a whole replay reads a great many rows, and that is much faster than by name.
    time_then_digest = itemgetter(3, 0)

    points: defaultdict[int, list[Point]] = defaultdict(list)
    for time, series_ids in series_ids_by_time.items():
        unseen = query.where(measurements.c.series_id.in_(series_ids), measurements.c.time > time)
        rows = connection.execute(unseen).all()
        for _digest, series_id, *point_fields in sorted(rows, key=time_then_digest):
            points[series_id].append(Point(*point_fields))
    return points


def _replay(trend: Trend, points: Sequence[Point], acceptances: _AcceptancesByRun) -> tuple[str, str]:
    """Feed the points to a trend, and return its new checkpoint and its new state, both as JSON."""
    # The points are divided by time, not by count, since a checkpoint must hold all the points of its time or none.
    latest_points = points[-_POINTS_AFTER_CHECKPOINT:]
    dividing_time = latest_points[0].time
    before_checkpoint = [point for point in points if point.time < dividing_time]
    after_checkpoint = points[len(before_checkpoint) :]

    _feed(trend, before_checkpoint, acceptances)
    checkpoint = TREND_JSON.dump_json(trend).decode()
    _feed(trend, after_checkpoint, acceptances)
    state = TREND_JSON.dump_json(trend).decode()
    return checkpoint, state


def _feed(trend: Trend, points: Iterable[Point], acceptances: _AcceptancesByRun) -> None:
    for point in points:
        trend.add(point)
        for kind in acceptances.get(point.run, ()):
            trend.accept(kind)
