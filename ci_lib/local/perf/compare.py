"""`ci-lib perf compare`: another revision against the checkout as it is."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.graph import cells_of
from ci_lib.config.loading import load_layers
from ci_lib.config.model import Pipeline
from ci_lib.errors import CiLibError, Fault, StageFailed, UsageError
from ci_lib.executor.benchmarks.paired import NewBuildFailed, Samples, measure_paired
from ci_lib.executor.body import run_scripts
from ci_lib.executor.context import RunContext, RunSettings, StageContext
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.lifecycle.cache import local_store_access, release
from ci_lib.lifecycle.start import make_plan, node_name, plan_local_run
from ci_lib.local.revisions import borrowed_clone, fill_submodules
from ci_lib.local.run_folder import run_folder
from ci_lib.local.scheduler import schedule
from ci_lib.logs.listener import Listener
from ci_lib.perf.comparison import Difference, difference
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.benchmarks import MetricKey
from ci_lib.results.run import Revision, StageResult, Status
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.base import Runtime
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository


@dataclass(frozen=True)
class Request:
    revision: str
    rounds: int
    stage: str | None = None
    parameters: Mapping[str, str | bool] | None = None
    benchmarks: Collection[str] = ()
    runtime: str | None = None


@dataclass(frozen=True)
class Comparison:
    stage: str
    commit: str
    differences: list[Difference]
    only_old: list[MetricKey]
    only_new: list[MetricKey]
    folder: Path


@dataclass(frozen=True)
class _Side:
    job: Job
    plan: Plan
    run_context: RunContext
    finished_stages: Mapping[str, StageResult]


def compare(pipeline: Pipeline, request: Request, listen: Callable[[str], Listener]) -> Comparison:
    """`listen` gives a listener for each side, from its name."""
    repository, runtime = Repository(pipeline.origin.checkout), choose_runtime(request.runtime)
    if not (commit := repository.commit(request.revision) if repository.exists else None):
        raise UsageError(f"{request.revision!r} is not a commit of this repository")
    id_ = _choose_stage(pipeline, request, runtime)
    new_plan = plan_local_run(pipeline, request.parameters or {}, [id_], None, request.benchmarks)
    with stop_on_signals() as stop, machine_errors(), ExitStack() as stack:
        for _, fault in missing_gpus([new_plan.jobs[id_]], runtime, Deadline(stop)):
            raise type(fault)(f"{id_} cannot run here: {fault}")
        folder = stack.enter_context(run_folder(repository.root, new_plan.id, None, is_latest=False))
        clone = stack.enter_context(borrowed_clone(Repository(repository.root, Deadline(stop))))
        clone.run("checkout", "--quiet", "--detach", commit)
        fill_submodules(clone, repository)
        old_plan = _plan_of(clone, pipeline, new_plan, id_, request, listen("old"))
        sides = []
        for name, plan, source in ("old", old_plan, clone.root), ("new", new_plan, None):
            store_access = local_store_access(plan, listen(name).warning)
            stack.callback(release, store_access, plan)
            (folder / name).mkdir()
            options = RunSettings(
                repository.root, folder / name, node_name(), runtime, store_access=store_access, source=source
            )
            run_context = stack.enter_context(open_run_context(options, repository.root, stop, listen(name)))
            sides.append(_built(name, id_, plan, run_context))
        samples = _measure(sides[0], sides[1], request.rounds)
    return _compared(id_, commit, samples, folder)


def _choose_stage(pipeline: Pipeline, request: Request, runtime: Runtime) -> str:
    named = [request.stage] if request.stage else []
    plan = plan_local_run(pipeline, request.parameters or {}, named, None, request.benchmarks)
    jobs = [job for job in plan.jobs.values() if any(each.timed for each in job.stage.benchmarks.values())]
    jobs = [job for job in jobs if not request.stage or job.is_called(request.stage)]
    if len(jobs) > 1:
        lacking = {id_ for id_, _ in missing_gpus(jobs, runtime, Deadline())}
        jobs = [job for job in jobs if job.id not in lacking] or jobs
    if len(jobs) > 1:
        raise UsageError(f"name the stage to compare: one of {', '.join(job.id for job in jobs)}")
    if not jobs:
        raise UsageError(f"{request.stage or 'the pipeline'} has no timed benchmark that would run. See: ci-lib plan")
    return jobs[0].id


def _plan_of(clone: Repository, pipeline: Pipeline, new: Plan, id_: str, request: Request, listener: Listener) -> Plan:
    """The old revision is built by its own configuration, which may be what changed, but measured by today's."""
    facts = BuildContext(branch=new.facts.branch, revision=Revision(commit=clone.commit(), tree=clone.tree()))

    def planned(chosen: Pipeline) -> Plan:
        # What nobody chose keeps the default that it had then.
        given = {name: value for name, value in (request.parameters or {}).items() if name in chosen.parameters}
        return make_plan(chosen, given, facts, lambda: None, stages=[id_])

    try:
        own = load_layers(clone.root, pipeline.origin.layers)
        plan = planned(own) if id_ in cells_of(own) else None
    except UsageError:
        plan = None
    if plan is None or plan.jobs[id_].action != "run":
        listener.warning(f"that revision's configuration cannot run {id_}, so today's builds it")
        plan = planned(pipeline)
    job = with_stage(plan.jobs[id_], benchmarks=new.jobs[id_].stage.benchmarks)
    return with_job(plan, job.model_copy(update={"variables": new.jobs[id_].variables | job.variables}))


def _built(name: str, id_: str, plan: Plan, run_context: RunContext) -> _Side:
    """Runs the stages whose files the benchmarks use, and not those that only come before them, such as tests."""
    needed = subset(plan, [id_], {}, inputs_only=True).jobs.values()
    jobs = {job.id: job for job in needed if job.action == "run" and job.id != id_}
    finished_stages = schedule(
        jobs,
        lambda job, finished_stages: run_stage(job, plan, run_context, finished_stages),
        1,
        run_context.stop,
        run_context.listener,
    )
    for stage, result in finished_stages.items():
        _require_pass(f"{stage} of the {name} build", result, run_context)
    # Its time limit is meant for one round.
    return _Side(with_stage(plan.jobs[id_], timeout=None, cache=None), plan, run_context, finished_stages)


def _require_pass(subject: str, result: StageResult, run_context: RunContext) -> None:
    run_context.stop.check()
    if not result.status.succeeded:
        kind: type[CiLibError] = Fault if result.status is Status.FAULT else StageFailed
        log = f" See {run_context.settings.folder / result.log}" if result.log else ""
        raise kind(f"{subject}: {result.status}: {result.reason}.{log}")


def _measure(old: _Side, new: _Side, rounds: int) -> dict[MetricKey, Samples]:
    samples: dict[MetricKey, Samples] = {}

    def with_new(after: StageContext) -> None:
        failures = []

        def with_both(before: StageContext) -> None:
            run_scripts(before)
            try:
                samples.update(measure_paired(before, after, rounds))
            except NewBuildFailed as failure:  # not the old build's, in whose stage this runs
                failures.append(failure)

        run_scripts(after)
        inner.append(run_stage(old.job, old.plan, old.run_context, old.finished_stages, with_both, after.gpus))
        if failures:
            raise failures[0]

    inner: list[StageResult] = []
    outer = run_stage(new.job, new.plan, new.run_context, new.finished_stages, with_new)
    for side, result in (*((old, each) for each in inner), (new, outer)):
        _require_pass(side.job.id, result, side.run_context)
    return samples


def _compared(id_: str, commit: str, samples: Mapping[MetricKey, Samples], folder: Path) -> Comparison:
    paired = {measured: [n for n in each.old if n in each.new] for measured, each in samples.items()}
    paired = {measured: rounds for measured, rounds in paired.items() if rounds}
    if not paired:
        raise StageFailed("the two builds have no result in common")
    differences = []
    for measured, rounds in paired.items():
        old, new = ([side[n].value for n in rounds] for side in (samples[measured].old, samples[measured].new))
        kind = samples[measured].new[rounds[0]]
        differences.append(difference(measured, old, new, kind.better, cases=len(paired), tolerance=kind.tolerance))
    only_old = [measured for measured, each in samples.items() if not each.new]
    return Comparison(id_, commit, differences, only_old, [m for m, each in samples.items() if not each.old], folder)
