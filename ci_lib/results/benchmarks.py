"""What benchmarks measured, and what history knows of them. These records are part of `run.json`."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from statistics import median
from typing import Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from ci_lib.results.base import Printable, Record, without_unset

Better = Literal["higher", "lower"]
# A result is `new` if it has too little history, `noisy` if it varies too much to be judged, and `unjudged` if the
# history could not be read. `remeasure` asks for another sample.
Judgement = Literal["ok", "improved", "regressed", "remeasure", "new", "noisy", "unjudged"]


def result_title(benchmark: str, case: str, name: str) -> str:
    """Return how messages name a result: "gemm [M=256] forward". Empty parts are left out."""
    bracketed_case = f"[{case}]" if case else ""
    return " ".join(part for part in (benchmark, bracketed_case, name) if part)


class MetricKey(Record):
    """What a result is known by, within one stage on one GPU model."""

    benchmark: str
    # The case's axes, as `perf.cases.case_text` writes them.
    case: Printable = ""
    # What the log's format calls this result.
    name: Printable = ""
    metric: Printable
    unit: Printable = ""

    @property
    def key(self) -> tuple[str, str, str, str, str]:
        return self.benchmark, self.case, self.name, self.metric, self.unit

    @property
    def title(self) -> str:
        return f"{result_title(self.benchmark, self.case, self.name)} {self.metric}"


class Pairing(Record):
    """The runs of one result in turn with the base's, on the same GPU."""

    # The base's commit.
    base: str
    base_samples: tuple[float, ...]
    samples: tuple[float, ...]
    # The share of time that this build takes beyond the base.
    slowdown: float
    # Why the base is slower than the history too, if it is: for the node's sake, or since the main branch is.
    slow_base: Literal["node", "main"] | None = None


class Measurement(MetricKey):
    """The samples of one result in this run, and how the gate judged them."""

    better: Better
    # The first sample is the ordinary one. The rest were taken because it looked like a regression.
    samples: tuple[float, ...]
    status: Judgement
    baseline: float | None = None
    # 0.1 means 10% more time for the same work. A negative value means faster.
    slowdown: float | None = None
    # The smallest slowdown that the gate could detect in this case.
    detectable: float | None = None
    tolerance: float | None = None
    # What else the benchmark reported, such as the name of the fastest kernel.
    note: Printable = ""
    # The share of time by which `baseline` was moved from the history's, because this node is slower or faster.
    node_slowdown: float | None = None
    paired: Pairing | None = None

    @model_serializer(mode="wrap")
    def _without_absent_pairing(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Keep the record of a measurement without paired runs as every release has written it."""
        return without_unset(serialize(self), "node_slowdown", "paired")

    @property
    def usual_baseline(self) -> float | None:
        """The baseline as it is on a usual node."""
        if self.baseline is None or not self.node_slowdown:
            return self.baseline
        return self._slowed(self.baseline, 1 / (1 + self.node_slowdown))

    @property
    def usual_value(self) -> float:
        """The one value that stands for all the samples, as it would be on a usual node."""
        if self.usual_baseline is None or self.slowdown is None or self.slowdown <= -1:
            return median(self.samples)
        return self._slowed(self.usual_baseline, 1 + self.slowdown)

    def _slowed(self, value: float, time_factor: float) -> float:
        return value * time_factor if self.better == "lower" else value / time_factor


class CaseNote(Record):
    """Why a case, or one result of it, has no measurement."""

    case: Printable = ""
    name: Printable = ""
    reason: Printable


class OddNode(Record):
    """The node ran the base's benchmark slower or faster than the base's own build, and the history, have it."""

    # It is the median of the results that show it. A negative value means faster.
    slowdown: float
    results: int
    # The number of builds that have met such a node: this one, its base, that one's base, and so on.
    builds_in_a_row: int = 1
    # Whether so many have that this speed counts as the usual one from now on.
    is_new_normal: bool = False


class BenchmarkResult(Record):
    """What came of all the cases of one benchmark in one stage."""

    cases: int = 0
    # Whether every case ran, and none failed.
    complete: bool = False
    measurements: tuple[Measurement, ...] = ()
    failures: tuple[CaseNote, ...] = ()
    skipped: tuple[CaseNote, ...] = ()
    # The results that the baseline has, and this run does not.
    lost: tuple[MetricKey, ...] = ()
    odd_node: OddNode | None = None


class Series(MetricKey):
    """The values that a case is judged by, oldest first."""

    gpu: Printable
    values: tuple[float, ...]
    # Whether the last complete run of its benchmark had this result.
    current: bool = True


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

    # The series of each stage, for every GPU model.
    series: dict[str, tuple[Series, ...]] = {}
    findings: tuple[Finding, ...] = ()
    # Why the history could not be read, if it could not.
    problem: Printable | None = None


def gpu_model(cards: Sequence[tuple[str, str, int | None]]) -> str:
    """Return the name under which history knows a stage's cards: "2 x gfx942 (304 CUs)".

    Each card is a tuple of its architecture, its product name and its number of compute units.
    """
    card_counts = Counter(_card_name(arch, product, compute_units) for arch, product, compute_units in cards)
    parts = []
    for name, count in sorted(card_counts.items()):
        if count == 1:
            parts.append(name)
        else:
            parts.append(f"{count} x {name}")
    return " + ".join(parts)


def _card_name(arch: str, product: str, compute_units: int | None) -> str:
    if compute_units:
        # An AMD card goes by its architecture and size: its product name depends on the image's libdrm, and
        # CK's own logs lack it.
        return f"{arch} ({compute_units} CUs)"
    return product or arch
