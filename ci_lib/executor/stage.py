"""The life of one stage."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from ci_lib import errors
from ci_lib.cache.compiler import remote_passwords
from ci_lib.cache.stage import StageCache
from ci_lib.config.fields import seconds_in
from ci_lib.errors import CiLibError, Interrupted, MissingGpu, NodeFault, StageFailed, TimedOut
from ci_lib.executor.body import StageBody, StageContext, run_scripts_and_benchmarks
from ci_lib.executor.collect import Collector
from ci_lib.executor.scratch import RunContext, machine_errors, reclaim
from ci_lib.gpu import check
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.secrets import Secrets, read_secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.packages import transfer
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import Blame, GpuInfo, StageResult, Status, now
from ci_lib.runtime.base import Session, StageFolder
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.table import Runtime, open_runtime
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace import disk
from ci_lib.workspace.snapshot import copy_snapshot

_GATHERING_GRACE = 2  # of the five seconds in which a run stops
_BLAME: dict[type[CiLibError], Blame] = {
    errors.GpuLost: "node-or-change",
    NodeFault: "node",
    errors.HistoryUnavailable: "history",
}


def run_stage(
    job: Job,
    plan: Plan,
    run_context: RunContext,
    finished_stages: Mapping[str, StageResult],
    work: StageBody = run_scripts_and_benchmarks,
    lent_gpus: Sequence[GpuInfo] = (),
) -> StageResult:
    """Run a job whose needs have ended. Whatever happens to it comes back as its result.

    With `lent_gpus` it takes no lease, but shares the one that the caller holds.
    """
    return _StageRun(job, plan, run_context, finished_stages, work, lent_gpus).run()


def result_of(error: CiLibError, *, skip_missing_gpu: bool = False) -> StageResult:
    if isinstance(error, errors.ShellExited) or (isinstance(error, MissingGpu) and skip_missing_gpu):
        return StageResult(status=Status.SKIPPED, reason=str(error))
    if isinstance(error, StageFailed | Interrupted):
        return StageResult(
            status=Status.FAILED if isinstance(error, StageFailed) else Status.ABORTED, reason=str(error)
        )
    blame = next((blame for kind, blame in _BLAME.items() if isinstance(error, kind)), None)
    return StageResult(status=Status.FAULT, reason=str(error), blame=blame or "service")


def _gpu_lost(failure: str, fault: NodeFault) -> errors.GpuLost:
    return errors.GpuLost(f"{failure}, and then the GPU check failed: {fault}")


class _StageRun:
    def __init__(
        self,
        job: Job,
        plan: Plan,
        run_context: RunContext,
        finished_stages: Mapping[str, StageResult],
        work: StageBody,
        lent_gpus: Sequence[GpuInfo],
    ) -> None:
        self.job, self.plan, self.run_context, self.finished_stages = job, plan, run_context, finished_stages
        self._work, self._lent_gpus = work, list(lent_gpus)
        self.folder = run_context.options.folder
        self.deadline = Deadline(run_context.stop, seconds_in(job.stage.timeout) if job.stage.timeout else None)
        self.secrets = Secrets()
        self._gpu_fault: NodeFault | None = None
        self._user = job.stage.container.user if job.stage.container else None
        self.found: dict[str, object] = {"node": run_context.options.node, "allow_failure": job.stage.allow_failure}

    def run(self) -> StageResult:
        start = time.monotonic()
        self.found["started"] = now()
        try:
            with machine_errors(), self._log() as log:
                result = self._reuse_or_live(log)
                log.note(f"{result.status}{result.reason and ': '}{result.reason}")
        except CiLibError as error:
            result = self._described(self._result_of(error))
        return result.model_copy(update={"seconds": round(time.monotonic() - start, 3)})

    def _described(self, result: StageResult) -> StageResult:
        return StageResult.model_validate(dict(result) | self.found)

    def _reuse_or_live(self, log: StageLog) -> StageResult:
        if self.job.images_to_push:
            self.found["pushed"] = job_images.push_images(self.job, self.plan, self.run_context, log, self.deadline)
            return self._described(StageResult(status=Status.PASSED))
        cache = StageCache(self.job, self.plan, self.run_context, self.finished_stages, log)
        if earlier := cache.reuse():
            return self._described(earlier)
        with self.deadline.paused():
            cache.fetch_inputs()
        with self.run_context.stage_folder(self.job.id) as stage_folder:
            self._live(stage_folder, log)
        return cache.keep(self._described(StageResult(status=Status.PASSED)))

    def _live(self, stage_folder: StageFolder, log: StageLog) -> None:
        pushed = dict(
            item
            for need in self.job.waits_for
            if need in self.finished_stages
            for item in self.finished_stages[need].pushed.items()
        )
        with (
            open_runtime(self.job, self.plan, self.run_context, stage_folder, log, self.deadline, pushed) as runtime,
            self._blaming_full_disk(runtime, log),
        ):
            copy_snapshot(
                self.run_context.snapshot, stage_folder.workspace, self.deadline, share_objects=not self._user
            )
            collector = Collector(self.job, stage_folder, self.folder, self.secrets, log)
            # The lease is entered into `held` so that it outlasts every process that could use the card.
            with self._collecting(collector, stage_folder, log), ExitStack() as held, runtime.session() as session:
                self._equip(session)
                gpus = self._lease_gpus(runtime, session, held, log)
                with self._diagnosing(runtime, session, gpus, log):
                    self._receive(session, log)
                    self._work(
                        StageContext(
                            self.job, self.plan, session, gpus, collector, self.secrets, log, self.deadline, self.found
                        )
                    )
                if self.job.stage.junit:  # the reports, which are read once the session is over, may show a failure
                    self._gpu_fault = self._check_gpus_again(session, gpus)
            self.found["packages"], self.found["outputs"] = collector.save_packages_and_outputs(self.deadline)

    @contextmanager
    def _log(self) -> Iterator[StageLog]:
        secrets = read_secrets(self.job.id, self.job.stage.secrets)
        self.secrets = replace(secrets, hidden=(*secrets.hidden, *map(os.fsencode, remote_passwords(self.job))))
        name = f"logs/{self.job.id}.log"
        with closing(
            StageLog(self.job.id, self.folder / name, self.secrets.masker(), self.run_context.listener)
        ) as log:
            self.found["log"] = name
            log.begin(f"starting on {self.run_context.options.node}")
            try:
                with machine_errors():
                    yield log
            except CiLibError as error:
                result = self._result_of(error)
                with suppress(OSError):
                    log.flush()
                    self.found["tail"] = log.last_lines()
                    log.note(f"{result.status}: {result.reason}")
                raise

    def _result_of(self, error: CiLibError) -> StageResult:
        try:
            self.run_context.stop.check()  # Jenkins signals the stage's processes too, which looks like a failure
        except Interrupted as interruption:
            error = interruption
        result = result_of(error, skip_missing_gpu=self.run_context.options.skip_missing_gpu)
        return result.model_copy(update={"reason": self.secrets.mask(result.reason)})

    def _equip(self, session: Session) -> None:
        self.found["image"] = session.image
        # A container's other user must be able to read them; on the host the area itself is private.
        mode = 0o644 if session.image and self._user not in (None, "root", "0", "0:0") else 0o600
        files = {
            name: session.stage_folder.write_input(f"secret-{name}", text, mode)
            for name, text in self.secrets.files.items()
        }
        session.variables |= {
            **dict.fromkeys(self.job.uncached_parameters),
            **self.job.variables,
            **self.secrets.values,
        }
        session.variables |= {name: session.path(path) for name, path in files.items()}
        session.variables |= {
            "CI_STAGE": self.job.id,
            "CI_BRANCH": self.plan.facts.branch,
            "CI_COMMIT": self.plan.facts.revision.commit or "",
            "CI_BASE": self.plan.facts.revision.since or "",
            "CI_NODE": self.run_context.options.node,
            "CI_PACKAGES": session.path(session.stage_folder.packages),
        }

    def _lease_gpus(self, runtime: Runtime, session: Session, held: ExitStack, log: StageLog) -> list[GpuInfo]:
        if not (wanted := self.job.stage.gpu):
            return []
        if gpus := self._lent_gpus:
            session.variables |= VENDORS[wanted.vendor].visibility_variables(gpus) if wanted.vendor in VENDORS else {}
        else:
            gpus = held.enter_context(check.leased_gpus(wanted, session, self.job.variables, log, self.deadline))
        runtime.clear_orphans()  # a killed holder's lease is free at once, but its work may live on
        check.smoke_test(wanted, session, self.deadline)
        self.found["gpus"] = gpus
        log.note(f"using GPU {', '.join(str(gpu.index) for gpu in gpus)}: {check.describe(gpus)}")
        return gpus

    def _receive(self, session: Session, log: StageLog) -> None:
        sources = [self.finished_stages[need] for need in self.job.outputs_from if need in self.finished_stages]
        transfer.restore_outputs(sources, session.stage_folder.workspace, self.folder, self.deadline)
        if debs := transfer.receive_packages(
            self.job, self.finished_stages, session.stage_folder, self.folder, self.deadline
        ):
            log.begin(f"installing {', '.join(deb.name for deb in debs)}")
            session.install(debs, log, self.deadline)

    @contextmanager
    def _diagnosing(self, runtime: Runtime, session: Session, gpus: list[GpuInfo], log: StageLog) -> Iterator[None]:
        """A failure is the change's only if the machine is still well."""
        try:
            yield
        except StageFailed as failure:
            self.run_context.stop.wait(self.run_context.options.signal_lag)
            self.run_context.stop.check()
            disk.blame_full_disk(runtime.disks, log.tail)  # now, as removing the container frees its files
            if gpus and isinstance(failure, TimedOut):
                session.halt()
            if fault := self._check_gpus_again(session, gpus):
                raise _gpu_lost(str(failure), fault) from fault
            raise

    def _check_gpus_again(self, session: Session, gpus: list[GpuInfo]) -> NodeFault | None:
        try:
            if self.job.stage.gpu:
                check.require_healthy(self.job.stage.gpu, gpus, session, self.deadline)
        except NodeFault as fault:
            return fault
        return None

    @contextmanager
    def _blaming_full_disk(self, runtime: Runtime, log: StageLog) -> Iterator[None]:
        """A report or a package may be missing or cut short although every step passed."""
        try:
            yield
        except StageFailed:
            disk.blame_full_disk(runtime.disks, log.tail)
            raise

    @contextmanager
    def _collecting(self, collector: Collector, stage_folder: StageFolder, log: StageLog) -> Iterator[None]:
        """Gathers artifacts once nothing runs any more, however the stage ended."""
        try:
            yield
        except (CiLibError, OSError) as error:
            with suppress(CiLibError, OSError):
                self._gather(collector, stage_folder)
            if isinstance(error, StageFailed) and collector.tests and collector.tests.failed:
                raise StageFailed(f"{error}; {collector.test_failure}") from error
            raise
        self._gather(collector, stage_folder)
        if collector.test_failure:
            raise (
                _gpu_lost(collector.test_failure, self._gpu_fault)
                if self._gpu_fault
                else StageFailed(collector.test_failure)
            )

    def _gather(self, collector: Collector, stage_folder: StageFolder) -> None:
        try:
            reclaim(stage_folder, self.run_context.owner, self.run_context.stop)
            collector.gather(Deadline(self.run_context.stop, grace=self.run_context.stop.age + _GATHERING_GRACE))
        finally:
            self.found["artifacts"], self.found["tests"] = collector.artifacts, collector.tests
