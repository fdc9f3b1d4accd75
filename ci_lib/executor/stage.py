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
from ci_lib.executor.body import Scene, Work, ordinary_work
from ci_lib.executor.collect import Collector
from ci_lib.executor.scratch import Site, machine_errors, reclaim
from ci_lib.gpu import check
from ci_lib.gpu.vendors import VENDORS
from ci_lib.logs.secrets import Secrets, read_secrets
from ci_lib.logs.stage_log import Log
from ci_lib.packages import transfer
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import Blame, Gpu, StageResult, Status, now
from ci_lib.runtime.base import Area, Session
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.table import Runtime, open_runtime
from ci_lib.system.cancellation import Watch
from ci_lib.workspace import disk
from ci_lib.workspace.snapshot import copy_snapshot

_GATHERING_GRACE = 2  # of the five seconds in which a run stops
_BLAME: dict[type[CiLibError], Blame] = {
    errors.GpuLost: "node-or-change",
    NodeFault: "node",
    errors.Unjudged: "history",
}


def run_stage(
    job: Job,
    plan: Plan,
    site: Site,
    ended: Mapping[str, StageResult],
    work: Work = ordinary_work,
    lent_gpus: Sequence[Gpu] = (),
) -> StageResult:
    """Run a job whose needs have ended. Whatever happens to it comes back as its result.

    With `lent_gpus` it takes no lease, but shares the one that the caller holds.
    """
    return _StageRun(job, plan, site, ended, work, lent_gpus).run()


def result_of(error: CiLibError, *, skip_missing_gpu: bool = False) -> StageResult:
    if isinstance(error, errors.ShellLeft) or (isinstance(error, MissingGpu) and skip_missing_gpu):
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
        self, job: Job, plan: Plan, site: Site, ended: Mapping[str, StageResult], work: Work, lent_gpus: Sequence[Gpu]
    ) -> None:
        self.job, self.plan, self.site, self.ended = job, plan, site, ended
        self._work, self._lent_gpus = work, list(lent_gpus)
        self.folder = site.options.folder
        self.watch = Watch(site.stop, seconds_in(job.stage.timeout) if job.stage.timeout else None)
        self.secrets = Secrets()
        self._gpu_fault: NodeFault | None = None
        self._user = job.stage.container.user if job.stage.container else None
        self.found: dict[str, object] = {"node": site.options.node, "allow_failure": job.stage.allow_failure}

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

    def _reuse_or_live(self, log: Log) -> StageResult:
        if self.job.pushes:
            self.found["pushed"] = job_images.push_images(self.job, self.plan, self.site, log, self.watch)
            return self._described(StageResult(status=Status.PASSED))
        cache = StageCache(self.job, self.plan, self.site, self.ended, log)
        if earlier := cache.reuse():
            return self._described(earlier)
        with self.watch.aside():
            cache.fetch_inputs()
        with self.site.area(self.job.id) as area:
            self._live(area, log)
        return cache.keep(self._described(StageResult(status=Status.PASSED)))

    def _live(self, area: Area, log: Log) -> None:
        pushed = dict(
            item for need in self.job.waits_for if need in self.ended for item in self.ended[need].pushed.items()
        )
        with (
            open_runtime(self.job, self.plan, self.site, area, log, self.watch, pushed) as runtime,
            self._blaming_full_disk(runtime, log),
        ):
            copy_snapshot(self.site.snapshot, area.workspace, self.watch, share_objects=not self._user)
            collector = Collector(self.job, area, self.folder, self.secrets, log)
            # The lease is entered into `held` so that it outlasts every process that could use the card.
            with self._collecting(collector, area, log), ExitStack() as held, runtime.session() as session:
                self._equip(session)
                gpus = self._lease_gpus(runtime, session, held, log)
                with self._diagnosing(runtime, session, gpus, log):
                    self._receive(session, log)
                    self._work(
                        Scene(self.job, self.plan, session, gpus, collector, self.secrets, log, self.watch, self.found)
                    )
                if self.job.stage.junit:  # the reports, which are read once the session is over, may show a failure
                    self._gpu_fault = self._check_gpus_again(session, gpus)
            self.found["packages"], self.found["outputs"] = collector.deliver(self.watch)

    @contextmanager
    def _log(self) -> Iterator[Log]:
        secrets = read_secrets(self.job.id, self.job.stage.secrets)
        self.secrets = replace(secrets, hidden=(*secrets.hidden, *map(os.fsencode, remote_passwords(self.job))))
        name = f"logs/{self.job.id}.log"
        with closing(Log(self.job.id, self.folder / name, self.secrets.masker(), self.site.listener)) as log:
            self.found["log"] = name
            log.begin(f"starting on {self.site.options.node}")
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
            self.site.stop.check()  # Jenkins signals the stage's processes too, which looks like a failure
        except Interrupted as interruption:
            error = interruption
        result = result_of(error, skip_missing_gpu=self.site.options.skip_missing_gpu)
        return result.model_copy(update={"reason": self.secrets.mask(result.reason)})

    def _equip(self, session: Session) -> None:
        self.found["image"] = session.image
        # A container's other user must be able to read them; on the host the area itself is private.
        mode = 0o644 if session.image and self._user not in (None, "root", "0", "0:0") else 0o600
        files = {name: session.area.give(f"secret-{name}", text, mode) for name, text in self.secrets.files.items()}
        session.variables |= {**dict.fromkeys(self.job.hidden), **self.job.variables, **self.secrets.values}
        session.variables |= {name: session.path(path) for name, path in files.items()}
        session.variables |= {
            "CI_STAGE": self.job.id,
            "CI_BRANCH": self.plan.facts.branch,
            "CI_COMMIT": self.plan.facts.revision.commit or "",
            "CI_BASE": self.plan.facts.revision.since or "",
            "CI_NODE": self.site.options.node,
            "CI_PACKAGES": session.path(session.area.packages),
        }

    def _lease_gpus(self, runtime: Runtime, session: Session, held: ExitStack, log: Log) -> list[Gpu]:
        if not (wanted := self.job.stage.gpu):
            return []
        if gpus := self._lent_gpus:
            session.variables |= VENDORS[wanted.vendor].showing(gpus) if wanted.vendor in VENDORS else {}
        else:
            gpus = held.enter_context(check.leased_gpus(wanted, session, self.job.variables, log, self.watch))
        runtime.clear_orphans()  # a killed holder's lease is free at once, but its work may live on
        check.smoke_test(wanted, session, self.watch)
        self.found["gpus"] = gpus
        log.note(f"using GPU {', '.join(str(gpu.index) for gpu in gpus)}: {check.describe(gpus)}")
        return gpus

    def _receive(self, session: Session, log: Log) -> None:
        sources = [self.ended[need] for need in self.job.outputs_from if need in self.ended]
        transfer.restore_outputs(sources, session.area.workspace, self.folder, self.watch)
        if debs := transfer.receive_packages(self.job, self.ended, session.area, self.folder, self.watch):
            log.begin(f"installing {', '.join(deb.name for deb in debs)}")
            session.install(debs, log, self.watch)

    @contextmanager
    def _diagnosing(self, runtime: Runtime, session: Session, gpus: list[Gpu], log: Log) -> Iterator[None]:
        """A failure is the change's only if the machine is still well."""
        try:
            yield
        except StageFailed as failure:
            self.site.stop.wait(self.site.options.signal_lag)
            self.site.stop.check()
            disk.blame_full_disk(runtime.disks, log.tail)  # now, as removing the container frees its files
            if gpus and isinstance(failure, TimedOut):
                session.halt()
            if fault := self._check_gpus_again(session, gpus):
                raise _gpu_lost(str(failure), fault) from fault
            raise

    def _check_gpus_again(self, session: Session, gpus: list[Gpu]) -> NodeFault | None:
        try:
            if self.job.stage.gpu:
                check.require_healthy(self.job.stage.gpu, gpus, session, self.watch)
        except NodeFault as fault:
            return fault
        return None

    @contextmanager
    def _blaming_full_disk(self, runtime: Runtime, log: Log) -> Iterator[None]:
        """A report or a package may be missing or cut short although every step passed."""
        try:
            yield
        except StageFailed:
            disk.blame_full_disk(runtime.disks, log.tail)
            raise

    @contextmanager
    def _collecting(self, collector: Collector, area: Area, log: Log) -> Iterator[None]:
        """Gathers artifacts once nothing runs any more, however the stage ended."""
        try:
            yield
        except (CiLibError, OSError) as error:
            with suppress(CiLibError, OSError):
                self._gather(collector, area)
            if isinstance(error, StageFailed) and collector.tests and collector.tests.failed:
                raise StageFailed(f"{error}; {collector.complaint}") from error
            raise
        self._gather(collector, area)
        if collector.complaint:
            raise (
                _gpu_lost(collector.complaint, self._gpu_fault) if self._gpu_fault else StageFailed(collector.complaint)
            )

    def _gather(self, collector: Collector, area: Area) -> None:
        try:
            reclaim(area, self.site.owner, self.site.stop)
            collector.gather(Watch(self.site.stop, grace=self.site.stop.age + _GATHERING_GRACE))
        finally:
            self.found["artifacts"], self.found["tests"] = collector.artifacts, collector.tests
