"""The benchmarks of two builds, in turn on one GPU."""

from collections import defaultdict
from dataclasses import dataclass, field

from ci_lib.errors import StageFailed
from ci_lib.executor.benchmarks.cases import Cases, open_cases
from ci_lib.executor.benchmarks.measure import hardware_name
from ci_lib.executor.context import StageContext
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.results.benchmarks import MetricKey, describe


class NewBuildFailed(StageFailed):
    """A case failed in the new build."""


@dataclass
class Samples:
    """One result's readings, by round, for the old and for the new build."""

    old: dict[int, Reading] = field(default_factory=dict)
    new: dict[int, Reading] = field(default_factory=dict)


def measure_paired(old: StageContext, new: StageContext, rounds: int) -> dict[MetricKey, Samples]:
    """Both scenes have run their steps, and have the same benchmarks."""
    found: dict[MetricKey, Samples] = defaultdict(Samples)
    gpu = hardware_name(new.gpus)
    for name in new.job.stage.benchmarks:
        with open_cases(old, name, gpu) as before, open_cases(new, name, gpu) as after:
            for number in range(rounds):
                new.log.begin(f"{name}: round {number + 1} of {rounds}")
                sides = [("old", before), ("new", after)]
                for text in {**before.by_text, **after.by_text}:
                    # Each goes first half of the time, so that warming up favours neither.
                    for side, cases in reversed(sides) if number % 2 else sides:
                        for measured, reading in _readings(name, text, side, cases):
                            getattr(found[measured], side)[number] = reading
    return found


def _readings(benchmark: str, text: str, side: str, cases: Cases) -> list[tuple[MetricKey, Reading]]:
    rows = cases.run(cases.by_text[text]) if text in cases.by_text else []
    failed = next((row for row in rows if row.failure), Row(failure=cases.output.forbidden))
    if failed.failure:
        kind = NewBuildFailed if side == "new" else StageFailed
        raise kind(f"{describe(benchmark, text, failed.name)} failed in the {side} build: {failed.failure}")
    return [
        (MetricKey(benchmark=benchmark, case=text, name=row.name, metric=reading.metric, unit=reading.unit), reading)
        for row in rows
        for reading in row.readings
        if reading.gated
    ]
