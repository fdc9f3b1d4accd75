"""Gets a commit ready to run: plans it, and fetches or builds its packages, each only once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ci_lib.bisection.model import Untestable
from ci_lib.errors import Fault, UsageError
from ci_lib.executor.base import with_own_mounts
from ci_lib.executor.context import RunContext, RunSettings
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.lifecycle.cache import local_store_access, release
from ci_lib.local.bisect.folder import BisectFolder
from ci_lib.local.bisect.journal import Journal
from ci_lib.local.bisect.model import BisectListener, ChosenTest, Question
from ci_lib.local.bisect.planning import CommitPlan, for_building, plan_commit
from ci_lib.local.bisect.sources import Sources
from ci_lib.local.bisect.stored import StoredBuilds
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.run import Revision, StageResult, Status
from ci_lib.runtime.base import Runtime
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.system.machine import node_name
from ci_lib.system.wording import short_commit


class CommitFault(Fault):
    """Something other than the commit broke while it was built or run. That is no evidence."""

    def __init__(self, commit: str, problem: str) -> None:
        super().__init__(problem)
        self.commit = commit


@dataclass(frozen=True)
class Workplace:
    """Where on this machine a bisect works."""

    sources: Sources
    # The folder whose `.ci-lib` has the runs and the scratch folders.
    home: Path
    folder: BisectFolder
    runtime: Runtime
    stop: StopSignal
    listener: BisectListener


class Commits:
    """The commits of one question. Each method raises Untestable for one that cannot be planned or built."""

    def __init__(self, question: Question, workplace: Workplace, journal: Journal) -> None:
        self._question = question
        self._workplace = workplace
        self._journal = journal
        self._plans: dict[str, CommitPlan] = {}
        self._stored = StoredBuilds(
            self.plan_of(question.bad), workplace.runtime, Deadline(workplace.stop), workplace.listener.warning
        )

    def plan_of(self, commit: str) -> CommitPlan:
        if commit not in self._plans:
            sources = self._workplace.sources
            # A resumed bisect has the same ids, and so releases what a killed one had pinned in the store.
            run_id = f"{self._workplace.folder.path.name}-{short_commit(commit)}"
            try:
                pipeline = sources.pipeline_at(commit, self._question.layers)
                revision = Revision(commit=commit, tree=sources.clone.tree())
                self._plans[commit] = plan_commit(pipeline, self._question, revision, run_id)
            except UsageError as error:
                raise Untestable(commit, f"its configuration cannot be used: {error.problem}") from error
        return self._plans[commit]

    def is_stored(self, commit: str) -> bool:
        if not self._stored.may_have(commit):
            return False
        planned = self.plan_of(commit)
        self._workplace.sources.check_out(commit)
        stored = self._stored.find(planned, self._workplace.sources.clone.root)
        return stored is not None and all(producer in stored.results for producer in planned.job.producers)

    def inputs_of(self, commit: str) -> Mapping[str, StageResult]:
        """Return the results of the commit's producers. The files that its job takes are then in its folder."""
        planned = self.plan_of(commit)
        if self._jobs_left(planned):
            self._fetch(planned)
        while jobs := self._jobs_left(planned):
            self._build(planned, jobs[0])
        return self._journal.stages[commit]

    @contextmanager
    def open_run(self, planned: CommitPlan, job: Job, listener: Listener) -> Iterator[tuple[Job, RunContext]]:
        """Copy the commit's sources for one of its jobs. Yield the job as it is to run on them, and its context."""
        workplace = self._workplace
        workplace.sources.check_out(planned.commit)
        settings = RunSettings(
            checkout=workplace.sources.checkout.root,
            folder=workplace.folder.of_commit(planned.commit),
            node=node_name(),
            runtime=workplace.runtime,
            source=workplace.sources.clone.root,
        )
        with open_run_context(settings, planned.plan, [job], workplace.home, workplace.stop, listener) as run_context:
            mounting_job = with_own_mounts(job, run_context.snapshot, workplace.sources.checkout)
            if mounting_job != job:
                # Its key would name the scratch folder, so no other run could find the entry.
                mounting_job = with_stage(mounting_job, cache=None)
            yield mounting_job, run_context

    def require_pass(self, commit: str, job: Job, result: StageResult, problem: str) -> None:
        """Raise the error that a stage's result stands for, unless it is a pass."""
        self._workplace.stop.check()
        if result.status.succeeded:
            return
        if result.status is Status.FAILED:
            raise Untestable(commit, f"{problem}: {result.reason}")
        message = f"{job.id} of {short_commit(commit)}: {result.reason}"
        if result.log:
            message += f" (see {self._workplace.folder.of_commit(commit) / result.log})"
        raise CommitFault(commit, message)

    def _jobs_left(self, planned: CommitPlan) -> list[Job]:
        """Return the producers that must still run, in their order."""
        finished = self._journal.stages[planned.commit]
        folder = self._workplace.folder.of_commit(planned.commit)
        while True:
            jobs = subset(planned.plan, [planned.job.id], finished, inputs_only=True).jobs.values()
            running_jobs = [job for job in jobs if job.action == "run"]
            absent_files = [
                file for job in running_jobs for file in job.inputs(finished) if not (folder / file.path).exists()
            ]
            if not absent_files:
                return [planned.plan.jobs[job.id] for job in running_jobs if job.id != planned.job.id]
            # Someone has cleared up since the files were made.
            finished = {name: result for name, result in finished.items() if absent_files[0] not in result.files}

    def _fetch(self, planned: CommitPlan) -> None:
        self._workplace.sources.check_out(planned.commit)
        stored = self._stored.find(planned, self._workplace.sources.clone.root)
        if stored is None:
            return
        folder = self._workplace.folder.of_commit(planned.commit)
        try:
            for job in subset(planned.plan, [planned.job.id], stored.results, inputs_only=True).jobs.values():
                for file in job.inputs(stored.results):
                    stored.store.fetch(file, folder / file.path, Deadline(self._workplace.stop))
        except Fault as fault:
            self._workplace.listener.warning(f"{short_commit(planned.commit)} has to be built again: {fault.problem}")
            return
        self._journal.add_stages(planned.commit, dict(stored.results), stored.origin)

    def _build(self, planned: CommitPlan, producer: Job) -> None:
        workplace = self._workplace
        subject = self._question.subject
        test_names = [subject.id, *sorted(self._journal.programs)] if isinstance(subject, ChosenTest) else []
        folder = workplace.folder.of_commit(planned.commit)
        for package_id in planned.packages_taken_from(producer):
            # A build that was killed may have left debs.
            files.remove_tree(folder / "packages" / package_id)

        workplace.listener.building(planned.commit, folder / "logs" / f"{producer.id}.log")
        with self.open_run(planned, for_building(planned, producer, test_names), workplace.listener) as (
            job,
            run_context,
        ):
            plan = with_job(planned.plan, job)
            # A whole build goes into the cache. Its files stay here too, however the store is pruned meanwhile.
            store_access = local_store_access(plan, workplace.listener.warning) if job.stage.cache else None
            run_context = replace(run_context, settings=replace(run_context.settings, store_access=store_access))
            try:
                result = run_stage(job, plan, run_context, self._journal.stages[planned.commit])
                if result.status.succeeded:
                    origin = "cached" if result.status is Status.CACHED else "built"
                    self._journal.add_stages(planned.commit, {job.id: result}, origin)
            finally:
                release(store_access, plan, workplace.stop)
        self.require_pass(planned.commit, job, result, f"it does not build: {job.id}")
        if producer.id in (job.id for job in self._jobs_left(planned)):
            raise CommitFault(planned.commit, f"the files that {job.id} has just made are gone from {folder}")
