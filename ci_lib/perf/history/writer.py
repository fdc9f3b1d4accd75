"""Adding runs, within one locked transaction."""

import json
import math
import statistics
from collections.abc import Mapping

import sqlalchemy as sa

from ci_lib.perf.history.model import Recording
from ci_lib.perf.history.recompute import recompute
from ci_lib.perf.history.tables import benchmarks, digest, measurements, microseconds, runs, series
from ci_lib.results.benchmarks import BenchmarkResult, Measurement

_Key = tuple[str, ...]
_SERIES_KEY = ("benchmark", "case", "name", "metric", "unit")
_BATCH = 5000


class Writer:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._benchmarks: dict[str, int] = {}
        self._series: dict[int, dict[_Key, int]] = {}
        self._complete: dict[int, tuple[int, str, int]] = {}  # each benchmark's last: time, digest and id of the run
        self._changed: dict[int, int] = {}
        self._pending: list[dict[str, object]] = []

    def add(self, recording: Recording) -> bool:
        key, time = digest(recording.pipeline, recording.id), microseconds(recording.time)
        if self._connection.scalar(sa.select(runs.c.id).where(runs.c.digest == key)):
            return False
        details = {name: getattr(recording, name) for name in ("pipeline", "id", "split", "commit", "url")}
        details["nodes"] = {name: stage.node for name, stage in recording.stages.items()}
        run = self._insert(runs, digest=key, time=time, details=json.dumps(details))
        for stage, measured in recording.stages.items():
            for name, result in measured.benchmarks.items():
                place = {"pipeline": recording.pipeline, "stage": stage, "gpu": measured.gpu, "split": recording.split}
                benchmark = self._benchmark({**place, "benchmark": name})
                self._add_result(benchmark, run, time, result)
                if result.complete:
                    self._complete[benchmark] = max((time, key, run), self._complete.get(benchmark, (time, key, run)))
        return True

    def finish(self) -> None:
        self._flush()
        for benchmark, (_, _, run) in self._complete.items():
            self._connection.execute(benchmarks.update().where(benchmarks.c.id == benchmark), {"complete_run_id": run})
        if self._changed:
            recompute(self._connection, self._changed)

    def _add_result(self, benchmark: int, run: int, time: int, result: BenchmarkResult) -> None:
        usable = {each.key: each for each in result.measurements if each.samples and all(map(_usable, each.samples))}
        if new := [key for key in usable if key not in self._series[benchmark]]:
            self._add_series(benchmark, new)
        common = {"time": time, "run_id": run, "complete": result.complete}
        for key, measurement in usable.items():
            series_id = self._series[benchmark][key]
            self._changed[series_id] = min(time, self._changed.get(series_id, time))
            self._pending.append({"series_id": series_id, **common, **_columns(measurement)})
        if len(self._pending) >= _BATCH:
            self._flush()

    def _benchmark(self, details: Mapping[str, str]) -> int:
        key = digest(*details.values())
        if key not in self._benchmarks:
            columns = {"pipeline_digest": digest(details["pipeline"]), "digest": key}
            found = self._connection.execute(sa.select(benchmarks).filter_by(**columns)).first()
            benchmark = found.id if found else self._insert(benchmarks, **columns, details=json.dumps(details))
            if found and found.complete_run_id:
                last = self._connection.execute(sa.select(runs).filter_by(id=found.complete_run_id)).one()
                self._complete[benchmark] = last.time, last.digest, last.id
            self._benchmarks[key] = benchmark
            self._load_series(benchmark)
        return self._benchmarks[key]

    def _add_series(self, benchmark: int, keys: list[tuple[str, str, str, str, str]]) -> None:
        named = {digest(*key): json.dumps(dict(zip(_SERIES_KEY, key, strict=True))) for key in keys}
        rows = [{"benchmark_id": benchmark, "digest": key, "details": details} for key, details in named.items()]
        self._connection.execute(series.insert(), rows)
        self._load_series(benchmark)

    def _load_series(self, benchmark: int) -> None:
        rows = self._connection.execute(sa.select(series.c.id, series.c.details).filter_by(benchmark_id=benchmark))
        self._series[benchmark] = {tuple(json.loads(row.details).values()): row.id for row in rows}

    def _insert(self, table: sa.Table, **columns: object) -> int:
        key = self._connection.execute(table.insert(), columns).inserted_primary_key
        assert key is not None
        return int(key[0])

    def _flush(self) -> None:
        if self._pending:
            self._connection.execute(measurements.insert(), self._pending)
            self._pending = []


def _usable(value: float | None) -> bool:
    return value is not None and 0 < value < math.inf


def _columns(measurement: Measurement) -> dict[str, object]:
    """Only a bad first sample is followed by more, so counting the later ones would bias the series."""
    samples, note = measurement.samples, measurement.note
    return {
        "value": statistics.median(samples) if measurement.status == "regressed" else samples[0],
        "better": measurement.better,
        "status": measurement.status,
        "baseline": measurement.baseline if _usable(measurement.baseline) else None,
        "details": json.dumps({"samples": samples, "note": note}) if note or len(samples) > 1 else None,
    }
