"""A local run, from its plan to its `run.json`."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.model import Pipeline
from ci_lib.errors import Fault, Interrupted, MissingGpu, UsageError
from ci_lib.executor import shell
from ci_lib.executor.body import Work, ordinary_work
from ci_lib.executor.scratch import Options, choose_runtime, machine_errors, open_site
from ci_lib.executor.stage import result_of, run_stage
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.lifecycle.baseline import local_baseline, recorded
from ci_lib.lifecycle.cache import keeping_here, release
from ci_lib.lifecycle.finish import conclude, never_started, save_report
from ci_lib.lifecycle.start import node_name, plan_here
from ci_lib.local.previous_run import Earlier, open_earlier, with_packages_from
from ci_lib.local.run_folder import room_for_result, run_folder
from ci_lib.local.scheduler import schedule
from ci_lib.logs.secrets import read_secrets
from ci_lib.logs.stage_log import Listener
from ci_lib.perf.history import default_database
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import require_runnable
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import Stop, Watch, stop_on_signals
from ci_lib.workspace import disk

AT_ONCE = 4


@dataclass(frozen=True)
class Manner:
    """How a plan is run here."""

    at_once: int = AT_ONCE
    out: Path | None = None
    runtime: str | None = None
    skip_missing_gpu: bool = False
    use_cache: bool = True
    shell_in: str | None = None  # the job that gets a shell in place of its work
    shell_on_failure: bool = False
    earlier: Earlier | None = None  # has the files of the plan's cached jobs
    source: Path | None = None  # of the workspaces, if that is not the checkout

    def work_of(self, job: Job) -> Work:
        if job.id == self.shell_in:
            return shell.shell_instead
        return shell.shell_on_failure if self.shell_on_failure else ordinary_work


def plan_run(
    pipeline: Pipeline,
    given: Mapping[str, str | bool],
    stages: Collection[str],
    warn: Callable[[str], None],
    *,
    branch: str | None = None,
    benchmarks: Collection[str] = (),
    packages_from: str | os.PathLike[str] | None = None,
) -> tuple[Plan, Earlier | None]:
    """Packages come with the parameters that they were built with, unless others are given."""
    earlier = None if packages_from is None else open_earlier(packages_from)
    parameters = {**(earlier.parameters(pipeline, warn) if earlier else {}), **given}
    plan = plan_here(pipeline, parameters, stages, branch, benchmarks)
    require_runnable(plan)
    if benchmarks and not any(job.stage.benchmarks.keys() & set(benchmarks) for job in plan.jobs.values()):
        raise UsageError(
            f"every stage that has {', '.join(benchmarks)} is skipped; name one to run it. See: ci-lib plan"
        )
    return (with_packages_from(plan, earlier, warn) if earlier else plan), earlier


def run_plan(plan: Plan, checkout: Path, listener: Listener, manner: Manner) -> RunResult:
    runtime = choose_runtime(manner.runtime)
    _check_usage(plan, manner)
    plan = plan.model_copy(update={"baseline": local_baseline(plan, listener.warning)})
    if plan.baseline.problem:
        listener.warning(f"benchmarks will be measured but not judged, which is a fault: {plan.baseline.problem}")
    with (
        stop_on_signals() as stop,
        machine_errors(),
        run_folder(checkout, plan.id, manner.out, is_latest=not manner.shell_in) as folder,
    ):
        keeping = keeping_here(plan, listener.warning, reuses=manner.use_cache)
        options = Options(checkout, folder, node_name(), runtime, manner.skip_missing_gpu, keeping, manner.source)
        with room_for_result(folder, len(plan.jobs)):
            stages = _run_jobs(plan, options, manner, stop, listener)
        release(keeping, plan)
        result = conclude(plan, stages, aborted=bool(stop.signal))
        result.save(folder)
        if any(stage.benchmarks for stage in stages.values()) and not plan.baseline.problem:
            result = recorded(result, default_database)
            result.save(folder)
        result = result.model_copy(update={"folder": folder, "signal": stop.signal})
        save_report(result, plan.baseline, folder, listener.warning)
    return result


def _check_usage(plan: Plan, manner: Manner) -> None:
    """What would stop a stage after hours of building stops the run now."""
    if manner.at_once < 1:
        raise UsageError("at least one stage must run at a time")
    if manner.out and manner.earlier and manner.out.resolve() == manner.earlier.place:
        raise UsageError("--out would replace the run that the packages come from; choose another folder")
    disk.minimum()
    for job in plan.jobs.values():
        read_secrets(job.id, job.stage.secrets)


def _run_jobs(plan: Plan, options: Options, manner: Manner, stop: Stop, listener: Listener) -> dict[str, StageResult]:
    at_once = 1 if manner.shell_on_failure else manner.at_once  # there is one terminal

    def work(job: Job, ended: Mapping[str, StageResult]) -> StageResult:
        return run_stage(job, plan, site, ended, manner.work_of(job))

    try:
        with machine_errors():
            _warn_of_missing_gpus(plan, options, stop, listener)
            if manner.earlier:
                manner.earlier.deliver(plan, options.folder, listener, Watch(stop))
            with open_site(options, options.checkout, stop, listener) as site:
                return schedule(plan.jobs, work, at_once, stop, listener)
    except Interrupted:
        return {job.id: never_started(job) for job in plan.jobs.values()}
    except Fault as fault:
        result = result_of(fault).model_copy(update={"node": options.node})
        return {job.id: result if job.action == "run" else never_started(job) for job in plan.jobs.values()}


def _warn_of_missing_gpus(plan: Plan, options: Options, stop: Stop, listener: Listener) -> None:
    for stage, reason in missing_gpus(plan.jobs.values(), options.runtime, Watch(stop)):
        fate = f"will be a {Status.FAULT}"
        if isinstance(reason, MissingGpu):
            fate = "will be skipped" if options.skip_missing_gpu else f"{fate} (or pass --skip-missing-gpu)"
        listener.warning(f"{stage} {fate}: {reason}")
