"""`ci-lib agent stage`: one attempt at one stage."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ci_lib.executor.context import RunSettings
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent import checkout, junit_recording, shielding
from ci_lib.jenkins.agent.answering import AgentCall, Answer
from ci_lib.jenkins.agent.folders import folders_given
from ci_lib.jenkins.protocol import PLAN, RUN, SOURCE, StageRequest
from ci_lib.lifecycle import notifications
from ci_lib.lifecycle.cache import agent_store_access, release
from ci_lib.lifecycle.records import agent_record_access
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.results.tests import results_path
from ci_lib.runtime import choose_runtime
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository
from ci_lib.system.machine import node_name

_LARGE_STASH = 100 * 10**6


def stage(call: AgentCall, request: StageRequest) -> StageResult:
    signal_lag = shielding.drop_cookies()
    work = partial(_make_attempt, request, call.listener, signal_lag)
    return call.run_and_write_outcome(request.stage, work, request.attempt)


def _make_attempt(request: StageRequest, listener: Listener, signal_lag: float) -> Answer:
    """Run the stage, and arrange its files for the Jenkinsfile to stash and archive."""
    plan = protocol.read(Plan, PLAN)
    job = plan.jobs[request.stage]
    store_access = agent_store_access(plan)
    settings = RunSettings(
        checkout=SOURCE.resolve(),
        folder=RUN.resolve(),
        node=node_name(),
        runtime=choose_runtime(None),
        store_access=store_access,
        records=agent_record_access(plan),
        signal_lag=signal_lag,
        may_publish=True,
    )

    notifications.stage_started(plan, job.id, listener.warning)
    with stop_on_signals() as stop:
        if job.stage.checkout:
            checkout.pin(Repository(settings.checkout, Deadline(stop)), plan.facts.revision, plan.project.cone)
        with open_run_context(settings, plan, [job], Path.cwd(), stop, listener) as run_context:
            result = run_stage(job, plan, run_context, _finished_stages(plan, request))
    notifications.stage_ended(plan, job.id, result, listener.warning)

    if result.status is Status.FAULT:
        return Answer(_rename_files_of_attempt(request, result))
    if not store_access.store.shared:
        # The run's hold on this agent's own cache has to end here, since the report runs on another agent.
        release(store_access, plan)
    folders = _prepare_folders_to_stash(job, result, listener)
    details = {
        "folders": " ".join(folders),
        "has_junit": protocol.as_column(junit_recording.leave_reports_of_stage(plan, job, result)),
        "has_test_results": protocol.as_column(any(map(_has_test_results, [result, *result.spared.values()]))),
        "has_compile_times": protocol.as_column(_has_compile_times_to_record(plan, result)),
        "spared": " ".join(result.spared) if result.status is Status.PASSED else "",
    }
    return Answer(result, details)


def _has_compile_times_to_record(plan: Plan, result: StageResult) -> bool:
    """Return whether the report will need the stage's file of times. Jenkins fails if it is asked for none."""
    times = result.compile_times
    return plan.sets_baseline and times is not None and times.all_files is not None and (RUN / times.all_files).exists()


def _has_test_results(result: StageResult) -> bool:
    return bool(result.tests and result.tests.results)


def _finished_stages(plan: Plan, request: StageRequest) -> dict[str, StageResult]:
    """Return the results of the plan's cached jobs, and of those needs of the stage that have run or were spared."""
    results = {job.id: job.cached for job in plan.jobs.values() if job.cached}
    for stage_id, attempts in request.attempts.items():
        answer = attempts[-1].answer() if attempts else None
        if answer:
            results[stage_id] = answer
    # An earlier Jenkinsfile runs a spared stage all the same, and its own result then counts.
    for result in list(results.values()):
        results = result.spared | results
    return results


def _prepare_folders_to_stash(job: Job, result: StageResult, listener: Listener) -> list[str]:
    """Remove the files that are in the store. Return the folders that the Jenkinsfile must stash."""
    stored_folders = {(RUN / file.path).parent for file in result.files if file.in_store}
    for folder in stored_folders:
        files.remove_tree(folder)
    stashed_bytes = sum(file.size for file in result.files if not file.in_store)
    if stashed_bytes > _LARGE_STASH:
        listener.warning(
            f"{job.id} sends {stashed_bytes / 1e6:,.0f} MB through the Jenkins controller, which copes badly with over "
            f"{_LARGE_STASH // 10**6} MB. With a `store` in ci.yaml, packages go past it."
        )
    if not result.status.succeeded:
        return []
    return [folder for folder in folders_given(job) if (RUN / folder).exists()]


def _rename_files_of_attempt(request: StageRequest, result: StageResult) -> StageResult:
    """Rename a faulty attempt's files, so that they neither pass for the next attempt's nor are replaced by them."""
    attempt_name = f"{request.stage}.attempt{request.attempt}"
    log = f"logs/{attempt_name}.log"
    old_artifacts = f"artifacts/{request.stage}"
    new_artifacts = f"artifacts/{attempt_name}"
    with suppress(FileNotFoundError):
        (RUN / f"logs/{request.stage}.log").rename(RUN / log)
    with suppress(FileNotFoundError):
        (RUN / old_artifacts).rename(RUN / new_artifacts)
    with suppress(FileNotFoundError):
        (RUN / results_path(request.stage)).rename(RUN / results_path(attempt_name))
    artifacts = tuple(new_artifacts + path.removeprefix(old_artifacts) for path in result.artifacts)
    return result.model_copy(update={"log": log if result.log else None, "artifacts": artifacts, "tests": None})
