"""Lists the tests that a stage would run, by a run that sets the stage up and stops short of its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.executor.context import StageContext
from ci_lib.executor.scripts import run_scripts
from ci_lib.executor.tests import list_suites
from ci_lib.local.runner import LocalRunOptions, run_plan
from ci_lib.local.shell import without_what_is_missing
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.run import RunResult
from ci_lib.results.tests import TestStatus
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.base import Runtime


@dataclass(frozen=True, slots=True)
class ListedTest:
    id: str
    labels: tuple[str, ...]
    # For a program or a file that stands for tests that could not be listed, the reason.
    problem: str | None


@dataclass(frozen=True)
class ListedSuite:
    # The id of the stage or cell, or that of the shard if one was named.
    stage: str
    name: str
    tests: list[ListedTest]


def list_tests(
    plan: Plan, name: str, checkout: Path, listener: Listener, options: LocalRunOptions
) -> tuple[list[ListedSuite], RunResult]:
    """Return the suites of each cell that `name` stands for, and the result of the run that listed them."""
    jobs = _jobs_to_list(plan, name)
    suites_by_job: dict[str, list[ListedSuite]] = {job.id: [] for job in jobs}
    bodies = {job.id: partial(_list_into, suites_by_job[job.id], job) for job in jobs}
    plan = _plan_for_listing(plan, jobs, choose_runtime(options.runtime), listener.warning)
    result = run_plan(plan, checkout, listener, replace(options, bodies=bodies))
    return [suite for suites in suites_by_job.values() for suite in suites], result


def _jobs_to_list(plan: Plan, name: str) -> list[Job]:
    """Return a job for each cell. Unless one shard is named, the first shard lists the tests of them all."""
    jobs_by_cell: dict[str, Job] = {}
    for job in plan.jobs.values():
        if job.is_called(name) and job.stage.tests:
            shard = job.shard if job.id == name else None
            jobs_by_cell.setdefault(job.cell_id, job.model_copy(update={"shard": shard}))
    if not jobs_by_cell:
        raise UsageError(
            f"{name} has no suite under `tests` that would run",
            hint="Tests that a script runs itself cannot be listed. See what would run with: ci-lib plan",
        )
    return list(jobs_by_cell.values())


def _plan_for_listing(plan: Plan, jobs: Sequence[Job], runtime: Runtime, warn: Callable[[str], None]) -> Plan:
    """Narrow the plan to these jobs and the stages whose files they receive, none of which tests or measures."""
    for job in plan.jobs.values():
        if job.stage.tests or job.stage.benchmarks:
            plan = with_job(plan, with_stage(job, tests={}, benchmarks={}))
    for job in jobs:
        plan = with_job(plan, _only_listing(job, runtime, warn))
    plan = subset(plan, [job.id for job in jobs], {}, inputs_only=True)
    return plan.model_copy(update={"sets_baseline": False, "fail_fast": False})


def _only_listing(job: Job, runtime: Runtime, warn: Callable[[str], None]) -> Job:
    job = with_stage(
        job, cache=None, allow_failure=False, junit=[], artifacts=[], packages={}, outputs=[], benchmarks={}
    )
    if not _runs_programs_to_list(job):
        job = with_stage(job, gpu=None)
    return without_what_is_missing(job, runtime, lambda missing: warn(f"{job.cell_id} is listed without {missing}"))


def _runs_programs_to_list(job: Job) -> bool:
    """Return whether any of the project's code runs before the tests are known. Such code may ask for the GPU."""
    are_tests_known = all(suite.package or suite.runner == "programs" for suite in job.stage.tests.values())
    return bool(job.stage.run) or not are_tests_known


def _list_into(suites: list[ListedSuite], job: Job, context: StageContext) -> None:
    """Be the body of a stage: run its steps, which may build the tests, and add its suites to `suites`."""
    run_scripts(context)
    # Whether a stage has `cache` decides how its shards share the tests.
    context = replace(context, job=with_stage(context.job, cache=job.stage.cache))
    stage_id = job.id if job.shard else job.cell_id
    for name, tests in list_suites(context).items():
        listed_tests = []
        for test in tests:
            problem = None
            if test.outcome and test.outcome.status is TestStatus.FAILED:
                problem = context.secrets.mask(test.outcome.message)
            listed_tests.append(ListedTest(context.secrets.mask(test.id), test.labels, problem))
        suites.append(ListedSuite(stage_id, name, listed_tests))
