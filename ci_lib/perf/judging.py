"""Collects the rows that a benchmark's cases gave, and has the gate judge them by the baseline."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ci_lib.config.benchmarks import Benchmark
from ci_lib.perf.gate import Verdict, judge
from ci_lib.perf.unsteady_names import unsteady_names
from ci_lib.results.benchmarks import BenchmarkResult, CaseNote, Measurement, MetricKey, OddNode, Series

if TYPE_CHECKING:
    # The formats are slow to import, and a run without benchmarks needs none.
    from ci_lib.perf.formats.model import Row

# A measurement with one of these statuses has no final verdict, and takes more samples.
_UNDECIDED = ("remeasure", "unjudged")

# The keys of some measurements, or None for all.
_Keys = Collection[tuple[str, ...]] | None


@dataclass(frozen=True)
class StageBaseline:
    """The history that one stage on one GPU model is judged by. `series` is None if it could not be read."""

    series: dict[tuple[str, ...], Series] | None
    # The share of time by which each series was moved, if they were moved to the speed of one node.
    node_slowdowns: Mapping[tuple[str, ...], float] = field(default_factory=dict)

    @classmethod
    def of(cls, series: Iterable[Series] | None, gpu: str) -> "StageBaseline":
        """Pick the series of one GPU model from all those of a stage."""
        if series is None:
            return cls(None)
        return cls({candidate.key: candidate for candidate in series if candidate.gpu == gpu})

    def history(self, key: tuple[str, ...]) -> Sequence[float]:
        series = self.series.get(key) if self.series else None
        return series.values if series else ()

    def verdict(self, measurement: Measurement, cases: int, most_samples: int | None) -> Verdict:
        return judge(
            self.history(measurement.key),
            measurement.samples,
            measurement.better,
            cases=cases,
            most_samples=most_samples,
            tolerance=measurement.tolerance,
        )

    def judged(self, measurement: Measurement, cases: int, most_samples: int | None) -> Measurement:
        """Return a copy of the measurement that carries the gate's verdict."""
        if self.series is None:
            return measurement.model_copy(update={"status": "unjudged"})
        verdict = self.verdict(measurement, cases, most_samples)
        return measurement.model_copy(
            update={
                "status": verdict.status,
                "baseline": verdict.baseline,
                "slowdown": verdict.slowdown,
                "detectable": verdict.detectable,
                "node_slowdown": self.node_slowdowns.get(measurement.key),
            }
        )

    def expected(self, benchmarks: Iterable[str]) -> list[Series]:
        """Return the series that these benchmarks had in their last complete runs, and so should have again."""
        if self.series is None:
            return []
        names = set(benchmarks)
        return [series for series in self.series.values() if series.current and series.benchmark in names]


class SampleCollector:
    """Gathers one benchmark's rows into measurements. A case that comes again adds a sample."""

    def __init__(self, benchmark: str, baseline: StageBaseline) -> None:
        self.measurements: dict[tuple[str, ...], Measurement] = {}
        self.odd_node: OddNode | None = None
        self.benchmark = benchmark
        self.baseline = baseline
        self._cases: set[str] = set()
        self._anything_ran = False
        # Both hold the first note for each pair of a case and a result's name.
        self._failures: dict[tuple[str, str], CaseNote] = {}
        self._skipped: dict[tuple[str, str], CaseNote] = {}

    def add(self, case: str, rows: Sequence["Row"], keys: _Keys = None) -> bool:
        """Add what one run of a case gave, and return whether that brought a verdict any nearer.

        A measurement that has its verdict takes no more samples, and nor does one that `keys` leaves out.
        """
        is_first_run = case not in self._cases
        self._cases.add(case)
        for row in rows:
            self._note_failure_or_skip(case, row)
            if not row.skipped:
                self._anything_ran = True

        made_progress = False
        for measurement in measurements_in(self.benchmark, case, rows):
            existing = self.measurements.get(measurement.key)
            if existing is None:
                self.measurements[measurement.key] = measurement
                if is_first_run:
                    made_progress = True
            elif existing.status in _UNDECIDED and (keys is None or measurement.key in keys):
                samples = existing.samples + measurement.samples
                self.measurements[measurement.key] = existing.model_copy(update={"samples": samples})
                made_progress = True
        return made_progress

    def add_failures(self, failures: Iterable[CaseNote]) -> None:
        """Add failures that no single run of a case could show."""
        for failure in failures:
            self._failures.setdefault((failure.case, failure.name), failure)

    def require_steady_names(self, benchmark: Benchmark) -> None:
        """Fail the results whose names were guessed, and change from run to run. Call it once every case has run."""
        has_name_columns = benchmark.csv is not None and benchmark.csv.name_columns is not None
        if benchmark.format == "csv" and not has_name_columns and self.baseline.series:
            self.add_failures(unsteady_names(self.measurements.values(), self.baseline.series.values()))

    def why_nothing_ran(self) -> str | None:
        """Return the failure of a benchmark whose tool skipped everything, or None if anything ran."""
        if self._anything_ran or not self._skipped:
            return None
        first_skip = next(iter(self._skipped.values()))
        return f"measured nothing: every result was skipped ({first_skip.reason})"

    def judge(
        self, baseline: StageBaseline, cases: int, most_samples: int | None, keys: _Keys = None
    ) -> list[Measurement]:
        """Judge the undecided measurements, and return the suspects, which need another sample.

        `cases` is the number of measurements that the whole build judges.
        """
        suspects = []
        for measurement in self._undecided(keys):
            judged = baseline.judged(measurement, cases, most_samples)
            self.measurements[measurement.key] = judged
            if judged.status == "remeasure":
                suspects.append(judged)
        return suspects

    def judge_final(self, baseline: StageBaseline, cases: int, keys: _Keys = None) -> None:
        """Judge the undecided measurements by the samples that they have, because no more can be taken."""
        for measurement in self._undecided(keys):
            self.measurements[measurement.key] = baseline.judged(measurement, cases, len(measurement.samples))

    def reopen(self, key: tuple[str, ...]) -> None:
        """Take back a measurement's verdict, so that it is judged anew and may take more samples."""
        self.measurements[key] = self.measurements[key].model_copy(update={"status": "unjudged"})

    def result(self, *, finished: bool = True) -> BenchmarkResult:
        """Return all that was collected. `finished` is false if some cases never got to run."""
        lost = tuple(self._lost_metrics()) if finished else ()
        return BenchmarkResult(
            cases=len(self._cases),
            complete=finished and not self._failures,
            measurements=tuple(self.measurements.values()),
            failures=tuple(self._failures.values()),
            skipped=tuple(self._skipped.values()),
            lost=lost,
            odd_node=self.odd_node,
        )

    def _undecided(self, keys: _Keys) -> list[Measurement]:
        return [
            measurement
            for key, measurement in self.measurements.items()
            if measurement.status in _UNDECIDED and (keys is None or key in keys)
        ]

    def _note_failure_or_skip(self, case: str, row: "Row") -> None:
        if row.failure:
            self._failures.setdefault((case, row.name), CaseNote(case=case, name=row.name, reason=row.failure))
        elif row.skipped:
            self._skipped.setdefault((case, row.name), CaseNote(case=case, name=row.name, reason=row.skipped))

    def _lost_metrics(self) -> Iterator[MetricKey]:
        """Yield what the baseline has and this run lacks, unless a failure of its case explains that."""
        failed_cases = {failure.case for failure in self._failures.values()}
        for series in self.baseline.expected([self.benchmark]):
            if series.key not in self.measurements and series.case not in failed_cases:
                yield MetricKey(**dict(series))


def measurements_in(benchmark: str, case: str, rows: Sequence["Row"]) -> Iterator[Measurement]:
    """Yield a measurement of one sample for each reading that the gate judges."""
    for row in rows:
        if row.failure:
            continue
        for reading in row.readings:
            if not reading.gated:
                continue
            yield Measurement(
                benchmark=benchmark,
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
