"""A run's dealings with the records of the main branch: whether it may select tests, and leaving a record."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ci_lib.cache.access import with_files_in_store
from ci_lib.config.steps import builds_in, selects_tests
from ci_lib.errors import CiLibError, Fault, UsageError
from ci_lib.impact.access import RecordAccess
from ci_lib.lifecycle.cache import agent_store_access
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import with_stage
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, StageResult, Status, now
from ci_lib.store import Entry, Store, open_store
from ci_lib.store.builds import RecordedBuild
from ci_lib.system.cancellation import Deadline

_MOST_MISSED_TESTS = 100


def uses_records(plan: Plan) -> bool:
    """Return whether any stage compares itself with the main branch. Other pipelines leave no records."""
    has_costs = any(builds_in(job.stage.run) or _has_budget(job) for job in plan.jobs.values())
    return has_costs or plan.tests_packages


def _has_budget(job: Job) -> bool:
    return any(not isinstance(source, list) and source.budget for source in job.stage.packages.values())


def local_record_access(plan: Plan) -> RecordAccess | None:
    """A local run reads the shared records too, but writes only to this machine's own store."""
    if not uses_records(plan):
        return None
    own_store = open_store(None)
    stores = [own_store]
    if plan.store:
        # The cache warns of a store whose address is not set.
        with suppress(UsageError):
            stores.insert(0, open_store(plan.store))
    return RecordAccess(plan.pipeline, tuple(stores), own_store if plan.sets_baseline else None)


def agent_record_access(plan: Plan) -> RecordAccess | None:
    """Return None unless the agent can reach a shared store. One agent's own records might lack a later failure."""
    if not uses_records(plan):
        return None
    access = agent_store_access(plan)
    if not access.store.shared:
        return None
    may_write = plan.sets_baseline and access.can_write
    return RecordAccess(plan.pipeline, (access.store,), access.store if may_write else None)


def with_selection(plan: Plan, access: RecordAccess | None, *, all_tests: bool = False) -> Plan:
    """Return the plan with each job that has `tests: changed` either selecting, or knowing why it does not."""
    if not any(selects_tests(job.stage.run) for job in plan.jobs.values()):
        return plan
    reason = _reason_for_all_tests(plan, access, all_tests)
    jobs = {job.id: _with_selection(job, reason) for job in plan.jobs.values()}
    return plan.model_copy(update={"jobs": jobs})


def _with_selection(job: Job, reason_for_all: str | None) -> Job:
    if not selects_tests(job.stage.run) or job.reason_for_all_tests:
        return job
    if reason_for_all:
        return job.model_copy(update={"reason_for_all_tests": reason_for_all})
    # A partial package must never be stored as a whole one, and a whole one would have every test run again.
    return with_stage(job, cache=None).model_copy(update={"selects_tests": True})


def _reason_for_all_tests(plan: Plan, access: RecordAccess | None, all_tests: bool) -> str | None:
    if all_tests:
        return "--all-tests was given"
    if any(job.test_choice for job in plan.jobs.values()):
        return "tests were chosen by hand"
    # A local run is refused instead, since its user may not expect to wait for them all.
    if plan.facts.trigger != "local" and any(job.stage.publish for job in plan.jobs.values()):
        return "this build publishes"
    if access is None:
        return "this build can reach no shared store, which the records of the main branch need"
    try:
        has_records = any(records.exist(Deadline()) for records in access.sources)
    except (Fault, OSError) as error:
        return f"the records of the main branch cannot be read: {error}"
    return None if has_records else "the main branch has left no record yet"


def record_main_build(
    run: RunResult,
    plan: Plan,
    access: RecordAccess | None,
    folder: Path,
    warn: Callable[[str], None],
    deadline: Deadline,
) -> RunResult:
    """Leave the record of a build of the main branch. Return the run with the failures that selection would miss."""
    if access is None or access.writable_store is None:
        return run
    from ci_lib.impact import recording
    from ci_lib.impact.vouching import latest_verdicts

    try:
        failures = list(recording.failed_tests(run, folder))
        fingerprints = {str(result.fingerprint) for _, result in failures}
        verdicts = latest_verdicts(access, fingerprints, deadline) if fingerprints else {}
        missed_tests = recording.missed_tests(failures, verdicts)
        run = run.model_copy(update={"missed_tests": tuple(missed_tests[:_MOST_MISSED_TESTS])})
        access.writable_store.records(run.pipeline).add(recording.record_of(run, folder), deadline)
        _store_files(run, access.writable_store, folder, deadline)
        if run.commit and plan.tests_packages:
            access.writable_store.builds(run.pipeline).add(_recorded_build(run, run.commit, plan), deadline)
    except (CiLibError, OSError) as error:
        warn(f"this build of the main branch left no whole record, so its verdicts may not count: {error}")
    return run


def _recorded_build(run: RunResult, commit: str, plan: Plan) -> RecordedBuild:
    """Return what it takes to run a stage of this build again. That leaves out what the plan knew of the past."""
    plan = plan.model_copy(update={"baseline": Baseline(), "test_times": {}, "base_candidates": ()})
    stages = {stage_id: with_files_in_store(_files_of(stage)) for stage_id, stage in run.stages.items()}
    return RecordedBuild(commit=commit, plan=plan, stages=stages)


def _files_of(stage: StageResult) -> StageResult:
    files = StageResult(status=stage.status, packages=stage.packages, outputs=stage.outputs)
    if not stage.benchmarks:
        return files
    # By these a later build tells a slow node from a base that was slow already.
    return files.model_copy(update={"benchmarks": stage.benchmarks, "gpu_model": stage.gpu_model, "image": stage.image})


def _store_files(run: RunResult, store: Store, folder: Path, deadline: Deadline) -> None:
    """Store the files that are only in the run's folder. On Jenkins they have travelled through the store already."""
    for stage_id, stage in run.stages.items():
        if not stage.files or not all((folder / file.path).exists() for file in stage.files):
            continue
        entry = Entry(
            pipeline=run.pipeline,
            stage=stage_id,
            scope="shared",
            key=uuid.uuid4().hex,
            created=now(),
            run=run.id,
            commit=run.commit,
            result=StageResult(status=Status.PASSED, packages=stage.packages, outputs=stage.outputs),
        )
        store.save(entry, folder, deadline)
    store.release(run.id, deadline)
