"""Adds runs to the history's tables."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.perf.history import tables
from ci_lib.perf.history.model import Recording
from ci_lib.perf.history.recompute import recompute
from ci_lib.results.benchmarks import BenchmarkResult, Measurement

# The parts of `MetricKey.key`, as a series' `details` names them.
_SERIES_LABELS = ("benchmark", "case", "name", "metric", "unit")
_SeriesKey = tuple[str, ...]
_MEASUREMENTS_PER_INSERT = 5000


class _StoredRun(NamedTuple):
    """A row of the table of runs. These compare in history's order: by time, and then by digest."""

    time: int
    digest: str
    id: int


class Writer:
    """Adds any number of runs within one transaction, which must hold the write lock. Call `finish` after the last."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._benchmark_ids_by_digest: dict[str, int] = {}
        # These two are keyed by a benchmark's id.
        self._series_ids: dict[int, dict[_SeriesKey, int]] = {}
        self._latest_complete_runs: dict[int, _StoredRun] = {}
        # The time of the oldest measurement that each series has gained, by the series' id.
        self._earliest_changes: dict[int, int] = {}
        self._unwritten_measurements: list[dict[str, object]] = []

    def add(self, recording: Recording) -> bool:
        """Add a run with its measurements. Return False if it was there already."""
        run_digest = columns.digest(recording.pipeline, recording.id)
        if self._connection.scalar(sa.select(tables.runs.c.id).where(tables.runs.c.digest == run_digest)):
            return False

        run = self._insert_run(recording, run_digest)
        for stage_id, stage in recording.stages.items():
            for name, result in _fit_for_baseline(stage.benchmarks).items():
                benchmark_id = self._benchmark_id(recording, stage_id, stage.gpu, name)
                self._add_measurements(benchmark_id, run, result)
                if result.complete:
                    latest = self._latest_complete_runs.get(benchmark_id, run)
                    self._latest_complete_runs[benchmark_id] = max(run, latest)
        return True

    def finish(self) -> None:
        """Write what is still held back, and update all that is derived from the measurements."""
        self._write_measurements()
        for benchmark_id, run in self._latest_complete_runs.items():
            update = tables.benchmarks.update().where(tables.benchmarks.c.id == benchmark_id)
            self._connection.execute(update, {"complete_run_id": run.id})
        if self._earliest_changes:
            recompute(self._connection, self._earliest_changes)

    def _insert_run(self, recording: Recording, run_digest: str) -> _StoredRun:
        time = columns.to_microseconds(recording.time)
        details = {
            "pipeline": recording.pipeline,
            "id": recording.id,
            "split": recording.split,
            "commit": recording.commit,
            "url": recording.url,
            "nodes": {stage_id: stage.node for stage_id, stage in recording.stages.items()},
        }
        run_id = self._insert(tables.runs, digest=run_digest, time=time, details=json.dumps(details))
        return _StoredRun(time, run_digest, run_id)

    def _benchmark_id(self, recording: Recording, stage_id: str, gpu: str, name: str) -> int:
        """Return the id of a benchmark's row. On first use, find or create the row, and read the ids of its series."""
        # The order of these labels is part of the digest.
        labels = {
            "pipeline": recording.pipeline,
            "stage": stage_id,
            "gpu": gpu,
            "split": recording.split,
            "benchmark": name,
        }
        digest = columns.digest(*labels.values())
        if digest not in self._benchmark_ids_by_digest:
            benchmark_id = self._find_or_insert_benchmark(labels, digest)
            self._benchmark_ids_by_digest[digest] = benchmark_id
            self._read_series_ids(benchmark_id)
        return self._benchmark_ids_by_digest[digest]

    def _find_or_insert_benchmark(self, labels: dict[str, str], digest: str) -> int:
        key_columns = {"pipeline_digest": columns.digest(labels["pipeline"]), "digest": digest}
        row = self._connection.execute(sa.select(tables.benchmarks).filter_by(**key_columns)).first()
        if row is None:
            return self._insert(tables.benchmarks, **key_columns, details=json.dumps(labels))
        if row.complete_run_id:
            self._latest_complete_runs[row.id] = self._read_run(row.complete_run_id)
        return int(row.id)

    def _read_run(self, run_id: int) -> _StoredRun:
        row = self._connection.execute(sa.select(tables.runs).filter_by(id=run_id)).one()
        return _StoredRun(row.time, row.digest, row.id)

    def _add_measurements(self, benchmark_id: int, run: _StoredRun, result: BenchmarkResult) -> None:
        measurements: dict[_SeriesKey, Measurement] = {}
        for measurement in result.measurements:
            if measurement.samples and all(map(_is_usable, measurement.samples)):
                measurements[measurement.key] = measurement

        new_keys = [key for key in measurements if key not in self._series_ids[benchmark_id]]
        if new_keys:
            self._insert_series(benchmark_id, new_keys)

        for key, measurement in measurements.items():
            series_id = self._series_ids[benchmark_id][key]
            earliest_change = self._earliest_changes.get(series_id, run.time)
            self._earliest_changes[series_id] = min(run.time, earliest_change)
            self._unwritten_measurements.append(_measurement_row(measurement, series_id, run, result.complete))
        if len(self._unwritten_measurements) >= _MEASUREMENTS_PER_INSERT:
            self._write_measurements()

    def _insert_series(self, benchmark_id: int, keys: Sequence[_SeriesKey]) -> None:
        rows = []
        for key in keys:
            labels = dict(zip(_SERIES_LABELS, key, strict=True))
            rows.append({"benchmark_id": benchmark_id, "digest": columns.digest(*key), "details": json.dumps(labels)})
        self._connection.execute(tables.series.insert(), rows)
        self._read_series_ids(benchmark_id)

    def _read_series_ids(self, benchmark_id: int) -> None:
        query = sa.select(tables.series.c.id, tables.series.c.details).filter_by(benchmark_id=benchmark_id)
        series_ids = {}
        for row in self._connection.execute(query):
            labels = json.loads(row.details)
            series_ids[tuple(labels.values())] = row.id
        self._series_ids[benchmark_id] = series_ids

    def _insert(self, table: sa.Table, **values: object) -> int:
        """Insert one row, and return its id."""
        primary_key = self._connection.execute(table.insert(), values).inserted_primary_key
        assert primary_key is not None
        return int(primary_key[0])

    def _write_measurements(self) -> None:
        if self._unwritten_measurements:
            self._connection.execute(tables.measurements.insert(), self._unwritten_measurements)
            self._unwritten_measurements = []


def _fit_for_baseline(benchmarks: Mapping[str, BenchmarkResult]) -> Mapping[str, BenchmarkResult]:
    """Leave out what a stage measured on a node of an odd speed.

    Its regressions stay, since they are recorded as on a usual node. The next build's base has them too, so that
    build could not find them.
    """
    if not any(result.odd_node and not result.odd_node.is_new_normal for result in benchmarks.values()):
        return benchmarks
    fit_results = {}
    for name, result in benchmarks.items():
        regressions = tuple(measurement for measurement in result.measurements if measurement.status == "regressed")
        # A complete run would retire every series that it lacks.
        fit_results[name] = result.model_copy(update={"measurements": regressions, "complete": False})
    return fit_results


def _is_usable(value: float | None) -> bool:
    """Return whether a value has the finite logarithm that the gate and the trends need."""
    return value is not None and 0 < value < math.inf


def _measurement_row(measurement: Measurement, series_id: int, run: _StoredRun, complete: bool) -> dict[str, object]:
    baseline = measurement.usual_baseline if _is_usable(measurement.baseline) else None
    details = None
    if measurement.note or len(measurement.samples) > 1:
        details = json.dumps({"samples": measurement.samples, "note": measurement.note})
    return {
        "series_id": series_id,
        "time": run.time,
        "run_id": run.id,
        "complete": complete,
        "value": _value_for_series(measurement),
        "better": measurement.better,
        "status": measurement.status,
        "baseline": baseline,
        "details": details,
    }


def _value_for_series(measurement: Measurement) -> float:
    """Return the one value that stands for a measurement's samples."""
    if measurement.status == "regressed" and _is_usable(measurement.usual_value):
        return measurement.usual_value
    # Only a bad first sample is followed by more, so counting the later ones would bias the series.
    return measurement.samples[0]
