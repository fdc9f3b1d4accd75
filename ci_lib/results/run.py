"""What happened to a stage and to a run. `RunResult` is the format of `run.json`."""

import codecs
from collections.abc import Mapping
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from signal import SIGINT
from typing import Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from ci_lib.errors import Fault, StageFailed, UsageError
from ci_lib.results.base import Layer, without_unset
from ci_lib.results.base import Printable as Printable
from ci_lib.results.base import Record as Record
from ci_lib.results.benchmarks import BenchmarkResult, Finding
from ci_lib.results.costs import CompileTimes, PackageSize
from ci_lib.results.failures import FailureHistory
from ci_lib.results.impact import MissedTest, SelectionSummary
from ci_lib.results.publication import Publication
from ci_lib.results.skips import SkipCause, with_skip_cause
from ci_lib.results.tests import LostTest, ShardCoverage
from ci_lib.system import files

FORMAT = 1

# Shells report a process that a signal ended as this number plus the signal's.
_SIGNAL_EXIT_BASE = 128
# pydantic lists every wrong field, which can run to pages.
_LONGEST_VALIDATION_MESSAGE = 500

# What a fault is put down to. It is "node-or-change" when a stage failed and left its GPU broken, and "setup" when
# a sound machine lacks something that the stage asks for.
Blame = Literal["node", "node-or-change", "setup", "service", "history", "configuration", "ci-lib"]


class Status(str, Enum):
    """How a stage or a run ended."""

    PASSED = "passed"
    # An entry of the store stood in for the stage.
    CACHED = "cached"
    # The change under test is bad.
    FAILED = "failed"
    # Something other than the change is broken, such as the node.
    FAULT = "fault"
    SKIPPED = "skipped"
    # A stage that it needs did not pass.
    BLOCKED = "blocked"
    # The run was told to stop.
    ABORTED = "aborted"

    def __str__(self) -> str:
        return self.value

    @property
    def succeeded(self) -> bool:
        return self in (Status.PASSED, Status.CACHED)

    @property
    def is_bad(self) -> bool:
        """Whether the stage should have passed, and did not."""
        return not self.succeeded and self is not Status.SKIPPED


class StoredFile(Record):
    """A file at `path`, relative to the run's folder. If it is `in_store`, the folder may lack it."""

    path: str
    sha256: str
    size: int
    in_store: bool = False
    # For an archive of outputs, a digest of its files that leaves out their times. Cache keys go by it.
    content_digest: str | None = None

    @model_serializer(mode="wrap")
    def _without_absent_digest(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Keep a deb's record as every release has written it."""
        return without_unset(serialize(self), "content_digest")


class GpuInfo(Record):
    """One card that a stage used."""

    index: int
    arch: str
    model: str = ""
    uuid: str | None = None
    compute_units: int | None = None


class ImageUsed(Record):
    """The image that a stage ran in."""

    reference: str
    id: str
    digest: str | None = None


class TestCounts(Record):
    """What a stage's tests add up to. Those that were not chosen are not counted."""

    # Without this, pytest would collect the class from any test module that imports it.
    __test__ = False

    total: int = 0
    # A failure that the base has too counts as inherited, and not as failed.
    failed: int = 0
    inherited: int = 0
    skipped: int = 0
    flaky: int = 0
    quarantined: int = 0
    not_run: int = 0
    unchanged: int = 0
    # The names of failed tests. There may be fewer of them than `failed`.
    failures: tuple[Printable, ...] = ()
    inherited_failures: tuple[Printable, ...] = ()
    # The commit on which the failed tests ran again, if they did.
    base: str | None = None
    # The paths in the run's folder of the JUnit reports, and of the file that has a line for each test.
    reports: tuple[Printable, ...] = ()
    results: str | None = None
    # For a shard, what it saw of each suite.
    coverage: dict[str, ShardCoverage] = {}

    @property
    def passed(self) -> int:
        """The number of tests that passed at their first attempt."""
        with_failure = self.failed + self.inherited + self.flaky + self.quarantined
        without_verdict = self.skipped + self.not_run + self.unchanged
        return self.total - with_failure - without_verdict


class CompilerHits(Record):
    """How many of a stage's compilations ccache or sccache saved."""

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
    # The commit that changes are counted from.
    since: str | None = None


class StageResult(Record):
    """How one stage ended, where it ran, and what it left behind."""

    status: Status
    reason: Printable = ""
    skip_cause: SkipCause | None = None
    blame: Blame | None = None
    # If `fail_fast` aborted it, the stage whose failure was the reason.
    stopped_by: str | None = None
    allow_failure: bool = False
    # Whether it is one of the `shards` of a stage. Its id then ends in its number.
    is_shard: bool = False
    node: str | None = None
    started: datetime | None = None
    seconds: float = 0
    # Every stage that this one waited for.
    needs: tuple[str, ...] = ()
    log: str | None = None
    # The last lines of its output, if it did not pass.
    tail: Printable = ""
    image: ImageUsed | None = None
    gpus: tuple[GpuInfo, ...] = ()
    packages: dict[str, tuple[StoredFile, ...]] = {}
    outputs: StoredFile | None = None
    # The commit's version, if the stage packed or read it.
    version: str | None = None
    # If it has neither packages nor outputs, a digest of those that led to it. The keys of later stages cover that.
    upstream: str | None = None
    artifacts: tuple[Printable, ...] = ()
    tests: TestCounts | None = None
    # How much of its tests a change reached, if it has `tests: changed`.
    selection: SelectionSummary | None = None
    # The results of the later jobs that have nothing to run, since the change reaches none of their tests.
    spared: dict[str, "StageResult"] = {}
    compile_times: CompileTimes | None = None
    package_sizes: dict[str, PackageSize] = {}
    faults: tuple[Attempt, ...] = ()
    compiler_cache: CompilerHits | None = None
    # For the content tag of each image that it pushed, the image's reference by digest.
    pushed: dict[str, str] = {}
    published: Publication | None = None
    # The name under which history knows its GPUs.
    gpu_model: Printable = ""
    benchmarks: dict[str, BenchmarkResult] = {}

    _with_skip_cause = model_validator(mode="before")(staticmethod(with_skip_cause))

    @property
    def is_selected(self) -> bool:
        """Whether the stage was part of what the run was asked for."""
        return self.skip_cause is not SkipCause.NOT_SELECTED

    @property
    def files(self) -> list[StoredFile]:
        """The files that the stage hands on to others: its debs, and then the archive of its outputs."""
        stored_files: list[StoredFile] = []
        for debs in self.packages.values():
            stored_files += debs
        if self.outputs is not None:
            stored_files.append(self.outputs)
        return stored_files


def cell_id_of(stage_id: str, stage: StageResult) -> str:
    """Return what the ids of a cell's shards have in common, "test.gfx90a" for "test.gfx90a.2of3", or else the id."""
    # In a run that was saved without `is_shard`, only shards have a coverage.
    has_coverage = stage.tests is not None and bool(stage.tests.coverage)
    if stage.is_shard or has_coverage:
        return stage_id.rpartition(".")[0]
    return stage_id


class SickNode(Record):
    """A node that was blamed for a fault in a stage, or that ran its benchmarks slowly."""

    node: str
    stage: str
    reason: Printable
    # For a slow node, the share of time that it adds.
    slowdown: float | None = None


class RunResult(Record):
    """How a run ended, what it built, and the result of each of its stages."""

    format: int = FORMAT
    status: Status
    reason: Printable = ""
    pipeline: str = ""
    id: str = ""
    url: str | None = None
    # Where the pipeline's trends are published.
    trends_url: str | None = None
    started: datetime | None = None
    seconds: float = 0
    trigger: str = ""
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    fork: bool = False
    # The stages that were asked for. It is empty if all were.
    selected: tuple[str, ...] = ()
    # Whether it was asked to run only some of those stages' tests.
    tests_narrowed: bool = False
    commit: str | None = None
    base: str | None = None
    tree: str | None = None
    edited: bool = False
    since: str | None = None
    # The commit's version, if a stage packed or read it.
    version: str | None = None
    # The earlier run whose packages it took in place of building its own.
    packages_from: Printable | None = None
    # The only folders that its stages got, if the pipeline sets `sparse`.
    sparse: tuple[str, ...] | None = None
    configuration: tuple[Layer, ...] = ()
    # The digest of the configuration.
    digest: str = ""
    parameters: dict[str, bool | str] = {}
    stages: dict[str, StageResult] = {}
    sick_nodes: tuple[SickNode, ...] = ()
    # The values of `perf.split_by`, which choose the partition of the history.
    split: Printable = ""
    store: str | None = None
    # Whether this is a whole run of the main branch, as committed.
    sets_baseline: bool = False
    findings: tuple[Finding, ...] = ()
    # The first of the tests that this run has lost, and the number of them all.
    lost_tests: tuple[LostTest, ...] = ()
    lost_test_count: int = 0
    # What the main branch's history says of the first of the failed tests.
    failure_histories: tuple[FailureHistory, ...] = ()
    # On the main branch, the failed tests that a pull request would have taken for unchanged.
    missed_tests: tuple[MissedTest, ...] = ()
    # These two are not saved: where the run's files are, and the signal that stopped it.
    folder: Path | None = Field(default=None, exclude=True)
    signal: int | None = Field(default=None, exclude=True)

    @property
    def exit_code(self) -> int:
        if self.status is Status.ABORTED:
            return _SIGNAL_EXIT_BASE + (self.signal or SIGINT)
        if self.status is Status.FAILED:
            return StageFailed.exit_code
        if self.status is Status.FAULT:
            return Fault.exit_code
        return 0

    def save(self, folder: Path) -> None:
        files.write_text(folder / "run.json", self.model_dump_json(indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> "RunResult":
        """Read the `run.json` of a run's folder."""
        path = Path(folder, "run.json")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error
        result = cls.parse(content, str(path))
        return result.model_copy(update={"folder": path.parent})

    @classmethod
    def parse(cls, content: bytes, name: str) -> "RunResult":
        """Read the content of a `run.json`. Error messages call the file `name`."""
        try:
            result = cls.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            details = str(error)[:_LONGEST_VALIDATION_MESSAGE]
            raise UsageError(f"{name} is not a run's result: {details}") from error
        if result.format > FORMAT:
            raise UsageError(f"{name} has format {result.format}, which needs a later ci-lib")
        # The content may come from anywhere, so it must not be able to name a folder on this machine.
        return result.model_copy(update={"folder": None})


def overall_status(stages: Mapping[str, StageResult]) -> Status:
    """Return the status of a run with these stages. An abort outranks a failure, and a failure outranks a fault.

    A stage that `fail_fast` stopped does not count as aborted, since the failure is what matters.
    """
    all_statuses = {stage.status for stage in stages.values() if not stage.stopped_by}
    deciding_statuses = {stage.status for stage in stages.values() if not stage.allow_failure}
    if Status.ABORTED in all_statuses:
        return Status.ABORTED
    if Status.FAILED in deciding_statuses:
        return Status.FAILED
    if Status.FAULT in deciding_statuses:
        return Status.FAULT
    if Status.BLOCKED in deciding_statuses:
        # What blocked it is a stage that was allowed to fail, but whose packages or outputs were needed.
        if Status.FAILED in all_statuses:
            return Status.FAILED
        return Status.FAULT
    return Status.PASSED


def now() -> datetime:
    return datetime.now(timezone.utc)
