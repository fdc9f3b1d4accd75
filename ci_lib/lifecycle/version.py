"""Gives the commit's version to the jobs that ask for it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from ci_lib.cache.scripts import leads_to_word, step_texts
from ci_lib.config.model import Pipeline
from ci_lib.plan.model import VERSION_VARIABLE, BuildContext, Job, Plan
from ci_lib.system.git import Repository
from ci_lib.system.version_tags import version_of_tag
from ci_lib.workspace.git_version import BEFORE_FIRST_RELEASE, UNCOMMITTED_VERSION, git_version

_FETCH_SECONDS = 120


def with_version(jobs: Mapping[str, Job], find_version: Callable[[], str], checkout: Path) -> dict[str, Job]:
    """Return the jobs with the version in those that pack it or read it. If none does, it is not looked for."""
    reading_ids = _ids_of_readers(jobs.values(), checkout)
    versioned_jobs = [job for job in jobs.values() if job.id in reading_ids or job.trees_with_git_version]
    if not versioned_jobs:
        return dict(jobs)

    version = find_version()
    updated_jobs = {}
    for job in versioned_jobs:
        variables = dict(job.variables)
        if job.id in reading_ids:
            # As one of the job's variables, it is part of the job's cache key.
            variables[VERSION_VARIABLE] = version
        updated_jobs[job.id] = job.model_copy(update={"version": version, "variables": variables})
    return {**jobs, **updated_jobs}


def _ids_of_readers(jobs: Iterable[Job], checkout: Path) -> set[str]:
    # Every run asks this, and the cells of a matrix share most of their texts.
    @cache
    def names_version(text: str, working_folder: str) -> bool:
        return leads_to_word(text, VERSION_VARIABLE, checkout, working_folder)

    reading_ids = set()
    for job in jobs:
        # The name was free for users before ci-lib gave it a meaning.
        is_users_own = VERSION_VARIABLE in (*job.variables, *job.stage.secrets, *job.uncached_parameters)
        if not is_users_own and any(names_version(text, job.root) for text in step_texts(job)):
            reading_ids.add(job.id)
    return reading_ids


def version_of(pipeline: Pipeline, facts: BuildContext, *, on_agent: bool) -> str:
    """Return the version of what a run builds. Only an agent's checkout is ci-lib's to fetch tags into."""
    revision = facts.revision
    if revision.commit is None:
        return UNCOMMITTED_VERSION
    repository = Repository(pipeline.origin.checkout)
    if on_agent and not version_of_tag(facts.tag or "", pipeline.tag_prefix):
        _fetch_tags(repository)
    return git_version(
        repository, revision.commit, own_tag=facts.tag, prefixes=pipeline.tag_prefix, edited=revision.edited
    )


def _fetch_tags(repository: Repository) -> None:
    """Make up for a job that leaves tags out, as Jenkins' do by default. Without a login, this may well fail."""
    # Every tag would bring the history with it that a shallow clone is meant to be spared.
    if not repository.git_path("shallow").exists():
        repository.try_run("fetch", "--quiet", "origin", "+refs/tags/*:refs/tags/*", seconds=_FETCH_SECONDS)


def warn_of_unexpected_version(pipeline: Pipeline, plan: Plan, warn: Callable[[str], None]) -> None:
    """Warn if the version does not come from a tag, although the run's author may well think so."""
    if plan.version is None:
        return
    tag = plan.facts.tag
    example = " or ".join(f"{prefix}1.2.3" for prefix in pipeline.tag_prefix or ["v"])
    consequence = f"so the version is {plan.version}"
    publishes = any(job.stage.publish for job in plan.jobs.values())
    if tag and not version_of_tag(tag, pipeline.tag_prefix):
        warn(f"the tag {tag} is not of the form {example}, {consequence}. For another form, set tag_prefix in ci.yaml.")
    elif publishes and plan.version.startswith(f"{BEFORE_FIRST_RELEASE}+"):
        warn(f"this checkout has no tag like {example}, {consequence}. If the project has such tags, fetch them.")
