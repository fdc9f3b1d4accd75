"""What happened to a stage and to a run. `RunResult` is the format of `run.json`."""

from collections.abc import Mapping
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from ci_lib.errors import UsageError
from ci_lib.results.base import Layer
from ci_lib.results.base import Printable as Printable
from ci_lib.results.base import Record as Record
from ci_lib.results.benchmarks import BenchmarkResult, Finding
from ci_lib.results.skips import SkipCause, with_skip_cause
from ci_lib.system import files

FORMAT = 1

Blame = Literal["node", "node-or-change", "service", "history"]


class Status(str, Enum):
    PASSED = "passed"
    CACHED = "cached"
    FAILED = "failed"
    FAULT = "fault"
    SKIPPED = "skipped"
    BLOCKED = "blocked"
    ABORTED = "aborted"

    def __str__(self) -> str:
        return self.value

    @property
    def succeeded(self) -> bool:
        return self in (Status.PASSED, Status.CACHED)

    @property
    def is_bad(self) -> bool:
        return not self.succeeded and self is not Status.SKIPPED


class StoredFile(Record):
    """A file at `path`, relative to the run's folder. If it is `in_store`, the folder may lack it."""

    path: str
    sha256: str
    size: int
    in_store: bool = False


class GpuInfo(Record):
    index: int
    arch: str
    model: str = ""
    uuid: str | None = None
    compute_units: int | None = None


class ImageUsed(Record):
    reference: str
    id: str
    digest: str | None = None


class TestCounts(Record):
    __test__ = False  # pytest would collect it from any test module that imports it

    total: int = 0
    failed: int = 0
    skipped: int = 0
    failures: tuple[Printable, ...] = ()
    reports: tuple[Printable, ...] = ()


class CompilerHits(Record):
    tool: str
    hits: int
    misses: int


class Attempt(Record):
    """An attempt at a stage that ended in a fault."""

    node: str | None
    blame: Blame
    reason: Printable
    log: str | None = None


class Revision(Record):
    """What was built. For a pull request `commit` is its head, and `tree` that of its merge with `base`."""

    commit: str | None = None
    base: str | None = None
    tree: str | None = None
    edited: bool = False
    since: str | None = None  # the commit that changes are counted from


class StageResult(Record):
    status: Status
    reason: Printable = ""
    skip_cause: SkipCause | None = None
    blame: Blame | None = None
    allow_failure: bool = False
    node: str | None = None
    started: datetime | None = None
    seconds: float = 0
    needs: tuple[str, ...] = ()  # every stage that it waited for
    log: str | None = None
    tail: Printable = ""  # the last lines of output, if it did not pass
    image: ImageUsed | None = None
    gpus: tuple[GpuInfo, ...] = ()
    packages: dict[str, tuple[StoredFile, ...]] = {}
    outputs: StoredFile | None = None
    artifacts: tuple[Printable, ...] = ()
    tests: TestCounts | None = None
    faults: tuple[Attempt, ...] = ()
    compiler_cache: CompilerHits | None = None
    pushed: dict[str, str] = {}  # an image's content tag to its reference by digest
    gpu_model: Printable = ""  # as history knows it
    benchmarks: dict[str, BenchmarkResult] = {}

    _with_skip_cause = model_validator(mode="before")(staticmethod(with_skip_cause))

    @property
    def is_selected(self) -> bool:
        """Whether the stage was part of what the run was asked for."""
        return self.skip_cause is not SkipCause.NOT_SELECTED

    @property
    def files(self) -> list[StoredFile]:
        """What it hands on."""
        return [*(deb for debs in self.packages.values() for deb in debs), *filter(None, [self.outputs])]


class SickNode(Record):
    node: str
    stage: str
    reason: Printable


class RunResult(Record):
    format: int = FORMAT
    status: Status
    reason: Printable = ""
    pipeline: str = ""
    id: str = ""
    url: str | None = None
    started: datetime | None = None
    seconds: float = 0
    trigger: str = ""
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    fork: bool = False
    selected: tuple[str, ...] = ()  # the stages that were asked for, if not all
    commit: str | None = None
    base: str | None = None
    tree: str | None = None
    edited: bool = False
    since: str | None = None
    configuration: tuple[Layer, ...] = ()
    digest: str = ""  # of the configuration
    parameters: dict[str, bool | str] = {}
    stages: dict[str, StageResult] = {}
    sick_nodes: tuple[SickNode, ...] = ()
    split: Printable = ""  # the values of perf.split_by
    store: str | None = None
    sets_baseline: bool = False  # a whole run of the main branch, as committed
    findings: tuple[Finding, ...] = ()
    folder: Path | None = Field(default=None, exclude=True)
    signal: int | None = Field(default=None, exclude=True)

    @property
    def exit_code(self) -> int:
        if self.status is Status.ABORTED:
            return 128 + (self.signal or 2)
        return {Status.FAILED: 1, Status.FAULT: 3}.get(self.status, 0)

    def save(self, folder: Path) -> None:
        files.write_text(folder / "run.json", self.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> "RunResult":
        """Read the `run.json` of a run's folder."""
        path = Path(folder, "run.json")
        try:
            return cls.parse(path.read_bytes(), str(path)).model_copy(update={"folder": path.parent})
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error

    @classmethod
    def parse(cls, content: bytes, name: str) -> "RunResult":
        try:
            result = cls.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise UsageError(f"{name} is not a run's result: {str(error)[:500]}") from error
        if result.format > FORMAT:
            raise UsageError(f"{name} has format {result.format}, which needs a later ci-lib")
        return result.model_copy(update={"folder": None})


def overall_status(stages: Mapping[str, StageResult]) -> Status:
    """An abort outranks a failure, and a failure a fault."""
    if any(stage.status is Status.ABORTED for stage in stages.values()):
        return Status.ABORTED
    counted = {stage.status for stage in stages.values() if not stage.allow_failure}
    for status in Status.FAILED, Status.FAULT:
        if status in counted:
            return status
    if Status.BLOCKED in counted:  # by a stage that was allowed to fail, but had to deliver
        failed = any(stage.status is Status.FAILED for stage in stages.values())
        return Status.FAILED if failed else Status.FAULT
    return Status.PASSED


def now() -> datetime:
    return datetime.now(timezone.utc)
