"""A plan: every decision about a run, made once. It is all that an executor needs of the configuration."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import AliasChoices, Field, model_validator

from ci_lib.config.graph import PackageInput
from ci_lib.config.model import Image, Stage
from ci_lib.config.services import GitHub, Perf, Store
from ci_lib.plan.trust import Trust, trust_for
from ci_lib.results.base import Layer
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import Printable, Record, Revision, StageResult, Status, StoredFile
from ci_lib.results.skips import SkipCause, with_skip_cause


class BuildContext(Record):
    """What conditions may ask about a run, and whether its code is trusted."""

    trigger: str = "local"
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    fork: bool = False
    revision: Revision = Revision.model_construct()

    def is_branch(self, name: str) -> bool:
        """Whether this is a run of that branch itself, and of no pull request or tag."""
        return self.branch == name and self.pull_request is None and not self.tag and not self.fork


def _stored_as(key: str, name: str) -> Any:
    """Declare a tuple that `plan.json` holds under an older key, which agents with another release look for."""
    return Field(default=(), validation_alias=AliasChoices(key, name), serialization_alias=key)


class Job(Record):
    """One cell, with every placeholder filled. A skipped one has an empty `stage`.

    The condition `rebuild` of its images has been judged, and is "true" or left out.
    """

    id: str
    action: Literal["run", "skipped", "cached"]
    reason: str = ""  # why it is skipped, or what the cache said
    skip_cause: SkipCause | None = None
    stage: Stage
    image: Image | None = None
    image_name: str | None = None
    variables: dict[str, str] = {}
    needs: tuple[tuple[str, ...], ...] = ()
    waits_for: tuple[str, ...] = ()
    needs_allowed_to_fail: tuple[str, ...] = _stored_as("despite", "needs_allowed_to_fail")
    package_inputs: tuple[PackageInput, ...] = _stored_as("takes", "package_inputs")
    outputs_from: tuple[str, ...] = ()
    # The parameters that are outside its cache key, and that its scripts therefore do not see.
    uncached_parameters: tuple[str, ...] = _stored_as("hidden", "uncached_parameters")
    # A job with these runs no scripts. They are each form of the image `image_name` that the run uses.
    images_to_push: tuple[Image, ...] = _stored_as("pushes", "images_to_push")
    cached: StageResult | None = None

    _with_skip_cause = model_validator(mode="before")(staticmethod(with_skip_cause))

    @property
    def is_selected(self) -> bool:
        """Whether the job is part of what the run was asked for."""
        return self.skip_cause is not SkipCause.NOT_SELECTED

    @property
    def skipped_result(self) -> StageResult:
        """The result of a job that the plan skips."""
        return StageResult(status=Status.SKIPPED, reason=self.reason, skip_cause=self.skip_cause)

    def is_called(self, name: str) -> bool:
        """By its own name, or by that of the stage whose cell it is."""
        return name in (self.id, self.id.partition(".")[0])

    @property
    def producers(self) -> list[str]:
        """The jobs whose packages or outputs it takes."""
        return list(
            dict.fromkeys([*(package_input.producer for package_input in self.package_inputs), *self.outputs_from])
        )

    def inputs(self, finished_stages: Mapping[str, StageResult]) -> list[StoredFile]:
        """The files that it takes from those jobs."""
        package_inputs = (
            package_input for package_input in self.package_inputs if package_input.producer in finished_stages
        )
        debs = [
            deb
            for package_input in package_inputs
            for deb in finished_stages[package_input.producer].packages.get(package_input.package, ())
        ]
        return [
            *debs,
            *filter(None, (finished_stages[need].outputs for need in self.outputs_from if need in finished_stages)),
        ]

    def package_id(self, name: str) -> str:
        """The name under which this cell's package is stored."""
        _, dot, cell = self.id.partition(".")
        return name + dot + cell

    def result_without_running(self, finished_stages: Mapping[str, StageResult]) -> StageResult | None:
        """This job's result, if the plan or the way that its needs ended keeps it from running."""
        if self.action == "skipped":
            return self.skipped_result
        for need in self.waits_for:
            status = finished_stages[need].status
            if status.is_bad and not (need in self.needs_allowed_to_fail and status in (Status.FAILED, Status.FAULT)):
                reason = f"{need} did not pass"
                return StageResult(status=Status.BLOCKED, reason=reason, allow_failure=self.stage.allow_failure)
        for group in self.needs:
            if all(finished_stages[need].status is Status.SKIPPED for need in group):
                return StageResult(status=Status.SKIPPED, reason=skipped_need(group), skip_cause=SkipCause.SKIPPED_NEED)
        return self.cached


def skipped_need(group: tuple[str, ...]) -> str:
    return f"it needs {group[0] if len(group) == 1 else group[0].partition('.')[0]}, which is skipped"


class Plan(Record):
    pipeline: str
    id: str
    started: datetime
    url: str | None = None
    facts: BuildContext
    parameters: dict[str, bool | str]
    secret_variables: tuple[str, ...] = ()
    # Read it through `trust`.
    host_allowed: bool = True
    jobs: dict[str, Job]
    perf: Perf = Perf.model_construct()
    store: Store | None = None
    github: GitHub = GitHub.model_construct()
    selected: tuple[str, ...] = ()
    configuration: tuple[Layer, ...] = ()
    digest: str = ""
    split: str = ""
    sets_baseline: bool = False
    baseline: Baseline = Baseline.model_construct()

    @property
    def trust(self) -> Trust:
        return trust_for(is_fork=self.facts.fork, forks_may_use_host=self.host_allowed)
