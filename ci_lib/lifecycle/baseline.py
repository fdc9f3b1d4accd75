"""A run's dealings with the perf history: the baseline before it, and the recording after."""

import shlex
from collections.abc import Callable, Mapping

from ci_lib.config.model import Pipeline
from ci_lib.config.resolve import as_variables
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.errors import Fault, UsageError
from ci_lib.perf import history
from ci_lib.perf.history.model import Recording, StageMeasurements
from ci_lib.perf.judging import StageBaseline
from ci_lib.plan.model import Plan
from ci_lib.results.benchmarks import Baseline, BenchmarkResult
from ci_lib.results.run import RunResult, StageResult, Status, now

# Called only if the run has benchmarks, so that a missing variable stops no other run.
Where = Callable[[], Database]


def history_partition(pipeline: Pipeline, parameters: Mapping[str, str | bool]) -> str:
    """The values of `perf.split_by`, as history keys them."""
    values = as_variables(parameters)
    return " ".join(f"{name}={shlex.quote(values[name])}" for name in sorted({*pipeline.perf.split_by}))


def shared_or_default(plan: Plan) -> Where:
    return lambda: configured_database(plan.perf) if plan.perf.database else default_database()


def _timed_stages(plan: Plan) -> list[str]:
    return [job.id for job in plan.jobs.values() if any(each.timed for each in job.stage.benchmarks.values())]


def read_baseline(plan: Plan, where: Where) -> Baseline:
    """A history that is down stops no build: its stages measure, keep their results, and end as faults."""
    if not (stages := _timed_stages(plan)):
        return Baseline()
    try:
        with history.open_history(where()) as opened:
            return opened.baseline(plan.pipeline, stages, plan.split)
    except (Fault, UsageError) as error:
        return Baseline(problem=str(error))


def local_baseline(plan: Plan, warn: Callable[[str], None]) -> Baseline:
    """The shared history where it can be had. This machine's own fills in, since its GPU may be another."""
    own = read_baseline(plan, default_database)
    if not plan.perf.database or not _timed_stages(plan):
        return own
    try:
        database = configured_database(plan.perf)
    except UsageError as error:
        warn(f"benchmarks are judged by this machine's own history, not the shared one: {error}")
        return own
    shared = read_baseline(plan, lambda: database)
    series = {
        stage: tuple({(s.gpu, s.key): s for side in (own, shared) for s in side.series.get(stage, ())}.values())
        for stage in {**own.series, **shared.series}
    }
    return Baseline(series=series, findings=own.findings + shared.findings, problem=shared.problem or own.problem)


def record_if_baseline(run: RunResult, where: Where) -> RunResult:
    """The run once it is in history, if it belongs there. Not getting it there is a fault of the run."""
    if not run.sets_baseline or run.status is Status.ABORTED or not measured_stages(run):
        return run
    try:
        return record_run(where(), run)
    except (Fault, UsageError) as error:
        problem = (
            f"the benchmarks were not recorded: {error}. They are in run.json; add them with: ci-lib perf record FOLDER"
        )
        status = run.status if run.status.is_bad else Status.FAULT
        return run.model_copy(update={"status": status, "reason": "; ".join(filter(None, (run.reason, problem)))})


def record_run(database: Database, run: RunResult) -> RunResult:
    """Record a run, judging first what it could not. Returns it with those verdicts and the open findings."""
    with history.open_history(database) as opened:
        stages = measured_stages(run)
        if unjudged := [id_ for id_, stage in stages.items() if _has_unjudged(stage)]:
            baseline = opened.baseline(run.pipeline, unjudged, run.split)
            stages |= {id_: _judged_late(stages[id_], baseline, id_) for id_ in unjudged}
        time = run.started or now()
        recording = Recording(
            pipeline=run.pipeline,
            id=f"{run.id}@{time:%Y%m%dT%H%M%S}",  # a job that is made anew counts from 1 again
            time=time,
            stages={id_: StageMeasurements(s.gpu_model, s.benchmarks, s.node) for id_, s in stages.items()},
            split=run.split,
            commit=run.commit,
            url=run.url,
        )
        opened.record(recording)
        findings = tuple(each for each in opened.findings(run.pipeline) if each.split == run.split)
    return run.model_copy(update={"stages": run.stages | stages, "findings": findings})


def measured_stages(run: RunResult) -> dict[str, StageResult]:
    """Figures from a sick node are no evidence."""
    return {
        id_: stage
        for id_, stage in run.stages.items()
        if (stage.status in (Status.PASSED, Status.FAILED) or stage.blame == "history")
        and any(result.measurements for result in stage.benchmarks.values())
    }


def _has_unjudged(stage: StageResult) -> bool:
    return any(each.status == "unjudged" for result in stage.benchmarks.values() for each in result.measurements)


def _judged_late(stage: StageResult, baseline: Baseline, id_: str) -> StageResult:
    gate = StageBaseline.of(baseline.series.get(id_, ()), stage.gpu_model)
    cases = sum(len(result.measurements) for result in stage.benchmarks.values())

    def judged(result: BenchmarkResult) -> BenchmarkResult:
        measurements = tuple(gate.judged(each, cases, len(each.samples)) for each in result.measurements)
        return result.model_copy(update={"measurements": measurements})

    return stage.model_copy(update={"benchmarks": {name: judged(each) for name, each in stage.benchmarks.items()}})
