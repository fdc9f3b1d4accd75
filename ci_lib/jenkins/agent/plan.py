"""`ci-lib agent plan`. It reads the checkout, but runs nothing from it."""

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
from ci_lib.lifecycle.baseline import read_baseline, shared_or_default
from ci_lib.lifecycle.cache import agent_store_access, mark_cached_jobs
from ci_lib.lifecycle.start import changes_in, make_plan
from ci_lib.plan.model import Plan
from ci_lib.plan.subset import require_runnable
from ci_lib.results.run import StageResult, Status
from ci_lib.results.skips import SkipCause
from ci_lib.runtime import choose_runtime
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository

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

    return call.run_and_write_outcome("plan", work)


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
    refused = [job for job in made.jobs.values() if job.skip_cause is SkipCause.FORK]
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
