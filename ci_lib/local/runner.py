"""A local run, from its plan to its `run.json`."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.model import Pipeline
from ci_lib.database.settings import default_database
from ci_lib.errors import Fault, Interrupted, MissingGpu, UsageError
from ci_lib.executor import shell
from ci_lib.executor.body import run_scripts_and_benchmarks
from ci_lib.executor.context import RunSettings, StageBody
from ci_lib.executor.diagnosis import machine_errors, result_for_error
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.lifecycle.baseline import local_baseline, record_if_baseline
from ci_lib.lifecycle.cache import local_store_access, release
from ci_lib.lifecycle.finish import build_run_result, never_started, save_report
from ci_lib.lifecycle.start import node_name, plan_local_run
from ci_lib.local.previous_run import PreviousRun, open_previous_run, with_packages_from
from ci_lib.local.run_folder import room_for_result, run_folder
from ci_lib.local.scheduler import schedule
from ci_lib.logs.listener import Listener
from ci_lib.logs.secrets import read_secrets
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import require_runnable
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.runtime import choose_runtime
from ci_lib.system.cancellation import Deadline, StopSignal, stop_on_signals
from ci_lib.workspace import disk

AT_ONCE = 4


@dataclass(frozen=True)
class LocalRunOptions:
    """How a plan is run here."""

    at_once: int = AT_ONCE
    out: Path | None = None
    runtime: str | None = None
    skip_missing_gpu: bool = False
    use_cache: bool = True
    shell_in: str | None = None  # the job that gets a shell in place of its work
    shell_on_failure: bool = False
    previous_run: PreviousRun | None = None  # has the files of the plan's cached jobs
    source: Path | None = None  # of the workspaces, if that is not the checkout

    def work_of(self, job: Job) -> StageBody:
        if job.id == self.shell_in:
            return shell.shell_instead
        return shell.shell_on_failure if self.shell_on_failure else run_scripts_and_benchmarks


def plan_run(
    pipeline: Pipeline,
    given: Mapping[str, str | bool],
    stages: Collection[str],
    warn: Callable[[str], None],
    *,
    branch: str | None = None,
    benchmarks: Collection[str] = (),
    packages_from: str | os.PathLike[str] | None = None,
) -> tuple[Plan, PreviousRun | None]:
    """Packages come with the parameters that they were built with, unless others are given."""
    previous_run = None if packages_from is None else open_previous_run(packages_from)
    parameters = {**(previous_run.parameters(pipeline, warn) if previous_run else {}), **given}
    plan = plan_local_run(pipeline, parameters, stages, branch, benchmarks)
    require_runnable(plan)
    if benchmarks and not any(job.stage.benchmarks.keys() & set(benchmarks) for job in plan.jobs.values()):
        raise UsageError(
            f"every stage that has {', '.join(benchmarks)} is skipped; name one to run it. See: ci-lib plan"
        )
    return (with_packages_from(plan, previous_run, warn) if previous_run else plan), previous_run


def run_plan(plan: Plan, checkout: Path, listener: Listener, run_options: LocalRunOptions) -> RunResult:
    runtime = choose_runtime(run_options.runtime)
    _check_usage(plan, run_options)
    plan = plan.model_copy(update={"baseline": local_baseline(plan, listener.warning)})
    if plan.baseline.problem:
        listener.warning(f"benchmarks will be measured but not judged, which is a fault: {plan.baseline.problem}")
    with (
        stop_on_signals() as stop,
        machine_errors(),
        run_folder(checkout, plan.id, run_options.out, is_latest=not run_options.shell_in) as folder,
    ):
        store_access = local_store_access(plan, listener.warning, can_reuse=run_options.use_cache)
        options = RunSettings(
            checkout, folder, node_name(), runtime, run_options.skip_missing_gpu, store_access, run_options.source
        )
        with room_for_result(folder, len(plan.jobs)):
            stages = _run_jobs(plan, options, run_options, stop, listener)
        release(store_access, plan)
        result = build_run_result(plan, stages, aborted=bool(stop.signal))
        result.save(folder)
        if any(stage.benchmarks for stage in stages.values()) and not plan.baseline.problem:
            result = record_if_baseline(result, default_database)
            result.save(folder)
        result = result.model_copy(update={"folder": folder, "signal": stop.signal})
        save_report(result, plan.baseline, folder, listener.warning)
    return result


def _check_usage(plan: Plan, run_options: LocalRunOptions) -> None:
    """What would stop a stage after hours of building stops the run now."""
    if run_options.at_once < 1:
        raise UsageError("at least one stage must run at a time")
    if run_options.out and run_options.previous_run and run_options.out.resolve() == run_options.previous_run.location:
        raise UsageError("--out would replace the run that the packages come from; choose another folder")
    disk.minimum()
    for job in plan.jobs.values():
        read_secrets(job.id, job.stage.secrets)


def _run_jobs(
    plan: Plan, options: RunSettings, run_options: LocalRunOptions, stop: StopSignal, listener: Listener
) -> dict[str, StageResult]:
    at_once = 1 if run_options.shell_on_failure else run_options.at_once  # there is one terminal

    def work(job: Job, finished_stages: Mapping[str, StageResult]) -> StageResult:
        return run_stage(job, plan, run_context, finished_stages, run_options.work_of(job))

    try:
        with machine_errors():
            _warn_of_missing_gpus(plan, options, stop, listener)
            if run_options.previous_run:
                run_options.previous_run.fetch_inputs(plan, options.folder, listener, Deadline(stop))
            with open_run_context(options, options.checkout, stop, listener) as run_context:
                return schedule(plan.jobs, work, at_once, stop, listener)
    except Interrupted:
        return {job.id: never_started(job) for job in plan.jobs.values()}
    except Fault as fault:
        result = result_for_error(fault).model_copy(update={"node": options.node})
        return {job.id: result if job.action == "run" else never_started(job) for job in plan.jobs.values()}


def _warn_of_missing_gpus(plan: Plan, options: RunSettings, stop: StopSignal, listener: Listener) -> None:
    for stage, reason in missing_gpus(plan.jobs.values(), options.runtime, Deadline(stop)):
        fate = f"will be a {Status.FAULT}"
        if isinstance(reason, MissingGpu):
            fate = "will be skipped" if options.skip_missing_gpu else f"{fate} (or pass --skip-missing-gpu)"
        listener.warning(f"{stage} {fate}: {reason}")
