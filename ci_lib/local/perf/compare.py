"""`ci-lib perf compare`: builds another revision (old) and the checkout (new), and measures them in turn on one GPU."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ci_lib.config.graph import cells_of
from ci_lib.config.loading import load_layers
from ci_lib.config.model import Pipeline
from ci_lib.errors import Fault, StageFailed, UsageError
from ci_lib.executor.benchmarks.paired import NewBuildFailed, Samples, measure_paired
from ci_lib.executor.context import RunContext, RunSettings, StageContext
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.scripts import run_scripts
from ci_lib.executor.stage import run_stage
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.lifecycle.baseline import has_timed_benchmarks
from ci_lib.lifecycle.cache import local_store_access, release
from ci_lib.lifecycle.project import cone_of, cone_with_configuration
from ci_lib.lifecycle.start import make_plan, plan_local_run, unknown_changes
from ci_lib.local.run_folder import open_run_folder
from ci_lib.local.scheduler import schedule
from ci_lib.logs.listener import Listener
from ci_lib.perf.comparison import Difference, difference
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.benchmarks import MetricKey
from ci_lib.results.run import Revision, StageResult, Status
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.base import Runtime
from ci_lib.system.cancellation import Deadline, StopSignal, stop_on_signals
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.system.machine import node_name
from ci_lib.workspace.revisions import check_out_submodules, temporary_clone


@dataclass(frozen=True, kw_only=True)
class ComparisonRequest:
    """The arguments of `ci-lib perf compare`."""

    revision: str
    rounds: int
    stage: str | None = None
    parameters: Mapping[str, str | bool] = field(default_factory=dict)
    benchmarks: Collection[str] = ()
    runtime: str | None = None


@dataclass(frozen=True)
class Comparison:
    """How the checkout's results differ from those of the old revision, which is `commit`."""

    stage: str
    commit: str
    differences: list[Difference]
    # These are the results that only one of the two builds gave.
    only_old: list[MetricKey]
    only_new: list[MetricKey]
    # The logs are in its subfolders `old` and `new`.
    folder: Path


@dataclass(frozen=True)
class _Build:
    """One side of the comparison, built and ready to run its benchmark job."""

    job: Job
    plan: Plan
    run_context: RunContext
    finished_stages: Mapping[str, StageResult]


def compare_builds(
    pipeline: Pipeline, request: ComparisonRequest, listener_for: Callable[[str], Listener]
) -> Comparison:
    """Build both revisions and compare their benchmarks. `listener_for` is called with "old" and with "new"."""
    checkout = pipeline.origin.checkout
    repository = Repository(checkout)
    runtime = choose_runtime(request.runtime)
    old_commit = _find_commit(repository, request.revision)
    stage_id = _choose_stage(pipeline, request, runtime)
    new_plan = plan_local_run(pipeline, request.parameters, [stage_id], branch=None, benchmarks=request.benchmarks)
    home = checkout / pipeline.root

    with stop_on_signals() as stop, machine_errors(), ExitStack() as cleanups:
        _require_gpu(new_plan.jobs[stage_id], runtime, Deadline(stop))
        folder = cleanups.enter_context(open_run_folder(home, new_plan.id, out=None, becomes_latest=False))
        cone = cone_with_configuration(pipeline)
        clone = cleanups.enter_context(temporary_clone(Repository(checkout, Deadline(stop)), cone))
        _check_out_old_revision(clone, old_commit, pipeline)
        old_plan = _plan_old_revision(clone, pipeline, new_plan, stage_id, request, listener_for("old"))

        def build(side: str, plan: Plan, source: Path | None) -> _Build:
            listener = listener_for(side)
            store_access = local_store_access(plan, listener.warning)
            cleanups.callback(release, store_access, plan)
            side_folder = folder / side
            side_folder.mkdir()
            settings = RunSettings(
                repository.root, side_folder, node_name(), runtime, store_access=store_access, source=source
            )
            run_context = cleanups.enter_context(
                open_run_context(settings, plan, plan.jobs.values(), home, stop, listener)
            )
            return _build_inputs(side, stage_id, plan, run_context)

        old_build = build("old", old_plan, source=clone.root)
        new_build = build("new", new_plan, source=None)
        samples = _measure_builds(old_build, new_build, request.rounds)

    return Comparison(
        stage=stage_id,
        commit=old_commit,
        differences=_differences(samples),
        only_old=[key for key, key_samples in samples.items() if not key_samples.new],
        only_new=[key for key, key_samples in samples.items() if not key_samples.old],
        folder=folder,
    )


def _find_commit(repository: Repository, revision: str) -> str:
    commit = repository.commit(revision) if repository.exists else None
    if not commit:
        raise UsageError(f"{revision!r} is not a commit of this repository", hint="Check the name, or fetch it first.")
    return commit


def _choose_stage(pipeline: Pipeline, request: ComparisonRequest, runtime: Runtime) -> str:
    """Return the one job whose benchmarks are to be compared. Of several, those whose GPU is here come first."""
    selected_stages = [request.stage] if request.stage else []
    plan = plan_local_run(pipeline, request.parameters, selected_stages, branch=None, benchmarks=request.benchmarks)
    jobs = [job for job in plan.jobs.values() if has_timed_benchmarks(job)]
    if request.stage:
        jobs = [job for job in jobs if job.is_called(request.stage)]
    if not jobs:
        subject = request.stage or "the pipeline"
        raise UsageError(f"{subject} has no timed benchmark that would run", hint="See what runs with: ci-lib plan")

    if len(jobs) > 1:
        ids_without_gpu = {job_id for job_id, _ in missing_gpus(jobs, runtime, Deadline())}
        jobs_with_gpu = [job for job in jobs if job.id not in ids_without_gpu]
        jobs = jobs_with_gpu or jobs
    if len(jobs) > 1:
        job_ids = ", ".join(job.id for job in jobs)
        raise UsageError(f"several stages have timed benchmarks; name one of {job_ids}")
    return jobs[0].id


def _require_gpu(job: Job, runtime: Runtime, deadline: Deadline) -> None:
    for _, fault in missing_gpus([job], runtime, deadline):
        fault_class = type(fault)
        raise fault_class(f"{job.id} cannot run here: {fault}")


def _check_out_old_revision(clone: Repository, commit: str, pipeline: Pipeline) -> None:
    """Check out the folders that the pipeline's stages get, or all if the old revision's may get others."""
    clone.run("checkout", "--quiet", "--detach", commit)
    cone = cone_of(pipeline)
    if not cone.is_whole and _own_cone(clone, pipeline) != cone:
        clone.run("sparse-checkout", "disable")
        cone = WHOLE
    check_out_submodules(clone, Repository(pipeline.origin.checkout), cone)


def _own_cone(clone: Repository, pipeline: Pipeline) -> Cone | None:
    try:
        return cone_of(load_layers(clone.root, pipeline.origin.layers))
    except UsageError:
        return None


def _plan_old_revision(
    clone: Repository, pipeline: Pipeline, new_plan: Plan, stage_id: str, request: ComparisonRequest, listener: Listener
) -> Plan:
    """Plan the old revision with its own configuration, but with the benchmarks of the checkout's.

    Its own configuration builds it because the configuration may be the very thing that changed.
    """
    revision = Revision(commit=clone.commit(), tree=clone.tree())
    facts = BuildContext(branch=new_plan.facts.branch, revision=revision)
    plan = _plan_with_own_configuration(clone, pipeline, facts, stage_id, request)
    if plan is None:
        listener.warning(f"the old revision's configuration cannot run {stage_id}, so the checkout's is used for it")
        plan = _plan_stage(pipeline, facts, stage_id, request)

    new_job = new_plan.jobs[stage_id]
    old_job = with_stage(plan.jobs[stage_id], benchmarks=new_job.stage.benchmarks)
    # The checkout's benchmarks may use variables that the old configuration lacks.
    old_job = old_job.model_copy(update={"variables": new_job.variables | old_job.variables})
    return with_job(plan, old_job)


def _plan_with_own_configuration(
    clone: Repository, pipeline: Pipeline, facts: BuildContext, stage_id: str, request: ComparisonRequest
) -> Plan | None:
    """Return None if the clone's configuration is missing or invalid, or would not run the stage."""
    try:
        old_pipeline = load_layers(clone.root, pipeline.origin.layers)
        if stage_id not in cells_of(old_pipeline):
            return None
        plan = _plan_stage(old_pipeline, facts, stage_id, request)
    except UsageError:
        return None
    if plan.jobs[stage_id].action != "run":
        return None
    return plan


def _plan_stage(pipeline: Pipeline, facts: BuildContext, stage_id: str, request: ComparisonRequest) -> Plan:
    # Only the parameters that the user set are passed, so that the others keep the defaults of this configuration.
    parameters = {name: value for name, value in request.parameters.items() if name in pipeline.parameters}
    return make_plan(pipeline, parameters, facts, unknown_changes, stages=[stage_id])


def _build_inputs(side: str, stage_id: str, plan: Plan, run_context: RunContext) -> _Build:
    """Run the stages whose files the benchmarks use, but not those that only come before them, such as tests."""
    narrowed_plan = subset(plan, [stage_id], {}, inputs_only=True)
    producers = {job.id: job for job in narrowed_plan.jobs.values() if job.action == "run" and job.id != stage_id}

    def run_job(job: Job, finished_stages: Mapping[str, StageResult], _stop: StopSignal) -> StageResult:
        return run_stage(job, plan, run_context, finished_stages)

    results = schedule(producers, run_job, parallel_stages=1, stop=run_context.stop, listener=run_context.listener)
    for producer_id, result in results.items():
        _require_pass(f"{producer_id} of the {side} build", result, run_context)

    # The stage's time limit is meant for one round, and this runs many.
    benchmark_job = with_stage(plan.jobs[stage_id], timeout=None, cache=None)
    return _Build(benchmark_job, plan, run_context, finished_stages=results)


def _require_pass(subject: str, result: StageResult, run_context: RunContext) -> None:
    run_context.stop.check()
    if result.status.succeeded:
        return
    message = f"{subject}: {result.status}: {result.reason}."
    if result.log:
        message += f" See {run_context.settings.folder / result.log}"
    if result.status is Status.FAULT:
        raise Fault(message)
    raise StageFailed(message)


def _measure_builds(old: _Build, new: _Build, rounds: int) -> dict[MetricKey, Samples]:
    """Set up the benchmark stage of both builds at once, and run their benchmarks in turn.

    The old build's stage runs inside the body of the new build's stage, and borrows the GPUs that that one leased.
    """
    samples: dict[MetricKey, Samples] = {}
    old_result: StageResult | None = None
    new_build_failure: NewBuildFailed | None = None

    def new_stage_body(new_stage: StageContext) -> None:
        nonlocal old_result

        def old_stage_body(old_stage: StageContext) -> None:
            nonlocal new_build_failure
            run_scripts(old_stage)
            try:
                samples.update(measure_paired(old_stage, new_stage, rounds))
            except NewBuildFailed as failure:
                # Raised from here it would fail the old build's stage, which is not to blame.
                new_build_failure = failure

        run_scripts(new_stage)
        old_result = run_stage(old.job, old.plan, old.run_context, old.finished_stages, old_stage_body, new_stage.gpus)
        if new_build_failure:
            raise new_build_failure

    new_result = run_stage(new.job, new.plan, new.run_context, new.finished_stages, new_stage_body)
    # The old build's stage has no result if the new build's failed before it could start.
    if old_result is not None:
        _require_pass(old.job.id, old_result, old.run_context)
    _require_pass(new.job.id, new_result, new.run_context)
    return samples


def _differences(samples: Mapping[MetricKey, Samples]) -> list[Difference]:
    """Compare each result that both builds gave, over the rounds in which both gave it."""
    paired_rounds = {}
    for key, key_samples in samples.items():
        rounds = [round_number for round_number in key_samples.old if round_number in key_samples.new]
        if rounds:
            paired_rounds[key] = rounds
    if not paired_rounds:
        raise StageFailed("the two builds have no result in common, so there is nothing to compare")
    return [_difference_of(key, samples[key], rounds, len(paired_rounds)) for key, rounds in paired_rounds.items()]


def _difference_of(key: MetricKey, samples: Samples, rounds: list[int], case_count: int) -> Difference:
    old_values = [samples.old[round_number].value for round_number in rounds]
    new_values = [samples.new[round_number].value for round_number in rounds]
    # Any reading of the result says which direction is better, and what tolerance applies.
    reading = samples.new[rounds[0]]
    return difference(key, old_values, new_values, reading.better, cases=case_count, tolerance=reading.tolerance)
