"""The life of one stage. `_run_steps` lists its steps in order."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from ci_lib.cache.stage import StageCache
from ci_lib.config.fields import seconds_in
from ci_lib.errors import CiLibError, StageFailed
from ci_lib.executor import setup
from ci_lib.executor.body import run_scripts_and_benchmarks
from ci_lib.executor.collect import Collector
from ci_lib.executor.context import RunContext, StageBody, StageContext, StageRecord, StageRun
from ci_lib.executor.diagnosis import Diagnosis, final_result, machine_errors, own_errors
from ci_lib.executor.package_sizes import measure_packages
from ci_lib.executor.scratch import open_stage_folder, restore_ownership
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.shards import shard_problems
from ci_lib.results.run import GpuInfo, StageResult, Status, now
from ci_lib.runtime.image_spec import images_pushed_by
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

# A run stops within five seconds of a signal. Collecting artifacts may take this many of them.
_COLLECTING_GRACE_SECONDS = 2


def run_stage(
    job: Job,
    plan: Plan,
    run_context: RunContext,
    finished_stages: Mapping[str, StageResult],
    body: StageBody = run_scripts_and_benchmarks,
    lent_gpus: Sequence[GpuInfo] = (),
) -> StageResult:
    """Run a job whose needs have ended. Whatever happens to it comes back as its result.

    With `lent_gpus` it takes no lease, but shares the one that the caller holds.
    """
    start = time.monotonic()
    deadline = Deadline(run_context.stop, seconds_in(job.stage.timeout) if job.stage.timeout else None)
    node = run_context.settings.node
    record = StageRecord(node=node, allow_failure=job.stage.allow_failure, started=now(), version=job.version)
    secrets = Secrets()
    try:
        with own_errors(run_context.listener.warning), machine_errors():
            secrets = setup.secrets_of(job)
            with _open_log(job, run_context, secrets, record) as log:
                stage = StageRun(job, plan, run_context, finished_stages, secrets, log, deadline, record)
                result = _do_work(stage, body, lent_gpus)
                log.note(_closing_line(result))
    except CiLibError as error:
        result = record.complete(final_result(error, run_context, secrets))
    return result.model_copy(update={"seconds": round(time.monotonic() - start, 3)})


def _do_work(stage: StageRun, body: StageBody, lent_gpus: Sequence[GpuInfo]) -> StageResult:
    if stage.job.images_to_push:
        return _push_images(stage)
    if stage.job.stage.publish:
        return _check_and_publish(stage, body, lent_gpus)
    return _run_steps(stage, body, lent_gpus)


def _check_and_publish(stage: StageRun, body: StageBody, lent_gpus: Sequence[GpuInfo]) -> StageResult:
    """Run a stage that publishes. Its own steps, if it has any, are the last check of its packages."""
    from ci_lib.executor.publish import publish, require_right_to_publish

    require_right_to_publish(stage)
    if stage.job.stage.needs_session:
        _run_steps(stage, body, lent_gpus)
    else:
        with stage.deadline.paused():
            _cache_of(stage).fetch_inputs()
    return publish(stage)


def _run_steps(stage: StageRun, body: StageBody, lent_gpus: Sequence[GpuInfo]) -> StageResult:
    """Take a stage through its steps. Any of them ends it early by raising a CiLibError."""
    _require_whole_shards(stage)
    cache = _cache_of(stage)
    cached_result = cache.reuse()
    if cached_result:
        return stage.record.complete(cached_result)
    with stage.deadline.paused():
        cache.fetch_inputs()

    with ExitStack() as until_saved:
        stage_folder = until_saved.enter_context(open_stage_folder(stage.run_context, stage.job))
        runtime = until_saved.enter_context(setup.prepare_runtime(stage, stage_folder))
        diagnosis = Diagnosis(stage, runtime)
        until_saved.enter_context(diagnosis.checking_disk_on_failure())
        setup.copy_workspace(stage, stage_folder)
        collector = Collector(stage.job, stage_folder, stage.settings.folder, stage.secrets, stage.log)
        setup.receive_outputs(stage, stage_folder)
        received_tests = setup.receive_tests(stage, stage_folder)
        collector.workspace_files.record_received_outputs()

        try:
            # The leases are closed after the session, so that they outlast every process that could use a card.
            with ExitStack() as gpu_leases, runtime.open_session() as session:
                setup.set_variables(stage, session)
                gpus = setup.lease_and_check_gpus(stage, runtime, session, gpu_leases, lent_gpus)
                cached_result = cache.reuse_with(gpus)
                if cached_result:
                    return stage.record.complete(cached_result)
                with diagnosis.checking_machine_on_failure(session, gpus):
                    setup.install_inputs(stage, session)
                    body(
                        StageContext(
                            **vars(stage),
                            session=session,
                            gpus=gpus,
                            collector=collector,
                            received_tests=received_tests,
                        )
                    )
        except (CiLibError, OSError) as error:
            # Artifacts are wanted however the stage ended, but trouble with them must not hide why it did.
            with suppress(CiLibError, OSError):
                _collect_artifacts(stage, stage_folder, collector)
            diagnosis.name_failed_tests(error, collector)
            raise

        _collect_artifacts(stage, stage_folder, collector)
        diagnosis.require_passing_tests(collector)
        snapshot = stage.run_context.snapshot
        packages, outputs = collector.save_packages_and_outputs(snapshot, stage.deadline)
        measure_packages(stage, packages)
        stage.record.packages, stage.record.outputs = packages, outputs

    return cache.store(stage.record.complete(StageResult(status=Status.PASSED)))


def _require_whole_shards(stage: StageRun) -> None:
    """Keep a stage from running, and perhaps publishing, after shards that passed one by one but not together."""
    job = stage.job
    required_ids = [need for need in job.waits_for if need not in job.needs_allowed_to_fail]
    for _, problem in shard_problems(stage.plan.jobs, stage.finished_stages, among=required_ids):
        raise StageFailed(f"it did not start, since {problem}")


def _push_images(stage: StageRun) -> StageResult:
    """Run a job that has no scripts, but builds an image and pushes it to its registry."""
    if stage.plan.trust.may_push_images:
        images = images_pushed_by(stage.job, stage.plan, stage.run_context.snapshot)
        runtime = stage.settings.runtime
        stage.record.pushed = runtime.push_images(images, stage.settings.folder, stage.log, stage.deadline)
    else:
        stage.log.note(f"a fork's build neither builds nor pushes the image {stage.job.image_name} here")
    return stage.record.complete(StageResult(status=Status.PASSED))


@contextmanager
def _open_log(job: Job, run_context: RunContext, secrets: Secrets, record: StageRecord) -> Iterator[StageLog]:
    """Open the stage's log. If an error ends the stage, the log ends with it."""
    name = f"logs/{job.id}.log"
    path = run_context.settings.folder / name
    with closing(StageLog(job.id, path, secrets.masker(), run_context.listener)) as log:
        record.log = name
        log.begin(f"starting on {run_context.settings.node}")
        try:
            with own_errors(log.note), machine_errors():
                yield log
        except CiLibError as error:
            # The error may well be that the log's disk is full.
            with suppress(OSError):
                log.flush()
                record.tail = log.last_lines()
                log.note(_closing_line(final_result(error, run_context, secrets)))
            raise


def _closing_line(result: StageResult) -> str:
    if result.stopped_by:
        # The status "aborted" would read as if a person had stopped it.
        return result.reason
    return f"{result.status}: {result.reason}" if result.reason else str(result.status)


def _cache_of(stage: StageRun) -> StageCache:
    return StageCache(
        job=stage.job,
        plan=stage.plan,
        finished_stages=stage.finished_stages,
        store_access=stage.settings.store_access,
        chosen_runtime=stage.settings.runtime,
        snapshot=stage.run_context.snapshot,
        checkout=stage.settings.checkout,
        run_folder=stage.settings.folder,
        # A transfer is not the stage's work, so the stage's timeout does not apply to it.
        deadline=Deadline(stage.run_context.stop),
        log=stage.log,
        warn=stage.run_context.listener.warning,
    )


def _collect_artifacts(stage: StageRun, stage_folder: StageFolder, collector: Collector) -> None:
    """Copy the stage's artifacts into the run's folder and read its test reports. No process of it may be left."""
    stop = stage.run_context.stop
    try:
        restore_ownership(stage_folder, stage.run_context.owner, stop)
        collector.gather(Deadline(stop, grace=stop.age + _COLLECTING_GRACE_SECONDS))
    finally:
        stage.record.artifacts = collector.artifacts
        stage.record.tests = collector.tests
        collector.test_results.close()
