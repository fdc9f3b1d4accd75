"""Copies of a plan that are cut down to part of its work, or have one job changed."""

from collections.abc import Collection, Mapping

from ci_lib.config.model import Stage
from ci_lib.errors import UsageError
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult
from ci_lib.results.skips import NOT_SELECTED_REASON, SkipCause


def require_runnable(plan: Plan) -> None:
    """Raise UsageError if every stage that the run was asked for is skipped, since such a run must not pass."""
    requested_jobs = [job for job in plan.jobs.values() if _was_requested(job, plan.selected)]
    if requested_jobs and all(job.action == "skipped" for job in requested_jobs):
        first_job = requested_jobs[0]
        raise UsageError(f"none of the stages that were asked for can run. {first_job.id}: {first_job.reason}")


def _was_requested(job: Job, names: Collection[str]) -> bool:
    if job.id in names:
        return True
    return job.is_selected and any(job.is_called(name) for name in names)


def with_job(plan: Plan, job: Job) -> Plan:
    """Return a copy of the plan in which `job` replaces the job with the same id."""
    return plan.model_copy(update={"jobs": plan.jobs | {job.id: job}})


def with_stage(job: Job, **keys: object) -> Job:
    """Return a copy of the job with these keys of its stage replaced."""
    stage = job.stage.model_copy(update=keys)
    return job.model_copy(update={"stage": stage})


def subset(
    plan: Plan, targets: Collection[str], supplied: Mapping[str, StageResult], *, inputs_only: bool = False
) -> Plan:
    """Return a plan that runs only `targets` and the jobs that they wait for.

    With `inputs_only`, it keeps only the jobs that they receive files from. A job in `supplied` has that result
    already, so neither it nor what came before it has to run.
    """
    kept_ids = set(targets)
    # Each job comes after all that it waits for, so one pass from the end also finds the needs of needs.
    for job in reversed(plan.jobs.values()):
        if job.id in kept_ids and job.id not in supplied:
            kept_ids.update(job.producers if inputs_only else job.waits_for)

    jobs = {}
    for job in plan.jobs.values():
        if job.id not in kept_ids:
            jobs[job.id] = unselected_job(job)
        elif job.id in supplied:
            jobs[job.id] = _supplied_job(job, supplied[job.id])
        else:
            jobs[job.id] = _waiting_only_for(kept_ids, job)
    return plan.model_copy(update={"jobs": jobs})


def unselected_job(job: Job) -> Job:
    return Job(
        id=job.id,
        action="skipped",
        reason=NOT_SELECTED_REASON,
        skip_cause=SkipCause.NOT_SELECTED,
        stage=Stage(),
        is_shard=job.is_shard,
    )


def _supplied_job(job: Job, result: StageResult) -> Job:
    return Job(id=job.id, action="cached", reason=result.reason, stage=Stage(), cached=result, is_shard=job.is_shard)


def _waiting_only_for(kept_ids: set[str], job: Job) -> Job:
    """Return the job without its dependencies on jobs that are left out, whose being skipped would skip it too."""
    needs = []
    for group in job.needs:
        kept_group = tuple(need for need in group if need in kept_ids)
        if kept_group:
            needs.append(kept_group)
    waits_for = tuple(need for need in job.waits_for if need in kept_ids)
    return job.model_copy(update={"needs": tuple(needs), "waits_for": waits_for})
