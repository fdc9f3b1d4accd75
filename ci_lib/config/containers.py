"""The keys of `ci.yaml` that describe images and containers."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many
from ci_lib.config.sections import Choice, ImageChoice, Section, TextOrMapping
from ci_lib.config.services import FromVariable
from ci_lib.config.validators import check_after_substitution, checked, matching

# The engine takes this number for a limit that is lifted.
UNLIMITED = -1

_RESOURCES = (
    "core",
    "cpu",
    "data",
    "fsize",
    "locks",
    "memlock",
    "msgqueue",
    "nice",
    "nofile",
    "nproc",
    "rss",
    "rtprio",
    "rttime",
    "sigpending",
    "stack",
)
_LIMIT = r"unlimited|-1|[0-9]{1,18}"
# The Container Device Interface names a device as vendor/class=name.
_CDI_NAME = r"(?a:[A-Za-z][\w.-]*/[A-Za-z][\w.-]*=\w[\w.:-]*)"


class Limits(NamedTuple):
    soft: int
    hard: int


def limits_in(text: str) -> Limits:
    """Return the limits in a text like "4096", "unlimited" or "1024:4096", as `docker run --ulimit` takes them."""
    match = re.fullmatch(f"(?P<soft>{_LIMIT})(:(?P<hard>{_LIMIT}))?", text)
    if match is None:
        raise ValueError(f"{text!r} is not a limit; write a number, unlimited, or soft:hard as in 1024:4096")
    soft = _limit_in(match["soft"])
    hard = _limit_in(match["hard"] or match["soft"])
    if hard != UNLIMITED and (soft == UNLIMITED or soft > hard):
        raise ValueError(f"the soft limit in {text!r} is above the hard one")
    return Limits(soft, hard)


def _limit_in(word: str) -> int:
    return UNLIMITED if word == "unlimited" else int(word)


def is_cdi_name(device: str) -> bool:
    """Return whether a device is named as in nvidia.com/gpu=all, which the engine resolves, and not by its path."""
    return re.fullmatch(_CDI_NAME, device) is not None


_check_device = matching(f"/.+|{_CDI_NAME}", "an absolute path, or a CDI name like nvidia.com/gpu=all")
_check_resource = matching("|".join(_RESOURCES), f"one of {', '.join(_RESOURCES)}")

Device = Annotated[fields.Text, check_after_substitution(_check_device)]
_Resource = Annotated[str, checked(_check_resource)]
_Limits = Annotated[fields.Text, check_after_substitution(limits_in)]
_IpcMode = Annotated[fields.Text, check_after_substitution(matching("host|private", "host or private"))]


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
    timeout: fields.FixedDuration | None = Field(
        default=None, description="The time limit for building and pushing the image. Default: defaults.timeout."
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
        if self.timeout and not self.registry:
            raise ValueError("'timeout' goes with 'registry'; without one, the build counts toward each stage's own")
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
    ulimits: dict[_Resource, _Limits] | None = Field(
        default=None, description="Limits by resource, such as memlock: unlimited or nofile: 1024:4096."
    )
    ipc: _IpcMode | None = Field(
        default=None, description="With host, the container shares the machine's /dev/shm. Default: private."
    )

    @model_validator(mode="after")
    def _check_core_limit(self) -> "Container":
        if self.core_dumps is not None and "core" in (self.ulimits or {}):
            raise ValueError("'core_dumps' and 'ulimits.core' set the same limit; keep one of them")
        return self
