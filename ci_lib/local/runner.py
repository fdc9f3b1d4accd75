"""A local run, from its plan to its `run.json`."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_lib.config.model import Pipeline
from ci_lib.database.settings import default_database
from ci_lib.errors import Fault, Interrupted, MissingGpu, UsageError
from ci_lib.executor import shell
from ci_lib.executor.body import run_scripts_and_benchmarks
from ci_lib.executor.context import RunSettings, StageBody
from ci_lib.executor.diagnosis import machine_errors, own_errors, result_for_error
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.lifecycle.base import with_base_candidates
from ci_lib.lifecycle.baseline import local_baseline, record_if_baseline
from ci_lib.lifecycle.builds import record_builds
from ci_lib.lifecycle.cache import local_store_access, release
from ci_lib.lifecycle.finish import build_run_result, result_before_start, save_report
from ci_lib.lifecycle.outcomes import record_outcome
from ci_lib.lifecycle.records import local_record_access, record_main_build, with_selection
from ci_lib.lifecycle.start import plan_local_run, warn_of_missing_main_branch
from ci_lib.lifecycle.tests import Databases, record_tests, with_test_times
from ci_lib.lifecycle.version import warn_of_unexpected_version
from ci_lib.local.chosen_tests import TestRequest, narrow_to_tests
from ci_lib.local.defaults import DEFAULT_PARALLEL_STAGES
from ci_lib.local.old_runs import chosen_run_count, prune_runs
from ci_lib.local.previous_run import PreviousRun, open_previous_run, with_packages_from
from ci_lib.local.run_folder import open_run_folder, reserve_space_for_result
from ci_lib.local.scheduler import schedule
from ci_lib.logs.listener import Listener
from ci_lib.logs.secrets import read_secrets
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import require_runnable
from ci_lib.report.rerun import Rerun
from ci_lib.results.run import RunResult, StageResult
from ci_lib.runtime import choose_runtime
from ci_lib.system.cancellation import Deadline, StopSignal, stop_on_signals
from ci_lib.system.git import Repository
from ci_lib.system.machine import node_name
from ci_lib.workspace import disk
from ci_lib.workspace.remotes import fetch_old_versions

# A run stops within five seconds of a signal, but its failures should still outdate the passes that are on record.
_RECORDING_GRACE_SECONDS = 4


@dataclass(frozen=True, kw_only=True)
class LocalRunOptions:
    """How a plan is run on this machine. Most of these are flags of `ci-lib run`."""

    parallel_stages: int = DEFAULT_PARALLEL_STAGES
    # The run's folder. The default is a new one in `.ci-lib/runs`.
    out: Path | None = None
    runtime: str | None = None
    skip_missing_gpu: bool = False
    use_cache: bool = True
    # The job that opens a shell in place of running its scripts.
    shell_job_id: str | None = None
    shell_on_failure: bool = False
    # What runs in place of the scripts of some jobs, by their ids.
    bodies: Mapping[str, StageBody] = field(default_factory=dict)
    # The run that has the files of the plan's cached jobs.
    previous_run: PreviousRun | None = None
    # What the workspaces are copied from, if that is not the checkout.
    source: Path | None = None
    # The command that started the run, which the report offers for running a test again.
    rerun: Rerun | None = None
    may_publish: bool = False

    def body_of(self, job: Job) -> StageBody:
        """Return what runs in the job's stage once it is set up."""
        if job.id == self.shell_job_id:
            return shell.shell_instead
        if self.shell_on_failure:
            return shell.shell_on_failure
        return self.bodies.get(job.id, run_scripts_and_benchmarks)

    @property
    def becomes_latest(self) -> bool:
        """Whether `.ci-lib/latest` is to lead to the run. One that only looks into a stage must not hide the last."""
        return self.shell_job_id is None and not self.bodies


def plan_run(
    pipeline: Pipeline,
    parameter_values: Mapping[str, str | bool],
    stages: Collection[str],
    warn: Callable[[str], None],
    *,
    branch: str | None = None,
    benchmarks: Collection[str] = (),
    packages_from: str | os.PathLike[str] | None = None,
    tests: TestRequest | None = None,
    fail_fast: bool = False,
    all_tests: bool = False,
) -> tuple[Plan, PreviousRun | None]:
    """Plan a local run. Return the plan, and the run that `packages_from` names, if it names one.

    That run's packages come with the parameters that they were built with, unless `parameter_values` has others.
    The same goes for the failed tests of an earlier run.
    """
    if tests and benchmarks:
        raise UsageError("a run takes either chosen tests or chosen benchmarks", hint="Make two runs.")
    if tests and tests.failed_in:
        tests.failed_in.warn_if_of_another(pipeline, warn)
        parameter_values = {**tests.failed_in.usable_parameters(pipeline, warn), **parameter_values}
    previous_run = None
    if packages_from is not None:
        previous_run = open_previous_run(packages_from)
        previous_run.warn_if_of_another(pipeline, warn)
        parameter_values = {**previous_run.usable_parameters(pipeline, warn), **parameter_values}

    plan = plan_local_run(pipeline, parameter_values, stages, branch, benchmarks)
    require_runnable(plan)
    warn_of_missing_main_branch(pipeline, plan.facts, warn)
    warn_of_unexpected_version(pipeline, plan, warn)
    if benchmarks:
        _require_any_benchmark(plan, benchmarks)
    if tests:
        plan = narrow_to_tests(plan, tests)
    if fail_fast:
        plan = plan.model_copy(update={"fail_fast": True})
    if previous_run:
        plan = with_packages_from(plan, previous_run, warn)
    plan = with_base_candidates(plan, Repository(pipeline.origin.checkout), pipeline.main_branch)
    return with_selection(plan, local_record_access(plan), all_tests=all_tests), previous_run


def _require_any_benchmark(plan: Plan, benchmarks: Collection[str]) -> None:
    for job in plan.jobs.values():
        if any(name in job.stage.benchmarks for name in benchmarks):
            return
    raise UsageError(
        f"every stage that has {', '.join(benchmarks)} is skipped",
        hint="Name such a stage to run it anyway, or see why it is skipped with: ci-lib plan",
    )


def run_plan(plan: Plan, checkout: Path, listener: Listener, options: LocalRunOptions) -> RunResult:
    """Run the plan's stages, and leave their logs, `run.json` and the report in the run's folder."""
    runtime = choose_runtime(options.runtime)
    _check_usage(plan, options)
    plan = _with_baseline(plan, listener)
    databases = Databases.of_local_run(plan)
    if options.shell_job_id is None:
        plan = with_test_times(plan, listener.warning, databases)

    with (
        stop_on_signals() as stop,
        machine_errors(),
        open_run_folder(checkout / plan.root, plan.id, options.out, becomes_latest=options.becomes_latest) as folder,
    ):
        prune_runs(checkout / plan.root, stop, spared=_folder_of_previous_run(options))
        store_access = local_store_access(plan, listener.warning, can_reuse=options.use_cache)
        settings = RunSettings(
            checkout=checkout,
            folder=folder,
            node=node_name(),
            runtime=runtime,
            skip_missing_gpu=options.skip_missing_gpu,
            store_access=store_access,
            records=local_record_access(plan),
            source=options.source,
            may_publish=options.may_publish,
        )
        with reserve_space_for_result(folder, len(plan.jobs)):
            stages = _run_jobs(plan, settings, options, stop, listener)
        try:
            return _finish_run(plan, stages, folder, databases, stop, listener, options.rerun)
        finally:
            # The store comes last, so that no trouble with it can cost the run its result.
            release(store_access, plan, stop)


def _folder_of_previous_run(options: LocalRunOptions) -> Path | None:
    if options.previous_run and isinstance(options.previous_run.location, Path):
        return options.previous_run.location
    return None


def _check_usage(plan: Plan, options: LocalRunOptions) -> None:
    """Raise at once the usage errors that would otherwise stop a stage after hours of building."""
    if options.parallel_stages < 1:
        raise UsageError(f"jobs is {options.parallel_stages}, but at least one stage must run at a time")
    if options.out and options.previous_run and options.out.resolve() == options.previous_run.location:
        raise UsageError("--out would replace the run that the packages come from", hint="Choose another folder.")

    # These are called only for the errors that they raise for bad settings and for a missing secret.
    disk.minimum_free_bytes()
    chosen_run_count()
    for job in plan.jobs.values():
        read_secrets(job.id, job.stage.secrets)
        if job.stage.publish:
            _require_ability_to_publish(plan, job)


def _require_ability_to_publish(plan: Plan, job: Job) -> None:
    from ci_lib.publishing.refusals import refusal_of_plan
    from ci_lib.publishing.release import require_means_to_publish

    refusal = refusal_of_plan(plan, job)
    if refusal:
        raise UsageError(f"{job.id} cannot publish, since {refusal}")
    require_means_to_publish(job)


def _with_baseline(plan: Plan, listener: Listener) -> Plan:
    baseline = local_baseline(plan, listener.warning)
    if baseline.problem:
        listener.warning(f"benchmarks will be measured but not judged, which is a fault: {baseline.problem}")
    return plan.model_copy(update={"baseline": baseline})


def _run_jobs(
    plan: Plan, settings: RunSettings, options: LocalRunOptions, stop: StopSignal, listener: Listener
) -> dict[str, StageResult]:
    """Return a result for every job, even if the run is interrupted or breaks down while it prepares them."""
    # There is only one terminal to open a shell in.
    parallel_stages = 1 if options.shell_on_failure else options.parallel_stages
    try:
        with own_errors(listener.warning), machine_errors():
            _warn_of_missing_gpus(plan, settings, stop, listener)
            source = Repository(settings.source or settings.checkout, Deadline(stop))
            fetch_old_versions(source, plan.facts.revision.since, plan.project.cone)
            if options.previous_run:
                options.previous_run.fetch_inputs(plan, settings.folder, listener, Deadline(stop))
            home = settings.checkout / plan.root
            with open_run_context(settings, plan, plan.jobs.values(), home, stop, listener) as run_context:

                def run_job(job: Job, finished_stages: Mapping[str, StageResult], job_stop: StopSignal) -> StageResult:
                    job_context = replace(run_context, stop=job_stop)
                    return run_stage(job, plan, job_context, finished_stages, options.body_of(job))

                return schedule(plan.jobs, run_job, parallel_stages, stop, listener, fail_fast=plan.fail_fast)
    except Interrupted:
        return {job.id: result_before_start(job) for job in plan.jobs.values()}
    except Fault as fault:
        return _results_after_fault(plan, fault, settings.node)


def _results_after_fault(plan: Plan, fault: Fault, node: str) -> dict[str, StageResult]:
    """Give a fault of the whole run to each job that was to run."""
    fault_result = result_for_error(fault).model_copy(update={"node": node})
    results = {}
    for job in plan.jobs.values():
        if job.action == "run":
            results[job.id] = fault_result
        else:
            results[job.id] = result_before_start(job)
    return results


def _warn_of_missing_gpus(plan: Plan, settings: RunSettings, stop: StopSignal, listener: Listener) -> None:
    for stage_id, fault in missing_gpus(plan.jobs.values(), settings.runtime, Deadline(stop)):
        if not isinstance(fault, MissingGpu):
            consequence = "will be a fault"
        elif settings.skip_missing_gpu:
            consequence = "will be skipped"
        else:
            consequence = "will be a fault (or pass --skip-missing-gpu)"
        listener.warning(f"{stage_id} {consequence}: {fault}")


def _finish_run(
    plan: Plan,
    stages: Mapping[str, StageResult],
    folder: Path,
    databases: Databases,
    stop: StopSignal,
    listener: Listener,
    rerun: Rerun | None,
) -> RunResult:
    """Save the run's result, record what it measured in this machine's history, and write its report."""
    result = build_run_result(plan, stages, aborted=bool(stop.signal))
    result.save(folder)

    has_benchmarks = any(stage.benchmarks for stage in stages.values())
    if has_benchmarks and not plan.baseline.problem:
        result = record_if_baseline(result, default_database, stop)
        result.save(folder)

    result = record_tests(result, plan, folder, listener.warning, databases, stop)
    if result.lost_tests or result.failure_histories:
        result.save(folder)

    result = record_builds(result, plan, folder, listener.warning, databases, stop)
    if any(stage.package_sizes for stage in result.stages.values()):
        result.save(folder)

    deadline = Deadline(stop, grace=_RECORDING_GRACE_SECONDS)
    result = record_main_build(result, plan, local_record_access(plan), folder, listener.warning, deadline)
    if result.missed_tests:
        result.save(folder)

    # Whoever has interrupted a run does not want to wait for a database.
    if not stop.signal:
        record_outcome(result, plan, listener.warning, databases, stop)

    result = result.model_copy(update={"folder": folder, "signal": stop.signal})
    save_report(result, plan.baseline, folder, listener.warning, rerun)
    return result
