"""Builds recordings for the tests of the history. By default they are all of one pipeline, stage and GPU model."""

from datetime import datetime, timedelta, timezone

from ci_lib.perf.history import Recording, StageMeasurements
from ci_lib.results.benchmarks import BenchmarkResult, Measurement

START = datetime(2024, 1, 1, tzinfo=timezone.utc)


def measured(*samples, **overrides):
    """Return a measurement of a time that the gate has passed."""
    fields = {"benchmark": "gemm", "metric": "time", "better": "lower", "status": "ok", "samples": samples}
    return Measurement(**(fields | overrides))


def recording(number, *measurements, complete=True, stage="perf", gpu="gfx90a", **overrides):
    """Return the run with this number, which took place that many hours after START."""
    benchmark = measurements[0].benchmark
    result = BenchmarkResult(complete=complete, measurements=measurements)
    fields = {
        "pipeline": "ck",
        "id": str(number),
        "time": START + timedelta(hours=number),
        "stages": {stage: StageMeasurements(gpu, {benchmark: result})},
    }
    return Recording(**(fields | overrides))


def stored_series(history):
    return history.baseline("ck", ["perf"]).series.get("perf", ())
