"""The history of benchmarks in an SQL database."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import ValidationError

from ci_lib.database import columns
from ci_lib.database.connection import DatabaseConnection
from ci_lib.perf.history import tables
from ci_lib.perf.history.model import Recording
from ci_lib.perf.history.recompute import TREND_JSON, recompute
from ci_lib.perf.history.trend import Slowdown, SlowdownKind, Trend
from ci_lib.perf.history.writer import Writer
from ci_lib.results.benchmarks import Baseline, Finding, Series

# What a benchmark or a series is known by, as the `details` column of its row holds it: stage, gpu, case and so on.
_Labels = dict[str, str]


@dataclass(frozen=True)
class _StoredSeries:
    id: int
    labels: _Labels
    trend: Trend
    # The last complete run of its benchmark had this series.
    is_current: bool
    # A complete run has gone without this series, and no run has had it since.
    is_retired: bool


class _OpenFinding(NamedTuple):
    finding: Finding
    series: _StoredSeries


class SqlHistory:
    """Implements `History`, which documents the methods."""

    def __init__(self, database: DatabaseConnection) -> None:
        self._database = database

    def baseline(self, pipeline: str, stages: Collection[str], history_partition: str = "") -> Baseline:
        with self._database.reading() as connection, self._reporting_damage():
            benchmarks = {}
            for benchmark_id, labels in read_benchmarks(connection, pipeline).items():
                if labels["stage"] in stages and labels["split"] == history_partition:
                    benchmarks[benchmark_id] = labels
            stored_series = read_series(connection, benchmarks)
            findings = tuple(finding for finding, _ in open_findings(connection, stored_series))
        return Baseline(series=_series_by_stage(stored_series), findings=findings)

    def record(self, recording: Recording) -> bool:
        return self.record_all([recording]) == 1

    def record_all(self, recordings: Iterable[Recording]) -> int:
        new_runs = 0
        with self._database.writing() as connection:
            writer = Writer(connection)
            for recording in recordings:
                if writer.add(recording):
                    new_runs += 1
            with self._reporting_damage():
                writer.finish()
        return new_runs

    def findings(self, pipeline: str) -> list[Finding]:
        with self._database.reading() as connection, self._reporting_damage():
            return [finding for finding, _ in _open_findings_of_pipeline(connection, pipeline)]

    def accept(self, pipeline: str, chosen: Callable[[Finding], bool], note: str = "") -> list[Finding]:
        with self._database.writing() as connection, self._reporting_damage():
            candidates = _open_findings_of_pipeline(connection, pipeline)
            accepted = [candidate for candidate in candidates if chosen(candidate.finding)]
            _insert_acceptances(connection, accepted, note)
            recompute(connection, {series.id: series.trend.time for _, series in accepted})
        return [finding for finding, _ in accepted]

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        """Turn stored JSON that cannot be read into a fault of the database."""
        try:
            yield
        except (ValidationError, json.JSONDecodeError) as error:
            raise self._database.fault("a row of its ci_lib_ tables is damaged") from error


def read_benchmarks(connection: sa.Connection, pipeline: str) -> dict[int, _Labels]:
    """Return the labels of each of a pipeline's benchmarks, by its id."""
    query = sa.select(tables.benchmarks).filter_by(pipeline_digest=columns.digest(pipeline))
    return {row.id: json.loads(row.details) for row in connection.execute(query)}


def read_series(connection: sa.Connection, benchmark_labels: Mapping[int, _Labels]) -> list[_StoredSeries]:
    """Return every series of these benchmarks, sorted by its labels."""
    series = tables.series
    benchmarks = tables.benchmarks
    runs = tables.runs
    series_columns = (series.c.id, series.c.benchmark_id, series.c.details, series.c.state)
    # This is one statement, so that a run that is recorded meanwhile is seen whole or not at all.
    query = (
        sa.select(*series_columns, benchmarks.c.complete_run_id, runs.c.time)
        .join_from(series, benchmarks, benchmarks.c.id == series.c.benchmark_id)
        .outerjoin(runs, runs.c.id == benchmarks.c.complete_run_id)
        .where(series.c.benchmark_id.in_(list(benchmark_labels)))
    )

    stored_series = []
    for series_id, benchmark_id, details, state, complete_run_id, complete_run_time in connection.execute(query):
        labels = benchmark_labels[benchmark_id] | json.loads(details)
        trend = TREND_JSON.validate_json(state)
        is_current = trend.complete_run == complete_run_id
        is_retired = not is_current and trend.time <= complete_run_time
        stored_series.append(_StoredSeries(series_id, labels, trend, is_current, is_retired))
    return sorted(stored_series, key=lambda stored: tuple(stored.labels.values()))


def _series_by_stage(stored_series: Iterable[_StoredSeries]) -> dict[str, tuple[Series, ...]]:
    by_stage = defaultdict(list)
    for stored in stored_series:
        series = Series(**stored.labels, values=tuple(stored.trend.values), current=stored.is_current)
        by_stage[stored.labels["stage"]].append(series)
    return {stage: tuple(stage_series) for stage, stage_series in by_stage.items()}


def _open_findings_of_pipeline(connection: sa.Connection, pipeline: str) -> list[_OpenFinding]:
    benchmarks = read_benchmarks(connection, pipeline)
    return open_findings(connection, read_series(connection, benchmarks))


def open_findings(connection: sa.Connection, stored_series: Sequence[_StoredSeries]) -> list[_OpenFinding]:
    """Return a finding for each open slowdown of the series that are not retired, worst first."""
    slowdowns: list[tuple[_StoredSeries, SlowdownKind, Slowdown]] = []
    for series in stored_series:
        if series.is_retired:
            continue
        for kind, slowdown in series.trend.slowdowns().items():
            slowdowns.append((series, kind, slowdown))
    run_fields = _read_run_fields(connection, {slowdown.run for _, _, slowdown in slowdowns})

    findings = []
    for series, kind, slowdown in slowdowns:
        fields = {
            **run_fields[slowdown.run],
            **series.labels,
            "kind": kind,
            "before": slowdown.before,
            "now": slowdown.now,
            "slowdown": math.expm1(series.trend.loss(slowdown.before, slowdown.now)),
        }
        findings.append(_OpenFinding(Finding.model_validate(fields), series))
    return sorted(findings, key=lambda open_finding: -open_finding.finding.slowdown)


def _read_run_fields(connection: sa.Connection, run_ids: Collection[int]) -> dict[int, dict[str, object]]:
    """Return, for each run, what a finding says of the run where it began: its commit, its URL and its time."""
    fields_by_run = {}
    for batch in tables.batches(list(run_ids)):
        query = sa.select(tables.runs).where(tables.runs.c.id.in_(batch))
        for row in connection.execute(query):
            fields_by_run[row.id] = {**json.loads(row.details), "since": columns.from_microseconds(row.time)}
    return fields_by_run


def _insert_acceptances(connection: sa.Connection, accepted: Iterable[_OpenFinding], note: str) -> None:
    now = columns.to_microseconds(datetime.now(timezone.utc))
    for finding, series in accepted:
        row = {
            "series_id": series.id,
            "run_id": series.trend.run,
            "kind": finding.kind,
            "time": now,
            "details": json.dumps({"note": note}),
        }
        connection.execute(tables.acceptances.insert(), row)
