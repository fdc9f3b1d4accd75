"""Finds the commits at which a result was measured."""

import json

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.perf.history import tables
from ci_lib.results.benchmarks import MetricKey


def commits_without_regression(
    connection: sa.Connection, pipeline: str, stage: str, split: str, result: MetricKey
) -> set[str]:
    """Return the commits of the runs that measured the result, on any GPU model, and did not find it regressed."""
    benchmarks = tables.benchmarks
    wanted_benchmark = {"stage": stage, "split": split, "benchmark": result.benchmark}
    benchmark_query = sa.select(benchmarks).where(benchmarks.c.pipeline_digest == columns.digest(pipeline))
    benchmark_ids = _ids_with(wanted_benchmark, connection, benchmark_query)

    series = tables.series
    wanted_series = {"case": result.case, "name": result.name, "metric": result.metric}
    series_query = sa.select(series.c.id, series.c.details).where(series.c.benchmark_id.in_(benchmark_ids))
    series_ids = _ids_with(wanted_series, connection, series_query)

    measurements = tables.measurements.c
    query = sa.select(tables.runs.c.details).where(
        tables.runs.c.id == measurements.run_id,
        measurements.series_id.in_(series_ids),
        measurements.status != "regressed",
    )
    commits = (json.loads(details).get("commit") for details in connection.scalars(query))
    return set(filter(None, commits))


def _ids_with(labels: dict[str, str], connection: sa.Connection, query: sa.Executable) -> list[int]:
    return [row.id for row in connection.execute(query) if labels.items() <= json.loads(row.details).items()]
