"""What is recorded in a history, and what can be asked of it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from ci_lib.results.benchmarks import Baseline, BenchmarkResult, Finding


@dataclass(frozen=True)
class StageMeasurements:
    """The results of one stage's benchmarks, by name, with the GPU model and the machine that gave them."""

    gpu: str
    benchmarks: Mapping[str, BenchmarkResult]
    node: str | None = None


@dataclass(frozen=True)
class Recording:
    """One run of the main branch. A second recording with the same `pipeline` and `id` is passed over."""

    pipeline: str
    id: str
    time: datetime
    stages: Mapping[str, StageMeasurements]
    # The history partition: the values of the parameters in `perf.split_by`. Each partition has its own series.
    split: str = ""
    commit: str | None = None
    url: str | None = None


class History(Protocol):
    """An open history. Each call is one transaction, and raises ServiceFault if the database fails.

    A *series* is the values of one metric of one case, on one GPU model, over the runs of the main branch.
    A *finding* is a slowdown of a series. It is open until the series recovers or someone accepts it.
    """

    def baseline(self, pipeline: str, stages: Collection[str], history_partition: str = "") -> Baseline:
        """Return the series of these stages, on every GPU model, and their open findings."""

    def record(self, recording: Recording) -> bool:
        """Record one run. Return False if it was there already."""

    def record_all(self, recordings: Iterable[Recording]) -> int:
        """Record all of these runs or none, and return how many were new. They may come in any order."""

    def findings(self, pipeline: str) -> list[Finding]:
        """Return the open findings of every stage and history partition, worst first."""

    def accept(self, pipeline: str, chosen: Callable[[Finding], bool], note: str = "") -> list[Finding]:
        """Close for good the open findings for which `chosen` is true, and return them."""
