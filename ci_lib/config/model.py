"""The pipeline as its author wrote it. Each class is one mapping of `ci.yaml`.

The classes' docstrings and the fields' descriptions reach editors through `ci-lib schema`.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from ci_lib.config import fields, limits
from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.caching import CacheOrBoolean, CompilerCache
from ci_lib.config.containers import Container, Image
from ci_lib.config.fields import Many, OneOrMore
from ci_lib.config.gpus import Gpu
from ci_lib.config.packages import Package
from ci_lib.config.publishing import Publish
from ci_lib.config.sections import Choice, ImageChoice, Section
from ci_lib.config.services import GitHub, Jenkins, Notify, Perf, Secret, Store, Trends
from ci_lib.config.steps import ScriptOrStep
from ci_lib.config.tests import Suites
from ci_lib.config.validators import ShorthandSchema, at_most, short_for
from ci_lib.results.base import Layer
from ci_lib.system.git import find_checkout


class Parameter(Section):
    """A value that whoever starts a build may set."""

    type: Literal["boolean", "choice", "string"]
    default: fields.ShortText | None = Field(default=None, description="Default: false, the first choice, or empty.")
    choices: Many[fields.ShortText] = []
    description: fields.ShortText = ""

    @model_validator(mode="after")
    def _check_keys(self) -> "Parameter":
        self._check_choices()
        if self.default is not None:
            self.read(self.default)
        return self

    def _check_choices(self) -> None:
        has_choices = bool(self.choices)
        needs_choices = self.type == "choice"
        if has_choices != needs_choices:
            raise ValueError("'choices' and 'type: choice' go together")
        total_length = sum(len(choice) for choice in self.choices)
        if len(self.choices) > limits.CHOICES or total_length > limits.EMBEDDED_BYTES:
            raise ValueError(f"over the limit of {limits.CHOICES} choices or {limits.EMBEDDED_BYTES:,} characters")
        for choice in self.choices:
            if choice != choice.strip() or "\n" in choice or "\r" in choice:
                raise ValueError("Jenkins cannot keep a line break in a choice, or a space at its ends")

    def read(self, value: str | bool) -> str | bool:
        """Return `value` in this parameter's type. Raises ValueError if the parameter cannot have that value."""
        if self.type == "boolean":
            return fields.as_boolean(value)
        text = str(fields.as_text(value))
        if self.type == "choice" and text not in self.choices:
            raise ValueError(f"{text!r} is not one of the choices: {', '.join(self.choices)}")
        if len(text.encode()) > limits.VARIABLE_BYTES:
            raise ValueError(f"the value is over the limit of {limits.VARIABLE_BYTES:,} bytes")
        return text

    @property
    def default_value(self) -> str | bool:
        """The value in a build that does not set the parameter."""
        if self.default is not None:
            return self.read(self.default)
        if self.type == "boolean":
            return False
        if self.choices:
            return self.choices[0]
        return ""


class Schedule(Section):
    """A build of the main branch that Jenkins starts by itself."""

    cron: fields.Cron
    parameters: dict[str, fields.ShortText] = {}


class Defaults(Section):
    """The settings that every stage has, unless it sets its own."""

    image: ImageChoice | None = Field(
        default=None, description="A name from images, or a reference. Default: no container, on the host."
    )
    agent: fields.Label | None = Field(default=None, description="A Jenkins label expression. Default: any agent.")
    timeout: fields.Duration | None = Field(
        default=None, description="The stage's time limit. Waiting for an agent or a GPU does not count."
    )
    env: dict[fields.Variable, Choice | None] | None = None
    container: Container | None = None
    compiler_cache: Annotated[CompilerCache, short_for("tool"), ShorthandSchema()] | None = None


Axes = Annotated[dict[fields.ParameterName, OneOrMore[fields.ShortText]], Field(min_length=1)]
SecretOrId = Annotated[Secret, short_for("id"), ShorthandSchema()]


class Stage(Defaults):
    """One piece of work, in one container on one agent."""

    run: Many[ScriptOrStep] = Field(
        default=[], description="Steps that run in order: bash scripts, with -e -o pipefail, or builds with Ninja."
    )
    needs: Many[fields.Text] = Field(default=[], description="Stages that must pass first.")
    after: Many[fields.Text] = Field(default=[], description="Stages that must pass first, unless they are skipped.")
    checkout: bool = Field(default=True, description="With false, the stage starts in an empty workspace.")
    packages: dict[fields.Name, Package] = Field(
        default={}, description="Maps the name of each package to globs of debs, an install tree or a CTest folder."
    )
    install: Many[fields.Text] = Field(
        default=[], description="Packages to install. The stage needs the stages that make them."
    )
    fetch: Many[fields.Text] = Field(
        default=[], description="Packages to place in $CI_PACKAGES. The stage needs the stages that make them."
    )
    outputs: Many[fields.Glob] = Field(default=[], description="Files to restore in the stages that need this one.")
    matrix: Many[Axes] = Field(default=[], description="Maps each axis to its values, or is a list of such mappings.")
    gpu: Annotated[Gpu, short_for("vendor"), ShorthandSchema()] | None = None
    when: fields.Condition | None = None
    allow_failure: bool = False
    secrets: Annotated[dict[fields.SecretName, SecretOrId], Field(max_length=limits.SECRETS)] = {}
    artifacts: Many[fields.Glob] = Field(default=[], description="Files to keep, whether the stage passes or not.")
    junit: Many[fields.Glob] = Field(
        default=[], description="JUnit reports. The stage fails if a test failed, or if none ran."
    )
    fail_on: Many[fields.Regex] = Field(default=[], description="A log line that matches fails the stage.")
    cache: CacheOrBoolean = Field(default=None, description="Reuse a previous pass that had the same inputs.")
    tests: Suites = Field(default={}, description="Suites of tests to run after the scripts.")
    shards: Annotated[int, Field(ge=1, le=limits.SHARDS)] = Field(
        default=1, description="The number of cells over which the suites' tests are split."
    )
    benchmarks: dict[fields.Name, Benchmark] = Field(
        default={}, description="Benchmarks to measure after the tests, and to judge by their history."
    )
    publish: Publish | None = Field(default=None, description="Where the fetched packages go, after the steps.")

    @property
    def needs_session(self) -> bool:
        """Whether it needs an image and a workspace, as every stage does but one that only publishes."""
        return self.publish is None or bool(self.run or self.install)


def _with_defaults(stage: Stage, defaults: Defaults) -> Stage:
    """Return the stage with the defaults filled in. A key that the stage sets to null cancels its default."""
    updates = {}
    for key, default in defaults:
        if default is not None and key not in stage.model_fields_set:
            updates[key] = default

    # The three mappings merge key by key, where other values replace their default whole.
    if stage.env is not None and defaults.env:
        updates["env"] = defaults.env | stage.env
    if stage.container and defaults.container:
        updates["container"] = _merged(defaults.container, stage.container)
    if stage.compiler_cache and defaults.compiler_cache:
        updates["compiler_cache"] = _merged(defaults.compiler_cache, stage.compiler_cache)

    if not updates:
        return stage
    return stage.model_copy(update=updates)


def _merged(default: Section, own: Section) -> Section:
    own_values = {key: getattr(own, key) for key in own.model_fields_set}
    return default.model_copy(update=own_values)


@dataclass(frozen=True)
class Origin:
    """The checkout that a pipeline belongs to, and the files that it was read from."""

    checkout: Path
    layers: tuple[Layer, ...]
    # The files that the layers include, counted from the top of the checkout.
    included_files: tuple[str, ...] = ()


def _as_version(value: object) -> int:
    version = str(value)
    if version != "1":
        raise ValueError(f"this ci-lib reads version 1, not {version[:20]!r}")
    return 1


class Pipeline(Section):
    """A whole `ci.yaml`."""

    version: Annotated[Literal[1], BeforeValidator(_as_version)] = 1
    name: Annotated[fields.Line, at_most(200)]
    root: fields.Folder = Field(
        default="", description="The project's folder, from the top of the checkout. Steps and paths start there."
    )
    sparse: Annotated[Many[fields.Folder], Field(max_length=limits.SPARSE_FOLDERS)] | None = Field(
        default=None, description="The other folders that stages need. The rest is neither checked out nor copied."
    )
    main_branch: fields.Line = "main"
    tag_prefix: OneOrMore[fields.Line] | None = Field(
        default=None, description="The text before the number in a version's tag. Default: v, or nothing."
    )
    fail_fast: fields.Condition | None = Field(
        default=None, description="While this holds, the first failure stops all other stages and tests."
    )
    parameters: Annotated[dict[fields.ParameterName, Parameter], Field(max_length=limits.PARAMETERS)] = {}
    schedules: Annotated[Many[Schedule], Field(max_length=limits.SCHEDULES)] = []
    jenkins: Jenkins = Field(default_factory=Jenkins)
    store: Store | None = None
    github: GitHub = Field(default_factory=GitHub)
    notify: Notify | None = None
    perf: Perf = Field(default_factory=Perf)
    trends: Trends | None = None
    images: dict[fields.Name, Annotated[Image, short_for("ref"), ShorthandSchema()]] = {}
    defaults: Defaults = Field(default_factory=Defaults)
    stages: dict[fields.StageName, Stage]

    _origin: Origin | None = PrivateAttr(None)

    @property
    def origin(self) -> Origin:
        """The files behind this pipeline. One built in code counts as `ci.yaml` in its `root`, or else right here."""
        if self._origin:
            return self._origin
        if not self.root:
            return Origin(Path.cwd(), (Layer(path="ci.yaml"),))
        return Origin(find_checkout(Path("ci.yaml")), (Layer(path=f"{self.root}/ci.yaml"),))

    def belonging_to(self, checkout: Path) -> "Pipeline":
        """Return a copy of the pipeline whose paths count from another checkout."""
        copy = self.model_copy()
        copy._origin = replace(self.origin, checkout=checkout)
        return copy

    def stage(self, name: str) -> Stage:
        """Return a stage with the `defaults` filled in."""
        return _with_defaults(self.stages[name], self.defaults)

    def job_parameters(self) -> dict[str, Parameter]:
        """Return the parameters that Jenkins' form offers: the pipeline's own, and the one that selects stages."""
        parameters = dict(self.parameters)
        if self.jenkins.stages_parameter:
            description = "Run only these stages and their needs. Empty: the whole build"
            parameters[self.jenkins.stages_parameter] = Parameter(type="string", description=description)
        return parameters

    def to_yaml(self) -> str:
        """Return the text of a `ci.yaml` that loads as an equal pipeline."""
        # A stage on an agent reads no YAML, and starts sooner without it.
        from ci_lib.config import dump

        data = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return dump.dump({"version": 1, **data})

    def canonical_data(self) -> list[object]:
        """Return the data in a form that is the same however it was written. The digest is a hash of this.

        The `defaults` are filled into the stages, and keys that are at their own default are left out.
        """
        stages = {name: self.stage(name) for name in self.stages}
        with_defaults = self.model_copy(update={"stages": stages})
        data = with_defaults.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"defaults"})

        # Unlike the order of other keys, that of axes is data, because it names the cells.
        axis_orders = {}
        for name, stage in stages.items():
            if stage.matrix:
                axis_orders[name] = [list(axes) for axes in stage.matrix]
        return [data, axis_orders]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.canonical_data() == other.canonical_data()
