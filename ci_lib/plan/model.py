"""A plan: every decision about a run, made once. It is all that an executor needs of the configuration."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import AliasChoices, Field, model_validator

from ci_lib.config.containers import Image
from ci_lib.config.graph import PackageInput, Shard
from ci_lib.config.model import Stage
from ci_lib.config.packages import CTestFolder, Tree
from ci_lib.config.services import GitHub, Perf, Store
from ci_lib.plan.project import WHOLE_CHECKOUT, Project
from ci_lib.plan.trust import Trust, trust_for
from ci_lib.results.base import Layer
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import Printable, Record, Revision, StageResult, Status, StoredFile
from ci_lib.results.skips import SkipCause, with_skip_cause
from ci_lib.results.tests import SuiteTimes

VERSION_VARIABLE = "CI_VERSION"


class BuildContext(Record):
    """What conditions may ask about a run, and whether its code is trusted."""

    trigger: str = "local"
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    fork: bool = False
    revision: Revision = Revision.model_construct()

    def is_branch(self, name: str) -> bool:
        """Return whether this is a run of that branch itself, and not of a pull request, a tag or a fork."""
        if self.pull_request is not None or self.tag or self.fork:
            return False
        return self.branch == name


def _stored_as(key: str, name: str) -> Any:
    """Declare a tuple that `plan.json` holds under an older key, which agents with another release look for."""
    return Field(default=(), validation_alias=AliasChoices(key, name), serialization_alias=key)


class TestChoice(Record):
    """Which of a stage's tests the user has asked for, and how often each is to run."""

    # Without this, pytest would collect the class from any test module that imports it.
    __test__ = False

    globs: tuple[str, ...] = ()
    # For each suite, the ids of the only tests to run. None sets no such limit.
    ids: dict[str, tuple[str, ...]] | None = None
    repeat: int = 1

    @property
    def is_narrowing(self) -> bool:
        return bool(self.globs) or self.ids is not None


class Job(Record):
    """One cell of a stage, with every placeholder filled and every condition evaluated.

    Its paths count from the top of the checkout, but for those that name tests or cases.
    An image's `rebuild` is "true" if its condition holds, and a benchmark keeps its `strict` only if that holds.
    """

    id: str
    action: Literal["run", "skipped", "cached"]
    # Why the job is skipped, or what the cache said about it.
    reason: str = ""
    skip_cause: SkipCause | None = None
    # A skipped job has an empty stage.
    stage: Stage
    # The folder of the workspace in which its commands start.
    root: str = ""
    image: Image | None = None
    # The image as the stage names it: a key of `images`, or a reference.
    image_name: str | None = None
    # The parameters, the values of the axes and the stage's `env`, as its scripts get them.
    variables: dict[str, str] = {}
    # Groups of jobs that must pass. This job is skipped if a whole group is.
    needs: tuple[tuple[str, ...], ...] = ()
    # Every job that must have ended before this one starts.
    waits_for: tuple[str, ...] = ()
    needs_allowed_to_fail: tuple[str, ...] = _stored_as("despite", "needs_allowed_to_fail")
    package_inputs: tuple[PackageInput, ...] = _stored_as("takes", "package_inputs")
    # If it publishes, the names in the run of the packages under its `fetch`.
    published_packages: tuple[str, ...] = ()
    outputs_from: tuple[str, ...] = ()
    # The parameters that are outside its cache key, and that its scripts therefore do not see.
    uncached_parameters: tuple[str, ...] = _stored_as("hidden", "uncached_parameters")
    # Each variant of the image `image_name` that the run uses. A job with these runs no scripts.
    images_to_push: tuple[Image, ...] = _stored_as("pushes", "images_to_push")
    # The result that stands in for running the job, if its action is "cached".
    cached: StageResult | None = None
    # Whether its id ends in a shard's number. The id cannot tell, since an axis may have a value like "1of3" too.
    is_shard: bool = False
    # The share of the cell's tests that it takes. A shard that is to run or list them all has none.
    shard: Shard | None = None
    test_choice: TestChoice | None = None
    # For a build folder, the ids or programs of the only tests to build. A job with these must not be cached.
    only_tests: dict[str, tuple[str, ...]] = {}
    # The next three are for a job with `tests: changed`. The first is a digest of its stage as it is written.
    definition: str = ""
    selects_tests: bool = False
    reason_for_all_tests: str = ""
    # The commit's version, if the job packs or reads it.
    version: str | None = None

    _with_skip_cause = model_validator(mode="before")(staticmethod(with_skip_cause))

    @property
    def is_selected(self) -> bool:
        """Whether the job is part of what the run was asked for."""
        return self.skip_cause is not SkipCause.NOT_SELECTED

    @property
    def skipped_result(self) -> StageResult:
        """The result of a job that the plan skips."""
        return StageResult(status=Status.SKIPPED, reason=self.reason, skip_cause=self.skip_cause)

    @property
    def cell_id(self) -> str:
        """The job's id without its shard. History knows the job's tests by this."""
        return self.id.rpartition(".")[0] if self.is_shard else self.id

    def is_called(self, name: str) -> bool:
        """Return whether `name` is the job's own id, that without its shard, or the name of its stage."""
        return name in (self.id, self.cell_id, _stage_name(self.id))

    @property
    def producers(self) -> list[str]:
        """The jobs whose packages or outputs this one receives, each once."""
        package_producers = [package_input.producer for package_input in self.package_inputs]
        return list(dict.fromkeys([*package_producers, *self.outputs_from]))

    def inputs(self, finished_stages: Mapping[str, StageResult]) -> list[StoredFile]:
        """Return the debs and the outputs that this job receives from those of its producers that have finished."""
        files: list[StoredFile] = []
        for package_input in self.package_inputs:
            result = finished_stages.get(package_input.producer)
            if result is not None:
                files.extend(result.packages.get(package_input.package, ()))
        for producer in self.outputs_from:
            result = finished_stages.get(producer)
            if result is not None and result.outputs:
                files.append(result.outputs)
        return files

    @property
    def trees_with_git_version(self) -> dict[str, Tree]:
        """The job's packages that have `version: git`, by their names."""
        trees = {name: source for name, source in self.stage.packages.items() if isinstance(source, Tree)}
        return {name: tree for name, tree in trees.items() if tree.uses_git_version}

    def package_of_tests_in(self, build_folder: str) -> str | None:
        """Return the name of the job's package that holds the tests of a build folder."""
        for name, source in self.stage.packages.items():
            if isinstance(source, CTestFolder) and os.path.normpath(source.ctest) == os.path.normpath(build_folder):
                return name
        return None

    def package_id(self, name: str) -> str:
        """Return the name under which one of this job's packages is stored: "tests.gfx90a" for "build.gfx90a"."""
        cell_suffix = self.id.removeprefix(_stage_name(self.id))
        return name + cell_suffix

    def result_without_running(self, finished_stages: Mapping[str, StageResult]) -> StageResult | None:
        """Return the job's result if it is skipped, blocked, cached or spared, or None if it has to run."""
        if self.action == "skipped":
            return self.skipped_result
        for need in self.waits_for:
            if self._is_blocked_by(need, finished_stages[need].status):
                reason = f"{need} did not pass"
                return StageResult(status=Status.BLOCKED, reason=reason, allow_failure=self.stage.allow_failure)
        for group in self.needs:
            if all(finished_stages[need].status is Status.SKIPPED for need in group):
                reason = skipped_need_reason(group)
                return StageResult(status=Status.SKIPPED, reason=reason, skip_cause=SkipCause.SKIPPED_NEED)
        for producer in self.producers:
            produced = finished_stages.get(producer)
            if produced and produced.status is Status.PASSED and self.id in produced.spared:
                return produced.spared[self.id]
        return self.cached

    def _is_blocked_by(self, need: str, status: Status) -> bool:
        # `allow_failure` excuses a need that ran and did not pass, but not one that was blocked or aborted.
        if need in self.needs_allowed_to_fail and status in (Status.FAILED, Status.FAULT):
            return False
        return status.is_bad


def _stage_name(job_id: str) -> str:
    return job_id.partition(".")[0]


def skipped_need_reason(group: tuple[str, ...]) -> str:
    """Return why a job is skipped when all of this group of its needs are. A group holds cells of one stage."""
    need = group[0]
    if len(group) > 1:
        need = _stage_name(need)
    return f"it needs {need}, which is skipped"


class Plan(Record):
    """Every decision about one run. It is stored as `plan.json`, which an agent with another release may read."""

    # The pipeline's name.
    pipeline: str
    id: str
    started: datetime
    # The build's page on Jenkins.
    url: str | None = None
    facts: BuildContext
    parameters: dict[str, bool | str]
    # The variables that hold secrets or logins. A stage inherits none of them.
    secret_variables: tuple[str, ...] = ()
    # Whether the run's stages may go without a container. Read it through `trust`.
    host_allowed: bool = True
    # The jobs by id, each after all that it waits for.
    jobs: dict[str, Job]
    project: Project = WHOLE_CHECKOUT
    # The text of each Dockerfile that a job without a checkout needs, by its path.
    dockerfiles: dict[str, str] = {}
    perf: Perf = Perf.model_construct()
    store: Store | None = None
    github: GitHub = GitHub.model_construct()
    # Where the pipeline's trends are published.
    trends_url: str | None = None
    # The stages that the run was asked for by name. None are listed for a run of the whole pipeline.
    selected: tuple[str, ...] = ()
    # The benchmarks that it was asked for by name. Their stages run no others, and no tests.
    chosen_benchmarks: tuple[str, ...] = ()
    # The earlier run whose packages it takes in place of building its own.
    packages_from: str | None = None
    # The files that the pipeline was read from, and their digest.
    configuration: tuple[Layer, ...] = ()
    digest: str = ""
    # The files of the checkout that those include.
    included_files: tuple[str, ...] = ()
    # The values of the parameters in `perf.split_by`, which choose the run's part of the history.
    split: str = ""
    # Whether the run's measurements go into the history that later runs are judged by.
    sets_baseline: bool = False
    baseline: Baseline = Baseline.model_construct()
    # Whether any stage of the pipeline, even a skipped one, tests or measures the packages that it installs.
    tests_packages: bool = False
    # The commits that may be its base, nearest first. A stage takes the first that the main branch has a record of.
    base_candidates: tuple[str, ...] = ()
    # Whether it builds a change to the main branch, which may inherit failures, and not that branch or a tag.
    is_change: bool = False
    # Whether the first failure stops all other stages and tests.
    fail_fast: bool = False
    # How long the tests took on the main branch, by the job's `cell_id` and by suite. Shards are balanced by these.
    test_times: dict[str, dict[str, SuiteTimes]] = {}

    @property
    def root(self) -> str:
        return self.project.root

    @property
    def version(self) -> str | None:
        """The commit's version, if any job packs or reads it."""
        return next((job.version for job in self.jobs.values() if job.version), None)

    def upstream_of(self, job: Job) -> list[Job]:
        """Return the jobs that this one waits for, directly or through others, in the order of the plan."""
        upstream_ids = set(job.waits_for)
        for earlier in reversed(self.jobs.values()):
            # On Jenkins, nothing waits for the needs of a job that is skipped.
            if earlier.id in upstream_ids and earlier.action != "skipped":
                upstream_ids.update(earlier.waits_for)
        return [earlier for earlier in self.jobs.values() if earlier.id in upstream_ids]

    @property
    def why_nothing_is_built(self) -> str | None:
        """The reason for which every job is skipped, if the change concerns only other projects."""
        reasons = (job.reason for job in self.jobs.values() if job.skip_cause is SkipCause.OTHER_PROJECT)
        return next(reasons, None)

    @property
    def trust(self) -> Trust:
        return trust_for(is_fork=self.facts.fork, forks_may_use_host=self.host_allowed)
