"""Gathers the facts of a run, and makes its plan."""

import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from ci_lib.config.digest import digest
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.services import LOGIN_VARIABLES, registry_login
from ci_lib.errors import StageFailed
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.lifecycle.project import cone_with_configuration, describe_project
from ci_lib.lifecycle.version import version_of, with_version
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.plan.planner import Changes, fails_fast, plan_jobs, read_parameters, trust_in
from ci_lib.results.run import Revision, now
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import GitError, Repository
from ci_lib.workspace.changes import changed_paths, is_edited
from ci_lib.workspace.git_version import highest_tag_of


def make_plan(
    pipeline: Pipeline,
    parameter_values: Mapping[str, str | bool],
    facts: BuildContext,
    changes: Changes,
    *,
    stages: Collection[str] = (),
    benchmarks: Collection[str] = (),
    run_id: str | None = None,
    url: str | None = None,
    version: str | None = None,
    on_agent: bool = False,
) -> Plan:
    """Decide everything about a run that starts at this moment.

    A parameter that `parameter_values` lacks gets its default. `stages` and `benchmarks` narrow the run to those
    names, unless they are empty. Without `version`, the jobs that ask for one get it from the checkout's tags.
    """
    parameters = read_parameters(pipeline, parameter_values)
    started = now()
    project = describe_project(pipeline)
    jobs = plan_jobs(pipeline, parameters, facts, changes, stages, benchmarks, project)
    jobs = with_version(
        jobs, lambda: version or version_of(pipeline, facts, on_agent=on_agent), pipeline.origin.checkout
    )
    return Plan(
        pipeline=pipeline.name,
        id=run_id or new_run_id(started),
        started=started,
        url=url,
        facts=facts,
        parameters=parameters,
        secret_variables=_secret_variables(pipeline),
        host_allowed=trust_in(pipeline, facts).may_run_on_host,
        jobs=jobs,
        project=project,
        dockerfiles=_dockerfiles_to_carry(jobs.values(), pipeline.origin.checkout),
        fail_fast=fails_fast(pipeline, parameters, facts, changes, project),
        perf=pipeline.perf,
        store=pipeline.store,
        github=pipeline.github,
        trends_url=pipeline.trends.url if pipeline.trends else None,
        selected=tuple(stages),
        chosen_benchmarks=tuple(benchmarks),
        configuration=pipeline.origin.layers,
        included_files=pipeline.origin.included_files,
        digest=digest(pipeline),
        split=history_partition(pipeline, parameters),
        tests_packages=any(_tests_packages(stage) for stage in pipeline.stages.values()),
        sets_baseline=_sets_baseline(pipeline, facts, stages),
    )


def _tests_packages(stage: Stage) -> bool:
    if any(suite.package for suite in stage.tests.values()):
        return True
    return bool(stage.install) and bool(stage.tests or stage.benchmarks)


def new_run_id(started: datetime) -> str:
    random_suffix = uuid.uuid4().hex[:6]
    return f"{started:%Y%m%d-%H%M%S}-{random_suffix}"


def _dockerfiles_to_carry(jobs: Iterable[Job], checkout: Path) -> dict[str, str]:
    """Return the Dockerfiles of the jobs whose agents will have no checkout to read them from."""
    images = [job.image for job in jobs if job.image and job.image.dockerfile and not job.stage.checkout]
    if not images:
        return {}
    from ci_lib.runtime.docker.image_build import read_dockerfile

    dockerfiles = {}
    for image in images:
        # The stage will say what is wrong with a Dockerfile that cannot be read.
        with suppress(StageFailed):
            dockerfiles[str(image.dockerfile)] = read_dockerfile(image, checkout.resolve(), Deadline())
    return dockerfiles


def _secret_variables(pipeline: Pipeline) -> tuple[str, ...]:
    """Return the name of each environment variable that may hold a secret or a login."""
    names = set(LOGIN_VARIABLES)
    for stage in pipeline.stages.values():
        for secret_name, secret in stage.secrets.items():
            names.update(secret.variables(secret_name))
    for image_name in pipeline.images:
        names.update(registry_login(image_name))
    return tuple(sorted(names))


def _sets_baseline(pipeline: Pipeline, facts: BuildContext, selected_stages: Collection[str]) -> bool:
    """Return whether later runs are to be judged by this run's benchmarks."""
    if not facts.is_branch(pipeline.main_branch) or facts.revision.edited:
        return False
    if facts.trigger == "local":
        # On a developer's machine, measuring one stage alone is the ordinary way.
        return True
    return not selected_stages


def plan_local_run(
    pipeline: Pipeline,
    parameter_values: Mapping[str, str | bool],
    stages: Collection[str],
    branch: str | None,
    benchmarks: Collection[str] = (),
) -> Plan:
    """Plan a run of the checkout as it stands, uncommitted edits included.

    `branch` is the branch that conditions see. The default is the branch or the tag that is checked out.
    """
    repository = Repository(pipeline.origin.checkout)
    if not repository.exists:
        facts = BuildContext(branch=branch or "", revision=Revision(edited=True))
        return make_plan(pipeline, parameter_values, facts, unknown_changes, stages=stages, benchmarks=benchmarks)

    facts = _describe_checkout(repository, branch, pipeline)
    changes = changes_in(repository, facts)
    plan = make_plan(pipeline, parameter_values, facts, changes, stages=stages, benchmarks=benchmarks)

    # `--branch` tells conditions what to see. It cannot turn another branch's commit into one of the main branch.
    if plan.sets_baseline and _has_left_branch(repository, facts.revision.commit, pipeline.main_branch):
        return plan.model_copy(update={"sets_baseline": False})
    return plan


def _describe_checkout(repository: Repository, branch: str | None, pipeline: Pipeline) -> BuildContext:
    branch = branch or repository.branch() or ""
    if branch == pipeline.main_branch:
        # On the main branch, changes count from the last successful build, which only Jenkins knows.
        since = None
    else:
        since = repository.fork_point(pipeline.main_branch)
    edited = is_edited(repository, cone_with_configuration(pipeline))
    revision = Revision(commit=repository.commit(), tree=repository.tree(), edited=edited, since=since)
    # As on Jenkins, a run is of a branch or of a tag. Tagging a branch's commit does not make its runs releases.
    tag = None if branch else _tag_of_checkout(repository, pipeline)
    return BuildContext(branch=branch, tag=tag, revision=revision)


def _tag_of_checkout(repository: Repository, pipeline: Pipeline) -> str | None:
    """Of several tags of HEAD's commit, return the one that was checked out, or else that of the highest version."""
    any_tag = repository.any_tag()
    if any_tag is None:
        return None
    highest_tag = highest_tag_of(repository, str(repository.commit()), pipeline.tag_prefix)
    return repository.checked_out_tag() or highest_tag or any_tag


def _has_left_branch(repository: Repository, head_commit: str | None, branch: str) -> bool:
    """Return whether the repository has the branch, and the checkout is not known to be at one of its commits."""
    return repository.has_branch(branch) and repository.fork_point(branch) != head_commit


def warn_of_missing_main_branch(pipeline: Pipeline, facts: BuildContext, warn: Callable[[str], None]) -> None:
    """Warn if `main_branch` names no branch, since the history would then stay empty without a word."""
    name = pipeline.main_branch
    if facts.branch == name or facts.tag or facts.pull_request is not None or not facts.revision.commit:
        return
    if not Repository(pipeline.origin.checkout).has_branch(name):
        warn(
            f"main_branch is {name!r}, but this checkout has no such branch. Only runs of that branch set the "
            "baseline, and without it every file counts as changed. Set main_branch in ci.yaml, or fetch the branch."
        )


def changes_in(repository: Repository, facts: BuildContext) -> Changes:
    """Return a function that lists the run's changed files, so that git is asked only if a condition needs them."""

    @cache
    def list_changed_files() -> Sequence[str] | None:
        # A tag is tested whole, whichever branch its commit came from.
        if not facts.revision.since or facts.tag:
            return None
        try:
            return changed_paths(repository, facts.revision.since)
        except GitError:
            # A partial clone may be unable to fetch the files of the base.
            return None

    return list_changed_files


def unknown_changes() -> Sequence[str] | None:
    """Stand in for `changes_in` where the changed files cannot be known."""
    return None
