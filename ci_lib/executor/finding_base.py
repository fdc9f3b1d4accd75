"""Chooses the recorded build of the main branch that a stage is compared with."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ci_lib.errors import CiLibError, Fault, UsageError
from ci_lib.executor.context import StageRun
from ci_lib.impact.access import RecordAccess
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import with_job, with_stage
from ci_lib.results.run import StageResult, Status
from ci_lib.store import Store
from ci_lib.store.builds import RecordedBuild
from ci_lib.system.cancellation import Deadline
from ci_lib.system.wording import short_commit


class BaseUnavailable(CiLibError):
    """The stage cannot be compared with a base. That neither fails it nor excuses anything."""


@dataclass(frozen=True)
class Base:
    """A stage of a recorded build, ready to be set up."""

    commit: str
    job: Job
    plan: Plan
    # The results of the stages whose files the job takes, and the store that has those files.
    stages: Mapping[str, StageResult]
    store: Store

    @property
    def name(self) -> str:
        return short_commit(self.commit)


def find_base(stage: StageRun, parameters: Collection[str] | None = None) -> Base:
    """Return the stage's base, or raise BaseUnavailable with the reason why it has none.

    The base was built with the same values of these `parameters`. Default: of all.
    """
    if not _installs_packages(stage.job):
        raise BaseUnavailable("the stage installs no package, so there are no debs of a base to run")
    access = stage.settings.records
    if access is None:
        raise BaseUnavailable("this build can reach no shared store, which the records of the main branch need")
    if not stage.plan.base_candidates:
        raise BaseUnavailable("the checkout has no earlier commit of the main branch, as may happen in a shallow clone")
    wanted_values = stage.plan.parameters
    if parameters is not None:
        wanted_values = {name: value for name, value in wanted_values.items() if name in parameters}
    try:
        for store, build in _builds_nearest_first(access, stage.plan, Deadline(stage.run_context.stop)):
            job = build.job_of_cell(stage.job.cell_id)
            if job and _was_built_with(wanted_values, build) and _reached_verdict_on_inputs(build, job):
                return _base_of(stage, build, job, store)
    except (Fault, UsageError, OSError) as error:
        raise BaseUnavailable(f"the records of the main branch cannot be read: {error}") from error
    raise BaseUnavailable("no build of the main branch before this change has recorded the stage with these parameters")


def _installs_packages(job: Job) -> bool:
    return any(package_input.install for package_input in job.package_inputs)


def _builds_nearest_first(
    access: RecordAccess, plan: Plan, deadline: Deadline
) -> Iterator[tuple[Store, RecordedBuild]]:
    sources = [(store, store.builds(plan.pipeline)) for store in access.stores]
    for commit in plan.base_candidates:
        # This machine's own store comes last among the sources, but its debs were made for this machine.
        for store, builds in reversed(sources):
            for build in builds.of_commit(commit, deadline):
                yield store, build


def _was_built_with(parameters: Mapping[str, str | bool], build: RecordedBuild) -> bool:
    """A failure with a nightly build's parameters says nothing about the usual ones."""
    return all(build.plan.parameters.get(name, value) == value for name, value in parameters.items())


def _reached_verdict_on_inputs(build: RecordedBuild, job: Job) -> bool:
    """Return whether the build made the job's inputs or failed to, and was not cut short before that."""
    statuses = {build.stages[producer].status for producer in job.producers}
    if statuses & {Status.ABORTED, Status.FAULT, Status.SKIPPED}:
        return False
    return Status.BLOCKED not in statuses or any(result.status is Status.FAILED for result in build.stages.values())


def _base_of(stage: StageRun, build: RecordedBuild, job: Job, store: Store) -> Base:
    name = short_commit(build.commit)
    if not _installs_packages(job):
        raise BaseUnavailable(f"on the base, {name}, the stage installs no package")
    for producer in job.producers:
        if not build.stages[producer].status.succeeded:
            raise BaseUnavailable(f"the base, {name}, has no debs, since {producer} did not pass there")
    # The base would get the machine and the cards that the change has chosen, and might fail for that alone.
    if (job.stage.agent, job.stage.gpu) != (stage.job.stage.agent, stage.job.stage.gpu):
        raise BaseUnavailable(f"the stage asks for another agent or GPU than it does on the base, {name}")

    # The change may have added a timeout just because a test hangs on the main branch.
    job = with_stage(job, cache=None, timeout=job.stage.timeout or stage.job.stage.timeout)
    if job.image:
        job = job.model_copy(update={"image": job.image.model_copy(update={"rebuild": None})})
    plan = with_job(_as_part_of(stage.plan, build.plan), job)
    return Base(build.commit, job, plan, build.stages, store)


def _as_part_of(current: Plan, recorded: Plan) -> Plan:
    """Return the recorded plan as one that runs now, and that is trusted no more than the current run is."""
    update = {
        "id": current.id,
        "started": current.started,
        "facts": recorded.facts.model_copy(update={"fork": current.facts.fork}),
        "host_allowed": current.host_allowed,
        "secret_variables": tuple(sorted({*current.secret_variables, *recorded.secret_variables})),
        "sets_baseline": False,
        "fail_fast": False,
        "test_times": current.test_times,
    }
    return recorded.model_copy(update=update)
