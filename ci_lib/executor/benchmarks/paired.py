"""Runs the benchmarks of two builds in turn on one GPU, so that the machine's ups and downs hit both alike."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ci_lib.errors import StageFailed
from ci_lib.executor.benchmarks.cases import CaseRunner, open_case_runner
from ci_lib.executor.benchmarks.measure import hardware_name
from ci_lib.executor.context import StageContext
from ci_lib.perf.comparison import in_turn
from ci_lib.perf.formats.model import Reading
from ci_lib.results.benchmarks import MetricKey, result_title

_Build = Literal["old", "new"]


class NewBuildFailed(StageFailed):
    """A case failed in the new build."""


@dataclass
class Samples:
    """One metric's readings in the old and in the new build, each by the index of its round."""

    old: dict[int, Reading] = field(default_factory=dict)
    new: dict[int, Reading] = field(default_factory=dict)

    def add(self, build: _Build, round_index: int, reading: Reading) -> None:
        if build == "old":
            self.old[round_index] = reading
        else:
            self.new[round_index] = reading


def measure_paired(old: StageContext, new: StageContext, rounds: int) -> dict[MetricKey, Samples]:
    """Run each case of both builds `rounds` times, and return the readings of each metric.

    Both stages must have run their steps, and must have the same benchmarks.
    """
    samples: dict[MetricKey, Samples] = defaultdict(Samples)
    gpu = hardware_name(new)
    for name in new.job.stage.benchmarks:
        with (
            open_case_runner(new, name, gpu) as new_runner,
            # The old revision may lack the script that lists the cases.
            open_case_runner(old, name, gpu, other_build=new_runner) as old_runner,
        ):
            for round_index in range(rounds):
                new.log.begin(f"{name}: round {round_index + 1} of {rounds}")
                for build, key, reading in _run_round(name, old_runner, new_runner, round_index):
                    samples[key].add(build, round_index, reading)
                _require_result_files(name, "old", old_runner)
                _require_result_files(name, "new", new_runner)
    return samples


def _run_round(
    benchmark: str, old_runner: CaseRunner, new_runner: CaseRunner, round_index: int
) -> Iterator[tuple[_Build, MetricKey, Reading]]:
    """Run each case in one build and straight away in the other, and yield every reading."""
    old_turn: tuple[_Build, CaseRunner] = ("old", old_runner)
    new_turn: tuple[_Build, CaseRunner] = ("new", new_runner)
    cases_of_either_build = old_runner.cases | new_runner.cases
    for case in cases_of_either_build:
        for build, runner in in_turn(old_turn, new_turn, round_index):
            for key, reading in _run_case(benchmark, case, build, runner):
                yield build, key, reading


def _run_case(benchmark: str, case: str, build: _Build, runner: CaseRunner) -> Iterator[tuple[MetricKey, Reading]]:
    """Run a case, if this build has it, and yield its gated readings. Any failure ends the whole comparison."""
    rows = runner.run(case) if case in runner.cases else []
    for row in rows:
        if row.failure:
            raise _failure_in(build, result_title(benchmark, case, row.name), row.failure)
    if runner.log.forbidden:
        raise _failure_in(build, result_title(benchmark, case, ""), runner.log.forbidden)

    for row in rows:
        for reading in row.readings:
            if reading.gated:
                key = MetricKey(benchmark=benchmark, case=case, name=row.name, metric=reading.metric, unit=reading.unit)
                yield key, reading


def _require_result_files(benchmark: str, build: _Build, runner: CaseRunner) -> None:
    for failure in runner.missing_files():
        raise _failure_in(build, result_title(benchmark, failure.case, ""), failure.reason)


def _failure_in(build: _Build, subject: str, reason: str) -> StageFailed:
    message = f"{subject} failed in the {build} build: {reason}"
    if build == "new":
        return NewBuildFailed(message)
    return StageFailed(message)
