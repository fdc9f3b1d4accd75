"""A run's dealings with the perf history: reading the baseline before the stages, and recording the run after them."""

import shlex
from collections.abc import Callable, Mapping

from ci_lib.config.model import Pipeline
from ci_lib.config.resolve import as_variables
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.errors import Fault, Interrupted, UsageError
from ci_lib.perf import history
from ci_lib.perf.history.model import Recording, StageMeasurements
from ci_lib.perf.judging import StageBaseline
from ci_lib.plan.model import Job, Plan
from ci_lib.results.benchmarks import Baseline, Measurement
from ci_lib.results.run import RunResult, StageResult, Status, now
from ci_lib.system.cancellation import StopSignal

# Returns the database that holds the history. It is called only if the run has benchmarks, so that a missing
# variable stops no other run.
DatabaseLocator = Callable[[], Database]


def history_partition(pipeline: Pipeline, parameters: Mapping[str, str | bool]) -> str:
    """Return the values of the parameters in `perf.split_by` as the history stores them: "A=1 B='x y'".

    A run is judged only by runs that have the same partition. Stored records call it `split`.
    """
    values = as_variables(parameters)
    names = sorted(set(pipeline.perf.split_by))
    return " ".join(f"{name}={shlex.quote(values[name])}" for name in names)


def database_locator(plan: Plan) -> DatabaseLocator:
    """Return a locator for the database in `perf.database`, or for this machine's own if that key is not set."""

    def locate_database() -> Database:
        if plan.perf.database:
            return configured_database(plan.perf)
        return default_database()

    return locate_database


def has_timed_benchmarks(job: Job) -> bool:
    return any(benchmark.timed for benchmark in job.stage.benchmarks.values())


def _timed_stage_ids(plan: Plan) -> list[str]:
    return [job.id for job in plan.jobs.values() if has_timed_benchmarks(job)]


def read_baseline(plan: Plan, locate_database: DatabaseLocator) -> Baseline:
    """Read the history that the plan's benchmarks will be judged by.

    A history that is down stops no build. The baseline then holds only the problem, and the stages measure,
    keep their results, and end as faults.
    """
    stage_ids = _timed_stage_ids(plan)
    if not stage_ids:
        return Baseline()
    try:
        with history.open_history(locate_database()) as perf_history:
            return perf_history.baseline(plan.pipeline, stage_ids, plan.split)
    except (Fault, UsageError) as error:
        return Baseline(problem=str(error))


def local_baseline(plan: Plan, warn: Callable[[str], None]) -> Baseline:
    """Read the baseline of a local run from the shared history, if there is one, and from this machine's own.

    The machine's own history fills the gaps, because the shared one may never have seen its GPU.
    """
    own_baseline = read_baseline(plan, default_database)
    if not plan.perf.database or not _timed_stage_ids(plan):
        return own_baseline
    try:
        shared_database = configured_database(plan.perf)
    except UsageError as error:
        warn(f"benchmarks are judged by this machine's own history, not the shared one: {error}")
        return own_baseline
    shared_baseline = read_baseline(plan, lambda: shared_database)
    return _merge_baselines(own_baseline, shared_baseline)


def _merge_baselines(own: Baseline, shared: Baseline) -> Baseline:
    """Return the series of both baselines. Where both have the same one, the shared baseline's is used."""
    series_by_stage = {}
    for stage_id in own.series | shared.series:
        own_series = {(series.gpu, series.key): series for series in own.series.get(stage_id, ())}
        shared_series = {(series.gpu, series.key): series for series in shared.series.get(stage_id, ())}
        merged_series = own_series | shared_series
        series_by_stage[stage_id] = tuple(merged_series.values())
    return Baseline(
        series=series_by_stage,
        findings=own.findings + shared.findings,
        problem=shared.problem or own.problem,
    )


def record_if_baseline(run: RunResult, locate_database: DatabaseLocator, stop: StopSignal | None = None) -> RunResult:
    """Record the run in the history if it sets the baseline, and return the run as it then stands.

    If the history cannot be written, a run that had passed becomes a fault. A signal aborts the run.
    """
    if not run.sets_baseline or run.status is Status.ABORTED or not measured_stages(run):
        return run
    try:
        return record_run(locate_database(), run, stop)
    except Interrupted as interruption:
        reason = _with_earlier_reason(run, f"the benchmarks were not recorded: {interruption}")
        return run.model_copy(update={"status": Status.ABORTED, "reason": reason})
    except (Fault, UsageError) as error:
        return _with_recording_fault(run, error)


def _with_recording_fault(run: RunResult, error: Exception) -> RunResult:
    reason = (
        f"the benchmarks were not recorded: {error}. They are in run.json; add them with: ci-lib perf record FOLDER"
    )
    status = run.status if run.status.is_bad else Status.FAULT
    return run.model_copy(update={"status": status, "reason": _with_earlier_reason(run, reason)})


def _with_earlier_reason(run: RunResult, reason: str) -> str:
    return f"{run.reason}; {reason}" if run.reason else reason


def record_run(database: Database, run: RunResult, stop: StopSignal | None = None) -> RunResult:
    """Record a run in the history, after judging the measurements that the run itself could not judge.

    Return the run with those verdicts, and with the findings that are open afterwards.
    """
    stages = measured_stages(run)
    unjudged_ids = [stage_id for stage_id, stage in stages.items() if _has_unjudged_measurements(stage)]
    with history.open_history(database, stop) as perf_history:
        if unjudged_ids:
            baseline = perf_history.baseline(run.pipeline, unjudged_ids, run.split)
            for stage_id in unjudged_ids:
                stages[stage_id] = _judge_stage(stage_id, stages[stage_id], baseline)
        perf_history.record(_recording_of(run, stages))
        open_findings = perf_history.findings(run.pipeline)
    findings_in_partition = tuple(finding for finding in open_findings if finding.split == run.split)
    return run.model_copy(update={"stages": run.stages | stages, "findings": findings_in_partition})


def _recording_of(run: RunResult, stages: Mapping[str, StageResult]) -> Recording:
    started = run.started or now()
    measurements_by_stage = {
        stage_id: StageMeasurements(stage.gpu_model, stage.benchmarks, stage.node) for stage_id, stage in stages.items()
    }
    return Recording(
        pipeline=run.pipeline,
        # The run's id alone is not unique: a Jenkins job that is made anew counts its builds from 1 again.
        id=f"{run.id}@{started:%Y%m%dT%H%M%S}",
        time=started,
        stages=measurements_by_stage,
        split=run.split,
        commit=run.commit,
        url=run.url,
    )


def measured_stages(run: RunResult) -> dict[str, StageResult]:
    """Return the stages whose measurements belong in the history."""
    return {stage_id: stage for stage_id, stage in run.stages.items() if _has_sound_measurements(stage)}


def _has_sound_measurements(stage: StageResult) -> bool:
    # Figures from a sick node are no evidence, so a fault counts only if the history itself was to blame.
    is_sound = stage.status in (Status.PASSED, Status.FAILED) or stage.blame == "history"
    return is_sound and bool(measurements_of(stage))


def measurements_of(stage: StageResult) -> list[Measurement]:
    """Return the measurements of all the stage's benchmarks."""
    measurements: list[Measurement] = []
    for benchmark in stage.benchmarks.values():
        measurements.extend(benchmark.measurements)
    return measurements


def _has_unjudged_measurements(stage: StageResult) -> bool:
    return any(measurement.status == "unjudged" for measurement in measurements_of(stage))


def _judge_stage(stage_id: str, stage: StageResult, baseline: Baseline) -> StageResult:
    """Return the stage with a verdict on each measurement, from the samples that it already has."""
    stage_baseline = StageBaseline.of(baseline.series.get(stage_id, ()), stage.gpu_model)
    case_count = len(measurements_of(stage))
    benchmarks = {}
    for name, benchmark in stage.benchmarks.items():
        judged_measurements = tuple(
            stage_baseline.judged(measurement, case_count, len(measurement.samples))
            for measurement in benchmark.measurements
        )
        benchmarks[name] = benchmark.model_copy(update={"measurements": judged_measurements})
    return stage.model_copy(update={"benchmarks": benchmarks})
