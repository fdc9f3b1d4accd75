"""`ci-lib agent stage`: one attempt at one stage."""

import os
from contextlib import suppress
from pathlib import Path

from ci_lib.executor.context import RunSettings
from ci_lib.executor.scratch import open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent import checkout, schedule
from ci_lib.jenkins.agent.answering import AgentCall, Answer
from ci_lib.jenkins.protocol import PLAN, RUN, SOURCE, StageRequest
from ci_lib.lifecycle import notifications
from ci_lib.lifecycle.cache import agent_store_access, release
from ci_lib.lifecycle.start import node_name
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.runtime import choose_runtime
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository

_LARGE_STASH = 100 * 10**6
# On an abort Jenkins signals a process's children first, and the process itself once they have ended.
_SIGNAL_LAG_SECONDS = 2
# Jenkins also signals every process that has one of these in its environment, and waits for each.
_PROCESS_COOKIES = ("JENKINS_SERVER_COOKIE", "JENKINS_NODE_COOKIE")


def stage(call: AgentCall, request: StageRequest) -> StageResult:
    # An abort then reaches this process without delay, and this process stops the stage's own.
    for cookie in _PROCESS_COOKIES:
        os.environ.pop(cookie, None)
    return call.run_and_write_outcome(request.stage, lambda: _stage(request, call.listener), request.attempt)


def _stage(request: StageRequest, listener: Listener) -> Answer:
    made = protocol.read(Plan, PLAN)
    ended = {job.id: job.cached for job in made.jobs.values() if job.cached}
    ended |= {id_: answer for id_, tries in request.attempts.items() if tries and (answer := tries[-1].answer())}
    options = RunSettings(
        SOURCE.resolve(),
        RUN.resolve(),
        node_name(),
        choose_runtime(None),
        store_access=agent_store_access(made),
        signal_lag=_SIGNAL_LAG_SECONDS,
    )
    notifications.stage_started(made, request.stage, listener.warning)
    with stop_on_signals() as stop:
        checkout.pin(Repository(options.checkout, Deadline(stop)), made.facts.revision)
        with open_run_context(options, Path.cwd(), stop, listener) as run_context:
            result = run_stage(made.jobs[request.stage], made, run_context, ended)
    notifications.stage_ended(made, request.stage, result, listener.warning)
    if result.status is Status.FAULT:
        return Answer(_set_aside(request, result))
    if options.store_access and not options.store_access.store.shared:  # the report, on another agent, cannot
        release(options.store_access, made)
    folders = _leave_for_stash(made.jobs[request.stage], result, listener)
    has_junit = _leave_junit_reports(request.stage, result)
    return Answer(result, {"folders": " ".join(folders), "has_junit": str(has_junit).lower()})


def _leave_for_stash(job: Job, result: StageResult, listener: Listener) -> list[str]:
    """Remove the files that are in the store. Return the folders that the Jenkinsfile must stash."""
    for folder in {(RUN / file.path).parent for file in result.files if file.in_store}:
        files.remove_tree(folder)
    if (size := sum(file.size for file in result.files if not file.in_store)) > _LARGE_STASH:
        listener.warning(
            f"{job.id} sends {size / 1e6:,.0f} MB through the Jenkins controller, which copes badly with over "
            f"{_LARGE_STASH // 10**6} MB. With a `store` in ci.yaml, packages go past it."
        )
    if not result.status.succeeded:
        return []
    return [folder for folder in schedule.folders_given(job) if (RUN / folder).exists()]


def _leave_junit_reports(stage: str, result: StageResult) -> bool:
    """Put the stage's test reports where the Jenkinsfile records them. Return whether there are any."""
    if not result.tests:
        return False
    from ci_lib.jenkins.agent.junit_names import copy_reports

    return copy_reports([RUN / report for report in result.tests.reports], stage, RUN / "junit")


def _set_aside(request: StageRequest, result: StageResult) -> StageResult:
    """Keep a faulty attempt's files apart from those of the attempt that follows."""
    name = f"{request.stage}.attempt{request.attempt}"
    for old, new in (
        (f"logs/{request.stage}.log", f"logs/{name}.log"),
        (f"artifacts/{request.stage}", f"artifacts/{name}"),
    ):
        with suppress(FileNotFoundError):
            (RUN / old).rename(RUN / new)
    moved = tuple(f"artifacts/{name}/{path.split('/', 2)[2]}" for path in result.artifacts)
    return result.model_copy(update={"log": result.log and f"logs/{name}.log", "artifacts": moved, "tests": None})
