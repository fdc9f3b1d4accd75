"""The history in an SQL database."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone

import sqlalchemy as sa
from pydantic import ValidationError

from ci_lib.database.connection import DatabaseConnection
from ci_lib.perf.history.model import Recording
from ci_lib.perf.history.recompute import STATE, recompute
from ci_lib.perf.history.tables import acceptances, batches, benchmarks, digest, microseconds, runs, series, time_of
from ci_lib.perf.history.trend import Trend
from ci_lib.perf.history.writer import Writer
from ci_lib.results.benchmarks import Baseline, Finding, Series


@dataclass(frozen=True)
class _Stored:
    id: int
    names: dict[str, str]
    trend: Trend
    current: bool
    retired: bool  # a complete run has gone without it, and no run has had it since


class SqlHistory:
    """See `model.History`."""

    def __init__(self, link: DatabaseConnection) -> None:
        self._link = link

    def baseline(self, pipeline: str, stages: Collection[str], split: str = "") -> Baseline:
        with self._link.reading() as connection, self._damage():
            stored = _read(connection, pipeline, lambda names: names["stage"] in stages and names["split"] == split)
            findings = tuple(finding for finding, _ in _findings(connection, stored))
        by_stage: dict[str, list[Series]] = {}
        for each in stored:
            one = Series(**each.names, values=tuple(each.trend.values), current=each.current)
            by_stage.setdefault(each.names["stage"], []).append(one)
        return Baseline(series={stage: tuple(found) for stage, found in by_stage.items()}, findings=findings)

    def record(self, recording: Recording) -> bool:
        return self.record_all([recording]) == 1

    def record_all(self, recordings: Iterable[Recording]) -> int:
        with self._link.writing() as connection:
            writer = Writer(connection)
            added = sum(map(writer.add, recordings))
            with self._damage():
                writer.finish()
        return added

    def findings(self, pipeline: str) -> list[Finding]:
        with self._link.reading() as connection, self._damage():
            return [finding for finding, _ in _findings(connection, _read(connection, pipeline))]

    def accept(self, pipeline: str, chosen: Callable[[Finding], bool], note: str = "") -> list[Finding]:
        with self._link.writing() as connection, self._damage():
            taken = [pair for pair in _findings(connection, _read(connection, pipeline)) if chosen(pair[0])]
            common = {"time": microseconds(datetime.now(timezone.utc)), "details": json.dumps({"note": note})}
            for finding, each in taken:
                row = {"series_id": each.id, "run_id": each.trend.run, "kind": finding.kind, **common}
                connection.execute(acceptances.insert(), row)
            recompute(connection, {each.id: each.trend.time for _, each in taken})
        return [finding for finding, _ in taken]

    @contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (ValidationError, json.JSONDecodeError) as error:
            raise self._link.fault("a row of its ci_lib_ tables is damaged") from error


def _read(
    connection: sa.Connection, pipeline: str, wanted: Callable[[dict[str, str]], bool] = lambda _: True
) -> list[_Stored]:
    rows = connection.execute(sa.select(benchmarks).filter_by(pipeline_digest=digest(pipeline)))
    places = {row.id: names for row in rows if wanted(names := json.loads(row.details))}
    # One statement, so that a run recorded meanwhile is seen whole or not at all.
    own = series.c
    query = (
        sa.select(own.id, own.benchmark_id, own.details, own.state, benchmarks.c.complete_run_id, runs.c.time)
        .join_from(series, benchmarks, benchmarks.c.id == series.c.benchmark_id)
        .outerjoin(runs, runs.c.id == benchmarks.c.complete_run_id)
        .where(series.c.benchmark_id.in_(list(places)))
    )
    stored = []
    for series_id, benchmark, details, state, complete_run, complete_time in connection.execute(query):
        trend = STATE.validate_json(state)
        current = trend.complete_run == complete_run
        retired = not current and trend.time <= complete_time
        stored.append(_Stored(series_id, places[benchmark] | json.loads(details), trend, current, retired))
    return sorted(stored, key=lambda each: tuple(each.names.values()))


def _findings(connection: sa.Connection, stored: Sequence[_Stored]) -> list[tuple[Finding, _Stored]]:
    slow = [(each, *pair) for each in stored if not each.retired for pair in each.trend.slowdowns().items()]
    origins = {
        row.id: {**json.loads(row.details), "since": time_of(row.time)}
        for ids in batches(list({slowdown.run for _, _, slowdown in slow}))
        for row in connection.execute(sa.select(runs).where(runs.c.id.in_(ids)))
    }
    found = []
    for each, kind, slowdown in slow:
        loss = math.expm1(each.trend.loss(slowdown.before, slowdown.now))
        figures = {"kind": kind, "before": slowdown.before, "now": slowdown.now, "slowdown": loss}
        found.append((Finding.model_validate(origins[slowdown.run] | each.names | figures), each))
    return sorted(found, key=lambda pair: -pair[0].slowdown)
