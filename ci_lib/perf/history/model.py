"""What is given to a history, and what can be asked of it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from ci_lib.results.benchmarks import Baseline, BenchmarkResult, Finding


@dataclass(frozen=True)
class StageMeasurements:
    gpu: str
    benchmarks: Mapping[str, BenchmarkResult]
    node: str | None = None


@dataclass(frozen=True)
class Recording:
    """One run of the main branch. A second one with the same pipeline and `id` is passed over."""

    pipeline: str
    id: str
    time: datetime
    stages: Mapping[str, StageMeasurements]
    split: str = ""
    commit: str | None = None
    url: str | None = None


class History(Protocol):
    """An open history. Each call is one transaction, and raises ServiceFault if the database fails."""

    def baseline(self, pipeline: str, stages: Collection[str], split: str = "") -> Baseline:
        """These stages' series on every GPU model, and their open findings."""

    def record(self, recording: Recording) -> bool:
        """False if it is there already."""

    def record_all(self, recordings: Iterable[Recording]) -> int:
        """Record all or none, in any order. Returns how many were new."""

    def findings(self, pipeline: str) -> list[Finding]:
        """The open findings of every stage and split, worst first."""

    def accept(self, pipeline: str, chosen: Callable[[Finding], bool], note: str = "") -> list[Finding]:
        """Close the chosen findings for good, and return them."""
