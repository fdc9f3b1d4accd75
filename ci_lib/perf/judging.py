"""The rows that a benchmark's cases gave, judged by the baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ci_lib.perf.formats.model import Row
from ci_lib.perf.gate import judge
from ci_lib.results.benchmarks import BenchmarkResult, CaseNote, Measurement, MetricKey, Series


@dataclass(frozen=True)
class StageBaseline:
    """What one stage on one GPU model is judged by. `series` is None if history could not be read."""

    series: dict[tuple[str, ...], Series] | None

    @classmethod
    def of(cls, series: Iterable[Series] | None, gpu: str) -> "StageBaseline":
        return cls(None if series is None else {each.key: each for each in series if each.gpu == gpu})

    def judged(self, measurement: Measurement, cases: int, most_samples: int | None) -> Measurement:
        if self.series is None:
            return measurement.model_copy(update={"status": "unjudged"})
        known = self.series.get(measurement.key)
        verdict = judge(
            known.values if known else (),
            measurement.samples,
            measurement.better,
            cases=cases,
            most_samples=most_samples,
            tolerance=measurement.tolerance,
        )
        figures = {"baseline": verdict.baseline, "slowdown": verdict.slowdown, "detectable": verdict.detectable}
        return measurement.model_copy(update={"status": verdict.status, **figures})

    def expected(self, benchmarks: Iterable[str]) -> list[Series]:
        names = set(benchmarks)
        return [each for each in (self.series or {}).values() if each.current and each.benchmark in names]


class SampleCollector:
    """Gathers one benchmark's rows. A case that comes again adds a sample."""

    def __init__(self, benchmark: str, gate: StageBaseline) -> None:
        self.measurements: dict[tuple[str, ...], Measurement] = {}
        self._benchmark, self._gate = benchmark, gate
        self._cases: set[str] = set()
        self._failures: dict[tuple[str, str], CaseNote] = {}
        self._skipped: dict[tuple[str, str], CaseNote] = {}

    def add(self, case: str, rows: Sequence[Row]) -> bool:
        """Returns whether any sample was of use. A result that is cleared takes no more of them."""
        used, is_first = False, case not in self._cases
        self._cases.add(case)
        for row in rows:
            if reason := row.failure or row.skipped:
                remarks = self._failures if row.failure else self._skipped
                remarks.setdefault((case, row.name), CaseNote(case=case, name=row.name, reason=reason))
        for new in self._measurements_in(case, rows):
            old = self.measurements.get(new.key)
            if old and old.status in ("remeasure", "unjudged"):
                self.measurements[new.key] = old.model_copy(update={"samples": old.samples + new.samples})
                used = True
            elif not old:
                self.measurements[new.key] = new
                used |= is_first
        return used

    def _measurements_in(self, case: str, rows: Sequence[Row]) -> list[Measurement]:
        return [
            Measurement(
                benchmark=self._benchmark,
                case=case,
                name=row.name,
                metric=reading.metric,
                unit=reading.unit,
                better=reading.better,
                samples=(reading.value,),
                status="unjudged",
                tolerance=reading.tolerance,
                note=row.note,
            )
            for row in rows
            if not row.failure
            for reading in row.readings
            if reading.gated
        ]

    def judge(self, cases: int, most_samples: int | None) -> list[Measurement]:
        """Judge what is still open, and return the suspects. `cases` counts all that the build judges."""
        for key, measurement in self.measurements.items():
            if measurement.status in ("remeasure", "unjudged"):
                self.measurements[key] = self._gate.judged(measurement, cases, most_samples)
        return [each for each in self.measurements.values() if each.status == "remeasure"]

    def judge_final(self, cases: int) -> None:
        """For results that cannot be measured again."""
        for key, measurement in self.measurements.items():
            if measurement.status in ("remeasure", "unjudged"):
                self.measurements[key] = self._gate.judged(measurement, cases, len(measurement.samples))

    def result(self, *, finished: bool = True) -> BenchmarkResult:
        failed = {case for case, _ in self._failures}
        missing = [each for each in self._gate.expected([self._benchmark]) if each.key not in self.measurements]
        return BenchmarkResult(
            cases=len(self._cases),
            complete=finished and not failed,
            measurements=tuple(self.measurements.values()),
            failures=tuple(self._failures.values()),
            skipped=tuple(self._skipped.values()),
            lost=tuple(MetricKey(**dict(each)) for each in missing if finished and each.case not in failed),
        )
