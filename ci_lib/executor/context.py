"""What the parts of the executor pass to each other: a run, a stage that is under way, and one that is set up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.cache.access import StoreAccess
from ci_lib.executor.collect import Collector
from ci_lib.impact.access import RecordAccess
from ci_lib.logs.listener import Listener
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.benchmarks import BenchmarkResult
from ci_lib.results.costs import CompileTimes, PackageSize
from ci_lib.results.impact import SelectionSummary
from ci_lib.results.run import CompilerHits, GpuInfo, ImageUsed, StageResult, StoredFile, TestCounts
from ci_lib.runtime.base import Runtime, Session
from ci_lib.system.cancellation import Deadline, StopSignal

if TYPE_CHECKING:
    from ci_lib.testing.ctest_listing import Manifest


@dataclass(frozen=True)
class RunSettings:
    """Where and how the stages of a run execute on this machine."""

    checkout: Path
    # The run's folder, which gets the logs, artifacts and packages.
    folder: Path
    node: str
    runtime: Runtime
    skip_missing_gpu: bool = False
    store_access: StoreAccess | None = None
    records: RecordAccess | None = None
    # What the workspaces are copied from, if that is not the checkout.
    source: Path | None = None
    # The seconds by which a stop signal may reach the stage's processes before it reaches this one.
    signal_lag: float = 0
    # A replay, a bisect or a comparison runs stages too, but must never publish.
    may_publish: bool = False


@dataclass(frozen=True)
class RunContext:
    """A run that is under way on this machine. `scratch.open_run_context` makes it."""

    settings: RunSettings
    # The name of this process. See `runtime.ownership`.
    owner: str
    # The folder whose `.ci-lib` holds `scratch`.
    home: Path
    scratch: Path
    stop: StopSignal
    listener: Listener

    @property
    def snapshot(self) -> Path:
        """The copy of the checkout from which every stage's workspace is made."""
        return self.scratch / "snapshot"


@dataclass
class StageRecord:
    """What is known of a stage so far. It becomes part of the stage's result, however the stage ends.

    Each field means what the field of the same name in `StageResult` does, and is None until it is known.
    """

    node: str
    allow_failure: bool
    started: datetime
    version: str | None = None
    log: str | None = None
    tail: str | None = None
    image: ImageUsed | None = None
    gpus: list[GpuInfo] | None = None
    pushed: dict[str, str] | None = None
    compiler_cache: CompilerHits | None = None
    gpu_model: str | None = None
    benchmarks: dict[str, BenchmarkResult] | None = None
    artifacts: list[str] | None = None
    tests: TestCounts | None = None
    selection: SelectionSummary | None = None
    spared: dict[str, StageResult] | None = None
    compile_times: CompileTimes | None = None
    package_sizes: dict[str, PackageSize] | None = None
    packages: dict[str, tuple[StoredFile, ...]] | None = None
    outputs: StoredFile | None = None

    def complete(self, result: StageResult) -> StageResult:
        """Return `result` with all that is known here."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return StageResult.model_validate(dict(result) | known)


@dataclass(frozen=True)
class StageRun:
    """A stage that has started: it has a log and a time limit, but no session yet."""

    job: Job
    plan: Plan
    run_context: RunContext
    finished_stages: Mapping[str, StageResult]
    secrets: Secrets
    log: StageLog
    deadline: Deadline
    record: StageRecord

    @property
    def settings(self) -> RunSettings:
        return self.run_context.settings


@dataclass(frozen=True)
class StageContext(StageRun):
    """A stage that is set up: its session is open, its GPUs are leased and checked, and its packages are installed."""

    session: Session
    gpus: list[GpuInfo]
    collector: Collector
    # The tests of each `ctest` package that the stage installs.
    received_tests: Mapping[str, "Manifest"]


# What runs in a stage that is set up. It raises StageFailed if the stage fails.
StageBody = Callable[[StageContext], None]
