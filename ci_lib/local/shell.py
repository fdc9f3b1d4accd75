"""Plans a run that only opens a shell in one stage."""

import os
from collections.abc import Callable

from ci_lib.errors import UsageError
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.runtime.base import Runtime
from ci_lib.system.cancellation import Deadline


def find_single_job(plan: Plan, name: str) -> Job:
    """Return the job that the name of a stage or a cell stands for. It must be the only one, and have scripts."""
    named_jobs = [job for job in plan.jobs.values() if job.is_called(name)]
    runnable_jobs = [job for job in named_jobs if job.action == "run"]
    if not runnable_jobs:
        skipped_job = named_jobs[0]
        raise UsageError(f"{skipped_job.id} is skipped: {skipped_job.reason}")
    # The shards of a cell are set up alike, so the first stands for them all.
    cell_ids = dict.fromkeys(job.cell_id for job in runnable_jobs)
    if len(cell_ids) > 1:
        raise UsageError(f"{name} has several cells; name one of {', '.join(cell_ids)}")

    job = runnable_jobs[0]
    if job.images_to_push:
        raise UsageError(f"{name} only pushes an image", hint="Name a stage that uses the image.")
    return job


def plan_for_shell(plan: Plan, job: Job, runtime: Runtime, warn: Callable[[str], None]) -> Plan:
    """Narrow the plan to `job` and the stages whose files it receives.

    A shell is useful even without the stage's GPU or secrets, so whichever is missing is left out with a warning.
    """
    job = without_what_is_missing(job, runtime, lambda missing: warn(f"the shell opens without {missing}"))
    job = with_stage(job, cache=None, publish=None)
    plan = subset(with_job(plan, job), [job.id], {}, inputs_only=True)
    return plan.model_copy(update={"sets_baseline": False})


def without_what_is_missing(job: Job, runtime: Runtime, warn: Callable[[str], None]) -> Job:
    """Return the job without a GPU or secrets that this machine lacks. `warn` gets what is left out, and why."""
    job = _without_missing_gpu(job, runtime, warn)
    return _without_missing_secrets(job, warn)


def _without_missing_gpu(job: Job, runtime: Runtime, warn: Callable[[str], None]) -> Job:
    for _, fault in missing_gpus([job], runtime, Deadline()):
        warn(f"a GPU: {fault}")
        job = with_stage(job, gpu=None)
    return job


def _without_missing_secrets(job: Job, warn: Callable[[str], None]) -> Job:
    available_secrets = {}
    missing_names = []
    for name, secret in job.stage.secrets.items():
        if all(os.environ.get(variable) for variable in secret.variables(name)):
            available_secrets[name] = secret
        else:
            missing_names.append(name)
    if missing_names:
        warn(f"the secrets {', '.join(missing_names)}, whose variables are not set")
    return with_stage(job, secrets=available_secrets)
