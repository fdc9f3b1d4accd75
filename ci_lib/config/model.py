"""The pipeline as its author wrote it. Each class is one mapping of `ci.yaml`.

The descriptions reach editors through `ci-lib schema`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PrivateAttr, Tag, model_validator

from ci_lib.config import dump, limits
from ci_lib.config import fields as f
from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.caching import CacheOrSwitch, CompilerCache
from ci_lib.config.fields import Many, ShorthandSchema
from ci_lib.config.sections import EITHER, Choice, ImageChoice, Section
from ci_lib.config.services import FromVariable, GitHub, Jenkins, Notify, Perf, Secret, Store
from ci_lib.results.base import Layer

VENDORS = ("amd", "nvidia", "other")


class Parameter(Section):
    """A value that whoever starts a build may set."""

    type: Literal["boolean", "choice", "string"]
    default: f.ShortText | None = Field(default=None, description="Left out: false, the first choice, or empty.")
    choices: Many[f.ShortText] = []
    description: f.ShortText = ""

    @model_validator(mode="after")
    def _check(self) -> "Parameter":
        if bool(self.choices) != (self.type == "choice"):
            raise ValueError("'choices' and 'type: choice' go together")
        if len(self.choices) > limits.CHOICES or sum(map(len, self.choices)) > limits.EMBEDDED_BYTES:
            raise ValueError(f"over the limit of {limits.CHOICES} choices or {limits.EMBEDDED_BYTES:,} characters")
        if any(choice != choice.strip() or "\n" in choice or "\r" in choice for choice in self.choices):
            raise ValueError("Jenkins cannot keep a line break in a choice, or a space at its ends")
        if self.default is not None:
            self.read(self.default)
        return self

    def read(self, value: str | bool) -> str | bool:
        """`value` in this parameter's type, or ValueError."""
        if self.type == "boolean":
            return f.as_boolean(value)
        text = str(f.as_text(value))
        if self.type == "choice" and text not in self.choices:
            raise ValueError(f"{text!r} is not one of the choices: {', '.join(self.choices)}")
        if len(text.encode()) > limits.VARIABLE_BYTES:
            raise ValueError(f"the value is over the limit of {limits.VARIABLE_BYTES:,} bytes")
        return text

    @property
    def default_value(self) -> str | bool:
        if self.default is not None:
            return self.read(self.default)
        return False if self.type == "boolean" else next(iter(self.choices), "")


class Schedule(Section):
    """A build of the main branch that Jenkins starts by itself."""

    cron: f.Cron
    parameters: dict[str, f.ShortText] = {}


Repository = Annotated[Annotated[f.Repository, Tag("<text>")] | Annotated[FromVariable, Tag("<mapping>")], EITHER]


class Image(Section):
    """A container image, by reference or from a Dockerfile."""

    ref: ImageChoice | None = None
    dockerfile: f.InsidePath | None = None
    context: f.InsidePath | None = Field(default=None, description="Left out: an empty context.")
    args: dict[f.Variable, Choice | None] = {}
    network: f.Word | None = Field(default=None, description="The network of the Dockerfile's RUN lines.")
    registry: Repository | None = Field(default=None, description="A repository: build once, push, pull elsewhere.")
    credentials: f.Line | None = Field(default=None, description="A Jenkins credential: the registry's login.")
    rebuild: f.Condition | None = Field(default=None, description="When to build or pull it although it is there.")
    agent: f.FixedLabel | None = Field(default=None, description="Builds and pushes it. Left out: defaults.agent.")

    @model_validator(mode="after")
    def _check(self) -> "Image":
        if (self.ref is None) == (self.dockerfile is None):
            raise ValueError("an image needs either 'ref' or 'dockerfile'")
        if self.ref and (self.context or self.args or self.network or self.registry):
            raise ValueError("'context', 'args', 'network' and 'registry' go with 'dockerfile', not with 'ref'")
        if self.agent and not self.registry:
            raise ValueError("'agent' goes with 'registry'; without one, each stage's agent builds the image")
        return self


class Tree(Section):
    """A deb made from an install tree."""

    tree: f.InsidePath = Field(description="The folder that becomes / when the package is installed.")
    version: Annotated[
        f.Text,
        f.check_after_substitution(f.matching(r"[0-9][A-Za-z0-9.+~:-]*(?<![:-])", "a Debian version, like 1.0.0")),
    ] = "0.0.0"
    depends: Many[
        Annotated[f.Text, f.check_after_substitution(f.matching(r"[a-z0-9][ -~]*", "a Debian dependency"))]
    ] = []
    name: Annotated[f.Text, f.check_after_substitution(f.matching(r"[a-z0-9][a-z0-9.+-]+", "a Debian name"))] | None = (
        None
    )


Package = Annotated[
    Annotated[Annotated[Many[f.Glob], Field(min_length=1)], Tag("<text>")] | Annotated[Tree, Tag("<mapping>")], EITHER
]


class Gpu(Section):
    """The GPUs that a stage needs."""

    vendor: Annotated[f.Text, f.check_after_substitution(f.matching("|".join(VENDORS), f"one of {', '.join(VENDORS)}"))]
    arch: Annotated[f.Text, f.check_after_substitution(f.matching(r"(?a)[\w.:+-]*", "one architecture"))] = ""
    count: f.Count = "1"
    devices: Many[f.AbsolutePath] | None = Field(default=None, description="Replaces the device files passed in.")
    check: f.Script | None = Field(default=None, description="An extra smoke command.")

    @model_validator(mode="after")
    def _check(self) -> "Gpu":
        if self.vendor == "other" and (not self.check or self.arch or self.count != "1"):
            raise ValueError("vendor 'other' needs 'check', which stands in for 'arch' and 'count'")
        return self


class Mount(Section):
    """A folder or file of the machine, seen in the container."""

    source: Annotated[f.Text, f.check_after_substitution(f.matching(r"(?s).+", "a path"))]
    target: f.AbsolutePath
    read_only: bool = False


class Container(Section):
    """Options of the stage's container."""

    mounts: Many[Mount] | None = None
    network: f.Word | None = None
    shm_size: f.Size | None = None
    user: f.Word | None = Field(default=None, description="Left out: the user who runs ci-lib.")
    capabilities: Many[f.Word] | None = None
    security_options: Many[f.Line] | None = None
    core_dumps: bool | None = Field(default=None, description="Left out: as the engine has it.")


class Defaults(Section):
    """What lies under every stage."""

    image: ImageChoice | None = Field(default=None, description="A name from images, or a reference. None: the host.")
    agent: f.Label | None = Field(default=None, description="A Jenkins label expression. None: any agent.")
    timeout: f.Duration | None = Field(default=None, description="Waiting for an agent or a GPU does not count.")
    env: dict[f.Variable, Choice | None] | None = None
    container: Container | None = None
    compiler_cache: Annotated[CompilerCache, f.short_for("tool"), ShorthandSchema()] | None = None


Axes = Annotated[dict[f.ParameterName, Annotated[Many[f.ShortText], Field(min_length=1)]], Field(min_length=1)]


class Stage(Defaults):
    """One piece of work, in one container on one agent."""

    run: Many[f.Script] = Field(default=[], description="Bash scripts, run in order with -e -o pipefail.")
    needs: Many[f.Text] = Field(default=[], description="Stages that must pass first.")
    after: Many[f.Text] = Field(default=[], description="Like needs, but a skipped stage is no obstacle.")
    packages: dict[f.Name, Package] = Field(default={}, description="Name to globs of debs, or to an install tree.")
    install: Many[f.Text] = Field(default=[], description="Packages to install. Implies needs.")
    fetch: Many[f.Text] = Field(default=[], description="Packages to place in $CI_PACKAGES. Implies needs.")
    outputs: Many[f.Glob] = Field(default=[], description="Files restored in the stages that need this one.")
    matrix: Many[Axes] = Field(default=[], description="Axis to values, or a list of such mappings.")
    gpu: Annotated[Gpu, f.short_for("vendor"), ShorthandSchema()] | None = None
    when: f.Condition | None = None
    allow_failure: bool = False
    secrets: Annotated[
        dict[f.SecretName, Annotated[Secret, f.short_for("id"), ShorthandSchema()]], Field(max_length=limits.SECRETS)
    ] = {}
    artifacts: Many[f.Glob] = Field(default=[], description="Gathered whether the stage passes or not.")
    junit: Many[f.Glob] = Field(default=[], description="A failed test, or none that ran, fails the stage.")
    fail_on: Many[f.Regex] = Field(default=[], description="A log line that matches fails the stage.")
    cache: CacheOrSwitch = Field(default=None, description="Reuse an earlier pass with the same inputs.")
    benchmarks: dict[f.Name, Benchmark] = Field(default={}, description="Measured after run, and judged by history.")


@dataclass(frozen=True)
class Origin:
    checkout: Path
    layers: tuple[Layer, ...]


def _as_version(value: object) -> int:
    if str(value) != "1":
        raise ValueError(f"this ci-lib reads version 1, not {str(value)[:20]!r}")
    return 1


class Pipeline(Section):
    """A whole `ci.yaml`."""

    version: Annotated[Literal[1], BeforeValidator(_as_version)] = 1
    name: Annotated[f.Line, f.at_most(200)]
    main_branch: f.Line = "main"
    parameters: Annotated[dict[f.ParameterName, Parameter], Field(max_length=limits.PARAMETERS)] = {}
    schedules: Annotated[Many[Schedule], Field(max_length=limits.SCHEDULES)] = []
    jenkins: Jenkins = Field(default_factory=Jenkins)
    store: Store | None = None
    github: GitHub = Field(default_factory=GitHub)
    notify: Notify | None = None
    perf: Perf = Field(default_factory=Perf)
    images: dict[f.Name, Annotated[Image, f.short_for("ref"), ShorthandSchema()]] = {}
    defaults: Defaults = Field(default_factory=Defaults)
    stages: dict[f.StageName, Stage]

    _origin: Origin | None = PrivateAttr(None)

    @property
    def origin(self) -> Origin:
        """The files behind this pipeline. One built in code counts as `ci.yaml` in the current folder."""
        return self._origin or Origin(Path.cwd(), (Layer(path="ci.yaml"),))

    def stage(self, name: str) -> Stage:
        """The stage with the defaults laid under it."""
        stage = self.stages[name]
        given = stage.model_fields_set
        update = {key: value for key, value in self.defaults if value is not None and key not in given}
        if stage.env is not None and self.defaults.env:
            update["env"] = {**self.defaults.env, **stage.env}
        for key in "container", "compiler_cache":
            if (own := getattr(stage, key)) and (under := getattr(self.defaults, key)):
                update[key] = under.model_copy(update={field: getattr(own, field) for field in own.model_fields_set})
        return stage.model_copy(update=update) if update else stage

    def job_parameters(self) -> dict[str, Parameter]:
        """What Jenkins' form offers."""
        selector = Parameter(type="string", description="Run only these stages and their needs. Empty: the whole build")
        return self.parameters | ({self.jenkins.stages_parameter: selector} if self.jenkins.stages_parameter else {})

    def to_yaml(self) -> str:
        """The text of a `ci.yaml` that loads as an equal pipeline."""
        return dump.dump({"version": 1, **self.model_dump(mode="json", by_alias=True, exclude_unset=True)})

    def canonical_data(self) -> list[object]:
        """The data, with the defaults laid under the stages and without keys that are at their own default."""
        stages = {name: self.stage(name) for name in self.stages}
        data = self.model_copy(update={"stages": stages}).model_dump(
            mode="json", by_alias=True, exclude_defaults=True, exclude={"defaults"}
        )
        # The order of axes is data: it names the cells.
        return [data, {name: [list(axes) for axes in stage.matrix] for name, stage in stages.items() if stage.matrix}]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.canonical_data() == other.canonical_data()
