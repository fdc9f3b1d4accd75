"""The benchmark results of all stages together, worst first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_lib.perf.verdicts import quantity
from ci_lib.report.benchmarks import LOST_REASON
from ci_lib.report.summary import Stages
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, CaseNote, Measurement, result_title

# The statuses that count as a change, in the sequence in which they are listed.
_CHANGED_STATUSES = ("regressed", "remeasure", "improved")


class StageBenchmark(NamedTuple):
    """One benchmark, as one stage ran it."""

    stage: str
    gpu: str
    name: str
    result: BenchmarkResult


class MeasuredCase(NamedTuple):
    """One measurement of a stage, with the values of earlier runs on the same GPU model."""

    stage: str
    measurement: Measurement
    history: Sequence[float]

    @property
    def value(self) -> str:
        """The first sample, with its unit."""
        if not self.measurement.samples:
            return "no sample"
        return quantity(self.measurement.samples[0], self.measurement.unit)


class UnmeasuredCase(NamedTuple):
    stage: str
    title: str
    reason: str


class Cases(NamedTuple):
    """All that the benchmarks of a run have to show."""

    benchmarks: list[StageBenchmark]
    changed: list[MeasuredCase]
    steady: list[MeasuredCase]
    # The keys are "failed", "lost" and "skipped". A kind that has no cases is left out.
    unmeasured: dict[str, list[UnmeasuredCase]]


def gather_cases(stages: Stages, baseline: Baseline) -> Cases:
    benchmarks = list(_stage_benchmarks(stages))
    measured = sorted(_measured_cases(stages, baseline), key=_listing_position)
    return Cases(
        benchmarks=benchmarks,
        changed=[case for case in measured if case.measurement.status in _CHANGED_STATUSES],
        steady=[case for case in measured if case.measurement.status not in _CHANGED_STATUSES],
        unmeasured=_unmeasured_cases(benchmarks),
    )


def _stage_benchmarks(stages: Stages) -> Iterator[StageBenchmark]:
    for stage_id, stage in stages.items():
        for name, result in stage.benchmarks.items():
            yield StageBenchmark(stage_id, stage.gpu_model, name, result)


def _measured_cases(stages: Stages, baseline: Baseline) -> Iterator[MeasuredCase]:
    for stage_id, stage in stages.items():
        series_of_all_gpus = baseline.series.get(stage_id, ())
        histories = {series.key: series.values for series in series_of_all_gpus if series.gpu == stage.gpu_model}
        for result in stage.benchmarks.values():
            for measurement in result.measurements:
                yield MeasuredCase(stage_id, measurement, histories.get(measurement.key, ()))


def _listing_position(case: MeasuredCase) -> tuple[int, float]:
    """Return a sort key that puts changes first, and within one status the largest slowdown."""
    status = case.measurement.status
    slowdown = case.measurement.slowdown or 0
    if status not in _CHANGED_STATUSES:
        return len(_CHANGED_STATUSES), -slowdown
    group = _CHANGED_STATUSES.index(status)
    if status == "improved":
        # Of improvements the largest come first, since a list that is cut short should keep those.
        return group, slowdown
    return group, -slowdown


def _unmeasured_cases(benchmarks: Sequence[StageBenchmark]) -> dict[str, list[UnmeasuredCase]]:
    failed = []
    lost = []
    skipped = []
    for benchmark in benchmarks:
        failed += [_case_of_note(benchmark, note) for note in benchmark.result.failures]
        lost += [UnmeasuredCase(benchmark.stage, metric.title, LOST_REASON) for metric in benchmark.result.lost]
        skipped += [_case_of_note(benchmark, note) for note in benchmark.result.skipped]
    by_kind = {"failed": failed, "lost": lost, "skipped": skipped}
    return {kind: cases for kind, cases in by_kind.items() if cases}


def _case_of_note(benchmark: StageBenchmark, note: CaseNote) -> UnmeasuredCase:
    title = result_title(benchmark.name, note.case, note.name)
    return UnmeasuredCase(benchmark.stage, title, note.reason)
