"""Working out the series' states from their measurements and acceptances."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from pydantic import TypeAdapter

from ci_lib.perf.history.tables import acceptances, batches, measurements, runs, series
from ci_lib.perf.history.trend import Kind, Point, Trend

# Builds overtake each other, so a state is also kept from this many runs ago. Only an older arrival replays all.
_CHECKPOINT_AGE = 5
_ALWAYS = -(2**62)
STATE = TypeAdapter(Trend)


def recompute(connection: sa.Connection, changed: Mapping[int, int]) -> None:
    """`changed` has, for each series, the earliest time at which something was added."""
    accepted: dict[int, dict[int, list[Kind]]] = defaultdict(dict)
    for row in connection.execute(sa.select(acceptances).order_by(acceptances.c.id)):
        accepted[row.series_id].setdefault(row.run_id, []).append(row.kind)
    for ids in batches(sorted(changed)):
        rows = connection.execute(sa.select(series.c.id, series.c.checkpoint).where(series.c.id.in_(ids)))
        trends = {row.id: _start(row.checkpoint, changed[row.id]) for row in rows}
        points = _points_after(connection, trends)
        updates = [{"series": each, **_advance(trends[each], points[each], accepted[each])} for each in ids]
        connection.execute(series.update().where(series.c.id == sa.bindparam("series")), updates)


def _start(checkpoint: str | None, changed: int) -> Trend:
    trend = STATE.validate_json(checkpoint) if checkpoint else None
    return trend if trend and trend.time < changed else Trend(time=_ALWAYS)


def _points_after(connection: sa.Connection, trends: Mapping[int, Trend]) -> dict[int, list[Point]]:
    by_time, points = defaultdict(list), defaultdict(list)
    for series_id, trend in trends.items():
        by_time[trend.time].append(series_id)
    columns = measurements.c["series_id", "run_id", "time", "value", "better", "status", "baseline", "complete"]
    # The digest orders runs of the same time, whichever was recorded first.
    query = sa.select(runs.c.digest, *columns).join_from(measurements, runs, runs.c.id == measurements.c.run_id)
    for time, ids in by_time.items():
        rows = connection.execute(query.where(measurements.c.series_id.in_(ids), measurements.c.time > time)).all()
        for row in sorted(rows, key=lambda row: (row[3], row[0])):
            points[row[1]].append(Point(*row[2:]))
    return points


def _advance(trend: Trend, points: Sequence[Point], accepted: Mapping[int, list[Kind]]) -> dict[str, str]:
    cut = points[-_CHECKPOINT_AGE:][0].time
    parts = {"checkpoint": [p for p in points if p.time < cut], "state": [p for p in points if p.time >= cut]}
    columns = {}
    for column, part in parts.items():
        for point in part:
            trend.add(point)
            for kind in accepted.get(point.run, ()):
                trend.accept(kind)
        columns[column] = STATE.dump_json(trend).decode()
    return columns
