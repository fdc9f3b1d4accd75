"""Plans cut down to part of their work."""

from collections.abc import Collection, Mapping

from ci_lib.config.model import Stage
from ci_lib.errors import UsageError
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult
from ci_lib.results.skips import NOT_SELECTED_REASON, SkipCause


def require_runnable(plan: Plan) -> None:
    """A run in which nothing that was asked for runs must not pass."""
    chosen = [job for job in plan.jobs.values() if job.is_selected or job.id in plan.selected]
    asked = [job for job in chosen if any(map(job.is_called, plan.selected))]
    if asked and all(job.action == "skipped" for job in asked):
        raise UsageError(f"none of the stages that were asked for can run. {asked[0].id}: {asked[0].reason}")


def with_job(plan: Plan, job: Job) -> Plan:
    return plan.model_copy(update={"jobs": plan.jobs | {job.id: job}})


def with_stage(job: Job, **keys: object) -> Job:
    return job.model_copy(update={"stage": job.stage.model_copy(update=keys)})


def subset(
    plan: Plan, targets: Collection[str], supplied: Mapping[str, StageResult], *, inputs_only: bool = False
) -> Plan:
    """The targets and what they wait for, or with `inputs_only` just what they take files from.

    A job in `supplied` has that result already, so what came before it is not needed.
    """
    wanted = set(targets)
    for job in reversed(plan.jobs.values()):
        if job.id in wanted and job.id not in supplied:
            wanted.update(job.producers if inputs_only else job.waits_for)

    def kept(job: Job) -> Job:
        if job.id not in wanted:
            return Job(
                id=job.id,
                action="skipped",
                reason=NOT_SELECTED_REASON,
                skip_cause=SkipCause.NOT_SELECTED,
                stage=Stage(),
            )
        if result := supplied.get(job.id):
            return Job(id=job.id, action="cached", reason=result.reason, stage=Stage(), cached=result)
        needs = tuple(filter(None, (tuple(id_ for id_ in group if id_ in wanted) for group in job.needs)))
        return job.model_copy(update={"needs": needs, "waits_for": tuple(filter(wanted.__contains__, job.waits_for))})

    return plan.model_copy(update={"jobs": {job.id: kept(job) for job in plan.jobs.values()}})
