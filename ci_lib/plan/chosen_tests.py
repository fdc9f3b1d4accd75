"""Narrows a plan to certain tests, as `--test`, `--failed` and `--repeat` ask."""

from collections.abc import Mapping

from ci_lib.plan.model import Job, Plan, TestChoice
from ci_lib.plan.subset import subset, unselected_job, with_stage


def with_chosen_tests(plan: Plan, choices: Mapping[str, TestChoice]) -> Plan:
    """Return a plan in which each of these cells runs only its chosen tests. The keys are ids without a shard.

    The plan keeps what those cells need, and the other stages that were asked for by name.
    """
    jobs = dict(plan.jobs)
    narrowed_ids: dict[str, str] = {}
    for job in plan.jobs.values():
        if job.action != "run" or job.cell_id not in choices:
            continue
        if job.cell_id in narrowed_ids:
            # A few tests are not worth sharing out, so the first shard runs them all.
            jobs[job.id] = unselected_job(job)
        else:
            narrowed_ids[job.cell_id] = job.id
            jobs[job.id] = _narrowed_job(job, choices[job.cell_id])

    named_ids = [job.id for job in jobs.values() if not job.stage.tests and any(map(job.is_called, plan.selected))]
    updates = {"jobs": jobs, "selected": plan.selected or tuple(narrowed_ids), "sets_baseline": False}
    return subset(plan.model_copy(update=updates), [*narrowed_ids.values(), *named_ids], {})


def _narrowed_job(job: Job, choice: TestChoice) -> Job:
    # A pass of some tests must not be stored as one of all, and a stored pass must not stand in for running them.
    job = with_stage(job, cache=None, benchmarks={})
    return job.model_copy(update={"test_choice": choice, "shard": None})
