"""`ci-lib agent plan` and `stage`. Only `stage` runs anything from the checkout."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ci_lib.config.digest import digest
from ci_lib.config.loading import load_layers
from ci_lib.config.model import Pipeline
from ci_lib.errors import StageFailed, UsageError
from ci_lib.executor.scratch import RunSettings, choose_runtime, open_run_context
from ci_lib.executor.stage import run_stage
from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent import checkout, schedule
from ci_lib.jenkins.agent.answering import AgentCall, Answer
from ci_lib.jenkins.agent.selection import selected_stages
from ci_lib.jenkins.parameters import chosen_parameters
from ci_lib.jenkins.protocol import FIRST_PROTOCOL, PLAN, RUN, SOURCE, PlanRequest, StageRequest
from ci_lib.lifecycle import notifications
from ci_lib.lifecycle.baseline import read_baseline, shared_or_default
from ci_lib.lifecycle.cache import agent_store_access, mark_cached_jobs, release
from ci_lib.lifecycle.start import changes_in, make_plan, node_name
from ci_lib.logs.stage_log import Listener
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.planner import FORK_REFUSALS
from ci_lib.plan.subset import require_runnable
from ci_lib.results.run import StageResult, Status
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository

_LARGE_STASH = 100 * 10**6
# On an abort Jenkins signals a process's children first, and the process itself once they have ended.
_SIGNAL_LAG_SECONDS = 2
# Jenkins also signals every process that has one of these in its environment, and waits for each.
_PROCESS_COOKIES = ("JENKINS_SERVER_COOKIE", "JENKINS_NODE_COOKIE")
_OLD_JENKINSFILE = (
    "this Jenkinsfile was written by an earlier ci-lib. It still works, but it can run a stage twice "
    "and it hides stages from Jenkins' graph. Run `ci-lib generate` and commit the result."
)


def plan(call: AgentCall, show: Callable[[Plan], None]) -> StageResult:
    request = protocol.read(PlanRequest)

    def work() -> Answer:
        if call.protocol == FIRST_PROTOCOL:
            call.listener.warning(_OLD_JENKINSFILE)
        try:
            show(_plan(call, request))
        except UsageError as error:
            raise StageFailed(str(error)) from error
        return Answer(StageResult(status=Status.PASSED))

    return call.answer("plan", work)


def _plan(call: AgentCall, request: PlanRequest) -> Plan:
    repository = Repository(SOURCE.resolve())
    checkout.clean(repository)
    pipeline = _trusted_pipeline(repository.root, request)
    facts = checkout.build_facts(repository, request, pipeline.main_branch)
    made = make_plan(
        pipeline,
        chosen_parameters(pipeline, request, call.listener.warning),
        facts,
        changes_in(repository, facts),
        stages=selected_stages(pipeline, request, facts),
        run_id=re.sub(r"[^A-Za-z0-9_.-]+", "-", os.environ.get("BUILD_TAG", ""))[-60:] or None,
        url=os.environ.get("BUILD_URL"),
    )
    refused = [job for job in made.jobs.values() if job.reason in FORK_REFUSALS]
    if refused and all(job.action == "skipped" for job in made.jobs.values()):
        raise UsageError(f"no stage may test this fork's change. {refused[0].id}: {refused[0].reason}")
    require_runnable(made)
    made = made.model_copy(update={"baseline": read_baseline(made, shared_or_default(made))})
    store_access = agent_store_access(made)
    made = mark_cached_jobs(
        made, repository.root, choose_runtime(None), store_access if store_access.transfers_files else None, Deadline()
    )
    files.write_text(PLAN, made.model_dump_json(exclude_defaults=True, by_alias=True))
    if call.protocol == FIRST_PROTOCOL:
        schedule.write_first_protocol_schedule(pipeline, made)
    else:
        schedule.write_schedule(made)
    return made


def _trusted_pipeline(root: Path, request: PlanRequest) -> Pipeline:
    for path in filter(None, (layer.path for layer in request.configuration)):
        if not files.is_inside(root / path, root):
            raise UsageError(f"{path} is a link that leads out of the checkout")
    pipeline = load_layers(root, request.configuration)
    if digest(pipeline) == request.digest:
        return pipeline
    if os.environ.get("CHANGE_FORK"):
        raise UsageError(
            "this fork's configuration is not the one that the trusted Jenkinsfile was generated from. "
            "A change to it must be pushed by a maintainer, to a branch of the repository itself."
        )
    raise UsageError(
        "the Jenkinsfile is stale: the configuration has changed. Run `ci-lib generate` and commit the result."
    )


def stage(call: AgentCall, request: StageRequest) -> StageResult:
    # An abort then reaches this process without delay, and this process stops the stage's own.
    for cookie in _PROCESS_COOKIES:
        os.environ.pop(cookie, None)
    return call.answer(request.stage, lambda: _stage(request, call.listener), request.attempt)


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
