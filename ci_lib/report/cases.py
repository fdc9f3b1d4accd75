"""The benchmark results of all stages together, worst first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_lib.perf.verdicts import quantity
from ci_lib.report.summary import Stages
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, Measurement, describe

_CHANGES = ("regressed", "remeasure", "improved")


class Case(NamedTuple):
    stage: str
    gpu: str
    measurement: Measurement
    history: Sequence[float]

    @property
    def value(self) -> str:
        samples = self.measurement.samples
        return quantity(samples[0], self.measurement.unit) if samples else "no sample"


class Gap(NamedTuple):
    """A case without a measurement."""

    stage: str
    title: str
    reason: str


class Cases(NamedTuple):
    benchmarks: list[tuple[str, str, str, BenchmarkResult]]  # each after its stage, GPU model and name
    changed: list[Case]
    steady: list[Case]
    gaps: dict[str, list[Gap]]  # failed, lost and skipped


def gather_cases(stages: Stages, baseline: Baseline) -> Cases:
    benchmarks = [(id_, s.gpu_model, name, each) for id_, s in stages.items() for name, each in s.benchmarks.items()]
    gaps: dict[str, list[Gap]] = {"failed": [], "lost": [], "skipped": []}
    for id_, _, name, result in benchmarks:
        for kind, remarks in ("failed", result.failures), ("skipped", result.skipped):
            gaps[kind] += (Gap(id_, describe(name, each.case, each.name), each.reason) for each in remarks)
        gaps["lost"] += (Gap(id_, each.title, "the baseline has it, this run has not") for each in result.lost)
    cases = sorted(_cases(stages, baseline), key=_badness)
    changed = [case for case in cases if case.measurement.status in _CHANGES]
    return Cases(benchmarks, changed, cases[len(changed) :], {kind: found for kind, found in gaps.items() if found})


def _cases(stages: Stages, baseline: Baseline) -> Iterator[Case]:
    for id_, stage in stages.items():
        known = {each.key: each.values for each in baseline.series.get(id_, ()) if each.gpu == stage.gpu_model}
        for result in stage.benchmarks.values():
            yield from (Case(id_, stage.gpu_model, each, known.get(each.key, ())) for each in result.measurements)


def _badness(case: Case) -> tuple[int, float]:
    """Of improvements the largest come first, since a list that is cut short should keep those."""
    status, slowdown = case.measurement.status, case.measurement.slowdown or 0
    return _CHANGES.index(status) if status in _CHANGES else len(_CHANGES), slowdown * (
        1 if status == "improved" else -1
    )
