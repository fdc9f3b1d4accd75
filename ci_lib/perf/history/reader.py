"""Reads the measurements of a pipeline's series, to show them. The gate needs only their states, which `sql` reads."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.perf.history import sql, tables
from ci_lib.results.benchmarks import Better, Finding, MetricKey


class BenchmarkName(NamedTuple):
    """What the history knows a pipeline's benchmark by."""

    benchmark: str
    stage: str
    gpu: str
    split: str


class PastRun(NamedTuple):
    time: datetime
    commit: str | None
    url: str | None


@dataclass(frozen=True)
class PastSeries:
    benchmark: BenchmarkName
    key: MetricKey
    better: Better
    # The latest values, oldest first, and the run of each.
    values: Sequence[float]
    runs: Sequence[PastRun]
    # For the position of each value at which the gate confirmed a regression, the baseline that it was judged by.
    regressions: Mapping[int, float | None]
    findings: Sequence[Finding]
    # A complete run has gone without this series, and no run has had it since.
    is_retired: bool


def read_past_series(session: sa.Connection, pipeline: str, most_values: int) -> Iterator[PastSeries]:
    """Yield every series of a pipeline. Only one is in memory at a time."""
    all_series = sql.read_series(session, sql.read_benchmarks(session, pipeline))
    findings = defaultdict(list)
    for finding, series in sql.open_findings(session, all_series):
        findings[series.id].append(finding)

    measurements = tables.measurements.c
    query = sa.select(measurements.run_id, measurements.value, measurements.status, measurements.baseline)
    query = query.where(measurements.series_id == sa.bindparam("series"))
    query = query.order_by(measurements.time.desc(), measurements.run_id.desc()).limit(most_values)
    runs: dict[int, PastRun] = {}
    for series in all_series:
        rows = session.execute(query, {"series": series.id}).all()
        run_ids, values, statuses, baselines = zip(*reversed(rows), strict=True)
        runs |= _read_runs(session, {run_id for run_id in run_ids if run_id not in runs})
        yield PastSeries(
            benchmark=BenchmarkName(*(series.labels[label] for label in BenchmarkName._fields)),
            key=MetricKey.model_validate(series.labels),
            better=series.trend.better,
            values=values,
            runs=[runs[run_id] for run_id in run_ids],
            regressions={index: baselines[index] for index, status in enumerate(statuses) if status == "regressed"},
            findings=findings[series.id],
            is_retired=series.is_retired,
        )


def _read_runs(session: sa.Connection, run_ids: Collection[int]) -> dict[int, PastRun]:
    runs = {}
    for batch in tables.batches(list(run_ids)):
        for row in session.execute(sa.select(tables.runs).where(tables.runs.c.id.in_(batch))):
            details = json.loads(row.details)
            runs[row.id] = PastRun(columns.from_microseconds(row.time), details["commit"], details["url"])
    return runs
