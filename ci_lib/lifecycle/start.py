"""Gathers the facts of a run, and makes its plan."""

import os
import socket
import uuid
from collections.abc import Collection, Mapping

from ci_lib.config.digest import digest
from ci_lib.config.model import Pipeline
from ci_lib.config.services import LOGIN_VARIABLES, registry_login
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.plan.model import BuildContext, Plan
from ci_lib.plan.planner import Changes, plan_jobs, read_parameters, trust_in
from ci_lib.results.run import Revision, now
from ci_lib.system.git import Repository


def node_name() -> str:
    return os.environ.get("NODE_NAME") or socket.gethostname()


def make_plan(
    pipeline: Pipeline,
    given: Mapping[str, str | bool],
    facts: BuildContext,
    changes: Changes,
    *,
    stages: Collection[str] = (),
    benchmarks: Collection[str] = (),
    run_id: str | None = None,
    url: str | None = None,
) -> Plan:
    parameters, started = read_parameters(pipeline, given), now()
    secrets = (item for stage in pipeline.stages.values() for item in stage.secrets.items())
    variables = (variable for name, secret in secrets for variable in secret.variables(name))
    logins = (variable for name in pipeline.images for variable in registry_login(name))
    is_partial = bool(stages) and facts.trigger != "local"  # here, measuring one stage is the ordinary way
    return Plan(
        pipeline=pipeline.name,
        id=run_id or f"{started:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}",
        started=started,
        url=url,
        facts=facts,
        parameters=parameters,
        secret_variables=tuple(sorted({*variables, *LOGIN_VARIABLES, *logins})),
        host_allowed=trust_in(pipeline, facts).may_run_on_host,
        jobs=plan_jobs(pipeline, parameters, facts, changes, stages, benchmarks),
        perf=pipeline.perf,
        store=pipeline.store,
        github=pipeline.github,
        selected=tuple(stages),
        configuration=pipeline.origin.layers,
        digest=digest(pipeline),
        split=history_partition(pipeline, parameters),
        sets_baseline=facts.is_branch(pipeline.main_branch) and not facts.revision.edited and not is_partial,
    )


def plan_local_run(
    pipeline: Pipeline,
    given: Mapping[str, str | bool],
    stages: Collection[str],
    branch: str | None,
    benchmarks: Collection[str] = (),
) -> Plan:
    """The plan for the checkout as it is now, uncommitted edits included."""
    repository = Repository(pipeline.origin.checkout)
    if not repository.exists:
        facts = BuildContext(branch=branch or "", revision=Revision(edited=True))
        return make_plan(pipeline, given, facts, lambda: None, stages=stages, benchmarks=benchmarks)
    branch = branch or repository.branch() or ""
    # On main, changes count from the last successful build, which only Jenkins knows.
    since = None if branch == pipeline.main_branch else repository.fork_point(pipeline.main_branch)
    revision = Revision(commit=repository.commit(), tree=repository.tree(), edited=repository.is_edited(), since=since)
    facts = BuildContext(branch=branch, revision=revision)
    plan = make_plan(pipeline, given, facts, changes_in(repository, facts), stages=stages, benchmarks=benchmarks)
    # `--branch` tells conditions what to see; it cannot make another branch's commit main's.
    if plan.sets_baseline and repository.fork_point(pipeline.main_branch) not in (None, revision.commit):
        return plan.model_copy(update={"sets_baseline": False})
    return plan


def changes_in(repository: Repository, facts: BuildContext) -> Changes:
    return lambda: repository.changed_since(facts.revision.since) if facts.revision.since else None
