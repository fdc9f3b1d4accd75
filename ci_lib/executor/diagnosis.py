"""Decides who is to blame when a stage does not pass: the change, which is a failure, or something else, a fault."""

import errno
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ci_lib.errors import (
    Cancelled,
    CiLibError,
    ConfigurationFault,
    GpuLost,
    HistoryUnavailable,
    InternalError,
    Interrupted,
    MissingGpu,
    NodeFault,
    NoTestChosen,
    SetupFault,
    ShellExited,
    StageFailed,
    TimedOut,
    UsageError,
)
from ci_lib.executor.collect import Collector
from ci_lib.executor.context import RunContext, StageRun
from ci_lib.gpu import check
from ci_lib.logs.secrets import Secrets
from ci_lib.results.run import Blame, GpuInfo, StageResult, Status
from ci_lib.runtime.base import PreparedRuntime, Session
from ci_lib.system.sickness import fault_class_for
from ci_lib.workspace import disk

# The first entry that fits decides, so each kind of error stands before the one that it is derived from.
_BLAME_BY_ERROR: tuple[tuple[type[CiLibError], Blame], ...] = (
    (ConfigurationFault, "configuration"),
    (GpuLost, "node-or-change"),
    (SetupFault, "setup"),
    (NodeFault, "node"),
    (HistoryUnavailable, "history"),
    (InternalError, "ci-lib"),
    # While a stage runs, only the machine's own variables can turn out to be wrong.
    (UsageError, "setup"),
)

_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def result_for_error(error: CiLibError, *, skip_missing_gpu: bool = False) -> StageResult:
    """Return the result of a stage that this error ended."""
    reason = str(error)
    if isinstance(error, ShellExited | NoTestChosen):
        return StageResult(status=Status.SKIPPED, reason=reason)
    if isinstance(error, MissingGpu) and skip_missing_gpu:
        return StageResult(status=Status.SKIPPED, reason=reason)
    if isinstance(error, StageFailed):
        return StageResult(status=Status.FAILED, reason=reason)
    if isinstance(error, Cancelled):
        return StageResult(status=Status.ABORTED, reason=reason, stopped_by=error.failed_stage)
    if isinstance(error, Interrupted):
        return StageResult(status=Status.ABORTED, reason=reason)
    return StageResult(status=Status.FAULT, reason=reason, blame=_blame_for(error))


def _blame_for(fault: CiLibError) -> Blame:
    for kind, blame in _BLAME_BY_ERROR:
        if isinstance(fault, kind):
            return blame
    return "service"


def final_result(error: CiLibError, run_context: RunContext, secrets: Secrets) -> StageResult:
    """Return the result of a stage that this error ended, with its secrets masked. A signal outranks the error."""
    try:
        # Jenkins signals the stage's processes too, which looks like a failure.
        run_context.stop.check()
    except Interrupted as interruption:
        error = interruption
    result = result_for_error(error, skip_missing_gpu=run_context.settings.skip_missing_gpu)
    return result.model_copy(update={"reason": secrets.mask(result.reason)})


@contextmanager
def machine_errors() -> Iterator[None]:
    """Turn the operating system's refusals into faults of this machine."""
    try:
        yield
    except OSError as error:
        problem = error.strerror or str(error)[:500]
        if error.errno in _FULL_DISK_ERRORS:
            problem = f"the disk is full: {problem}"
        if error.filename:
            problem += f" ({error.filename})"
        raise fault_class_for(error)(problem) from error


@contextmanager
def own_errors(show: Callable[[str], None]) -> Iterator[None]:
    """Turn an exception that nobody expected into a fault of ci-lib, and pass its traceback to `show`."""
    try:
        yield
    except CiLibError:
        raise
    except Exception as error:
        # The traceback may well be about the place that it would be written to.
        with suppress(Exception):
            show(traceback.format_exc().rstrip())
        raise InternalError(error) from error


class Diagnosis:
    """Examines the machine when a stage fails. The failure is the change's only if the machine is still well."""

    def __init__(self, stage: StageRun, runtime: PreparedRuntime) -> None:
        self._stage = stage
        self._disks = disk.DiskWatch(runtime.disks)
        self._gpu_fault_after_body: NodeFault | None = None

    @contextmanager
    def checking_disk_on_failure(self) -> Iterator[None]:
        """Blame a full disk, which can lose or cut a report or a package although every step passed."""
        with self._disks.watching():
            try:
                yield
            except StageFailed:
                self._blame_full_disk()
                raise

    @contextmanager
    def checking_machine_on_failure(self, session: Session, gpus: Sequence[GpuInfo]) -> Iterator[None]:
        """Check the disk and the GPUs while the session is still open, since closing it frees its files."""
        try:
            yield
        except StageFailed as failure:
            stop = self._stage.run_context.stop
            stop.wait(self._stage.settings.signal_lag)
            stop.check()
            self._blame_full_disk()
            if gpus and isinstance(failure, TimedOut):
                # The command that timed out still runs, and may keep the card too busy to answer.
                session.halt()
            gpu_fault = self._find_gpu_fault(session, gpus)
            if gpu_fault:
                raise _gpu_lost(str(failure), gpu_fault) from gpu_fault
            raise
        if self._stage.job.stage.junit:
            # The reports may yet show a failure, but they are read only once the session is closed.
            self._gpu_fault_after_body = self._find_gpu_fault(session, gpus)

    def name_failed_tests(self, error: Exception, collector: Collector) -> None:
        """Raise a failure that names the failed tests too, if a script failed and its reports show some."""
        if isinstance(error, StageFailed) and collector.has_failed_junit_case:
            raise StageFailed(f"{error}; {collector.test_failure}") from error

    def require_passing_tests(self, collector: Collector) -> None:
        if not collector.test_failure:
            return
        if self._gpu_fault_after_body:
            raise _gpu_lost(collector.test_failure, self._gpu_fault_after_body)
        raise StageFailed(collector.test_failure)

    def _blame_full_disk(self) -> None:
        self._disks.blame_if_full(self._stage.log.tail)

    def _find_gpu_fault(self, session: Session, gpus: Sequence[GpuInfo]) -> NodeFault | None:
        request = self._stage.job.stage.gpu
        if request is None:
            return None
        try:
            check.require_healthy(request, gpus, session, self._stage.deadline)
        except NodeFault as fault:
            return fault
        return None


def _gpu_lost(failure: str, gpu_fault: NodeFault) -> GpuLost:
    return GpuLost(f"{failure}, and then the GPU check failed: {gpu_fault}")
