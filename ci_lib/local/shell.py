"""The plan of a run that only opens a shell."""

import os
from collections.abc import Callable

from ci_lib.errors import UsageError
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.runtime.base import Runtime
from ci_lib.system.cancellation import Deadline


def one_job(plan: Plan, name: str) -> Job:
    jobs = [job for job in plan.jobs.values() if job.is_called(name)]
    running = [job for job in jobs if job.action == "run"]
    if len(running) > 1:
        raise UsageError(f"{name} has several cells; name one of {', '.join(job.id for job in running)}")
    if not running:
        raise UsageError(f"{jobs[0].id} is skipped: {jobs[0].reason}")
    if running[0].images_to_push:
        raise UsageError(f"{name} only pushes an image; name a stage that uses it")
    return running[0]


def for_shell(plan: Plan, job: Job, runtime: Runtime, warn: Callable[[str], None]) -> Plan:
    """A shell is of use without the stage's GPU or secrets too."""
    for _, fault in missing_gpus([job], runtime, Deadline()):
        warn(f"the shell opens without a GPU: {fault}")
        job = with_stage(job, gpu=None)
    secrets = {name: each for name, each in job.stage.secrets.items() if all(map(os.environ.get, each.variables(name)))}
    if unset := [name for name in job.stage.secrets if name not in secrets]:
        warn(f"the shell opens without the secrets {', '.join(unset)}, whose variables are not set")
    plan = with_job(plan, with_stage(job, secrets=secrets, cache=None))
    return subset(plan, [job.id], {}, inputs_only=True).model_copy(update={"sets_baseline": False})
