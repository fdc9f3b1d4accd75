"""The keys of `ci.yaml` that describe images and containers."""

from pydantic import Field, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many
from ci_lib.config.sections import Choice, ImageChoice, Section, TextOrMapping
from ci_lib.config.services import FromVariable


class Image(Section):
    """A container image, by reference or from a Dockerfile."""

    ref: ImageChoice | None = None
    dockerfile: fields.CheckoutPath | None = None
    context: fields.CheckoutPath | None = Field(
        default=None, description="The folder that the Dockerfile copies from. Default: an empty context."
    )
    args: dict[fields.Variable, Choice | None] = {}
    network: fields.Word | None = Field(default=None, description="The network of the Dockerfile's RUN lines.")
    registry: TextOrMapping[fields.Repository, FromVariable] | None = Field(
        default=None, description="A repository. One agent builds the image and pushes it there, and the others pull."
    )
    credentials: fields.Line | None = Field(
        default=None, description="A Jenkins credential that holds the registry's login."
    )
    rebuild: fields.Condition | None = Field(
        default=None, description="When to build or pull the image although it is there already."
    )
    agent: fields.FixedLabel | None = Field(
        default=None, description="The label of the agents that build and push the image. Default: defaults.agent."
    )

    @model_validator(mode="after")
    def _check_keys(self) -> "Image":
        has_ref = self.ref is not None
        has_dockerfile = self.dockerfile is not None
        if has_ref == has_dockerfile:
            raise ValueError("an image needs either 'ref' or 'dockerfile'")
        has_build_keys = self.context or self.args or self.network or self.registry
        if has_ref and has_build_keys:
            raise ValueError("'context', 'args', 'network' and 'registry' go with 'dockerfile', not with 'ref'")
        if self.agent and not self.registry:
            raise ValueError("'agent' goes with 'registry'; without one, each stage's agent builds the image")
        return self


class Mount(Section):
    """A folder or file of the machine, seen in the container."""

    source: fields.AnyPath
    target: fields.AbsolutePath
    read_only: bool = False


class Container(Section):
    """Options of the stage's container."""

    mounts: Many[Mount] | None = None
    network: fields.Word | None = None
    shm_size: fields.Size | None = None
    user: fields.Word | None = Field(default=None, description="Default: the user who runs ci-lib.")
    capabilities: Many[fields.Word] | None = None
    security_options: Many[fields.Line] | None = None
    core_dumps: bool | None = Field(default=None, description="Default: as the container engine has it.")
