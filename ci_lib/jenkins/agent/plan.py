"""`ci-lib agent plan`. It reads the checkout, but runs nothing from it."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from ci_lib.config.digest import digest
from ci_lib.config.loading import load_layers
from ci_lib.config.model import Pipeline
from ci_lib.errors import StageFailed, UsageError
from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent import checkout, schedule
from ci_lib.jenkins.agent.answering import AgentCall, Answer
from ci_lib.jenkins.agent.selection import selected_stages
from ci_lib.jenkins.parameters import chosen_parameters
from ci_lib.jenkins.protocol import FIRST_PROTOCOL, PLAN, SOURCE, PlanRequest
from ci_lib.lifecycle.base import with_base_candidates
from ci_lib.lifecycle.baseline import database_locator, read_baseline
from ci_lib.lifecycle.cache import agent_store_access, mark_cached_jobs
from ci_lib.lifecycle.records import agent_record_access, with_selection
from ci_lib.lifecycle.start import changes_in, make_plan, warn_of_missing_main_branch
from ci_lib.lifecycle.tests import with_test_times
from ci_lib.lifecycle.version import warn_of_unexpected_version
from ci_lib.plan.model import Plan
from ci_lib.plan.subset import require_runnable
from ci_lib.results.run import StageResult, Status
from ci_lib.results.skips import SkipCause
from ci_lib.runtime import choose_runtime
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository

_LONGEST_RUN_ID = 60
_DIGITS_OF_HASH = 8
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
            build_plan = _plan(call, request)
        except UsageError as error:
            raise StageFailed(str(error)) from error
        if build_plan.why_nothing_is_built:
            call.say(f"No stage runs, since {build_plan.why_nothing_is_built}.")
        else:
            show(build_plan)
        return Answer(StageResult(status=Status.PASSED), {"fail_fast": protocol.as_column(build_plan.fail_fast)})

    return call.run_and_write_outcome("plan", work)


def _plan(call: AgentCall, request: PlanRequest) -> Plan:
    repository = Repository(SOURCE.resolve())
    # These steps may fetch. A signal must end git too, which has a process group of its own.
    with stop_on_signals() as stop:
        stoppable_repository = Repository(repository.root, Deadline(stop))
        checkout.clean(stoppable_repository)
        pipeline = _trusted_pipeline(repository.root, request)
        facts = checkout.build_facts(stoppable_repository, request, pipeline.main_branch)
        stop.check()
    warn_of_missing_main_branch(pipeline, facts, call.listener.warning)
    build_plan = make_plan(
        pipeline,
        chosen_parameters(pipeline, request, call.listener.warning),
        facts,
        changes_in(repository, facts),
        stages=selected_stages(pipeline, request, facts),
        run_id=run_id_for(os.environ.get("BUILD_TAG", "")),
        url=os.environ.get("BUILD_URL"),
        on_agent=True,
    )
    warn_of_unexpected_version(pipeline, build_plan, call.listener.warning)
    _require_fork_to_be_tested(build_plan)
    require_runnable(build_plan)
    if not build_plan.why_nothing_is_built:
        build_plan = with_base_candidates(build_plan, repository, pipeline.main_branch)
        build_plan = _with_earlier_results(build_plan, repository.root, call.listener.warning)

    files.write_text(PLAN, build_plan.model_dump_json(exclude_defaults=True, by_alias=True))
    if call.protocol == FIRST_PROTOCOL:
        schedule.write_first_protocol_schedule(pipeline, build_plan)
    else:
        schedule.write_schedule(build_plan)
    return build_plan


def _with_earlier_results(build_plan: Plan, checkout_root: Path, warn: Callable[[str], None]) -> Plan:
    """Add what the history and the store know."""
    baseline = read_baseline(build_plan, database_locator(build_plan))
    build_plan = build_plan.model_copy(update={"baseline": baseline})
    build_plan = with_selection(build_plan, agent_record_access(build_plan))
    build_plan = _with_cached_jobs(build_plan, checkout_root)
    return with_test_times(build_plan, warn)


def run_id_for(build_tag: str) -> str | None:
    """Return an id from Jenkins' tag for the build, fit for a container's name. Its end holds the build's number."""
    run_id = re.sub(r"[^A-Za-z0-9_.-]+", "-", build_tag)
    if len(run_id) <= _LONGEST_RUN_ID:
        return run_id or None
    # The projects of a monorepo build the same branches, so their tags may differ only at the start. With one id,
    # the first build to end would release the other's files in the store.
    prefix = hashlib.sha256(run_id.encode()).hexdigest()[:_DIGITS_OF_HASH] + "-"
    return prefix + run_id[len(prefix) - _LONGEST_RUN_ID :]


def _require_fork_to_be_tested(build_plan: Plan) -> None:
    """Refuse a build that would be green only because a fork may run none of its stages."""
    jobs = build_plan.jobs.values()
    refused = [job for job in jobs if job.skip_cause is SkipCause.FORK]
    if refused and all(job.action == "skipped" for job in jobs):
        raise UsageError(f"no stage may test this fork's change. {refused[0].id}: {refused[0].reason}")


def _with_cached_jobs(build_plan: Plan, checkout_root: Path) -> Plan:
    store_access = agent_store_access(build_plan)
    # This agent's own cache says nothing about the agents on which the stages will run.
    shared_access = store_access if store_access.transfers_files else None
    return mark_cached_jobs(build_plan, checkout_root, choose_runtime(None), shared_access, Deadline())


def _trusted_pipeline(root: Path, request: PlanRequest) -> Pipeline:
    """Load the checkout's configuration, which must be the one that the Jenkinsfile was generated from."""
    for layer in request.configuration:
        if layer.path and not files.is_inside(root / layer.path, root):
            raise UsageError(f"{layer.path} is a link that leads out of the checkout")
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
