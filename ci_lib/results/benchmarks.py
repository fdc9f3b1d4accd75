"""What benchmarks measured, and what history knows of them. These records are part of `run.json`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from ci_lib.results.base import Printable, Record

Better = Literal["higher", "lower"]
# `new`: too little history. `noisy`: too noisy to judge. `unjudged`: the history could not be read.
Judgement = Literal["ok", "improved", "regressed", "remeasure", "new", "noisy", "unjudged"]


def describe(benchmark: str, case: str, name: str) -> str:
    return " ".join(filter(None, (benchmark, case and f"[{case}]", name)))


class MetricKey(Record):
    """What a result is known by, within one stage on one GPU model."""

    benchmark: str
    case: Printable = ""  # its axes, as `perf.cases.case_text` writes them
    name: Printable = ""  # what the format calls this result
    metric: Printable
    unit: Printable = ""

    @property
    def key(self) -> tuple[str, str, str, str, str]:
        return self.benchmark, self.case, self.name, self.metric, self.unit

    @property
    def title(self) -> str:
        return f"{describe(self.benchmark, self.case, self.name)} {self.metric}"


class Measurement(MetricKey):
    better: Better
    samples: tuple[float, ...]  # the first is the ordinary one; the rest were taken of a suspect
    status: Judgement
    baseline: float | None = None
    slowdown: float | None = None  # 0.1 is 10% more time for the same work; negative is faster
    detectable: float | None = None  # the smallest slowdown that this case could show
    tolerance: float | None = None
    note: Printable = ""  # such as the kernel that won


class CaseNote(Record):
    """Why a case, or one result of it, has no measurement."""

    case: Printable = ""
    name: Printable = ""
    reason: Printable


class BenchmarkResult(Record):
    cases: int = 0
    complete: bool = False  # every case ran, and none failed
    measurements: tuple[Measurement, ...] = ()
    failures: tuple[CaseNote, ...] = ()
    skipped: tuple[CaseNote, ...] = ()
    lost: tuple[MetricKey, ...] = ()  # the baseline has them, and this run does not


class Series(MetricKey):
    """The values that a case is judged by, oldest first."""

    gpu: Printable
    values: tuple[float, ...]
    current: bool = True  # the last complete run of its benchmark had it


class Finding(MetricKey):
    """A slowdown on the main branch that has neither recovered nor been accepted."""

    kind: Literal["regression", "drift"]
    stage: str
    gpu: Printable
    split: Printable = ""
    before: float
    now: float
    slowdown: float
    since: datetime
    commit: str | None = None
    url: str | None = None


class Baseline(Record):
    """All that a run needs of history. It travels with the plan, so stages need no database."""

    series: dict[str, tuple[Series, ...]] = {}  # by stage, for every GPU model
    findings: tuple[Finding, ...] = ()
    problem: Printable | None = None  # why it could not be read


def gpu_model(cards: Sequence[tuple[str, str, int | None]]) -> str:
    """How history names cards, each given as architecture, product name and compute units.

    An AMD card goes by its architecture and size: its product name depends on the image's libdrm, and
    CK's own logs lack it.
    """
    names = [f"{arch} ({units} CUs)" if units else model or arch for arch, model, units in cards]
    return " + ".join(name if names.count(name) == 1 else f"{names.count(name)} x {name}" for name in sorted({*names}))
