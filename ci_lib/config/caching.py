"""The model of a stage's `cache` and `compiler_cache`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many
from ci_lib.config.patterns import check_change_globs
from ci_lib.config.sections import Section
from ci_lib.config.services import Address
from ci_lib.config.validators import ShorthandSchema


class Cache(Section):
    """What decides whether a previous pass of the stage may stand in for running it."""

    paths: Many[fields.Text] = Field(default=[], description="The source files that count. Default: all.")
    ignore: Many[fields.Text] = Field(default=[], description="Source files that do not count.")
    parameters: Many[fields.Text] | None = Field(
        default=None, description="The parameters that count. The script sees no others. Default: all."
    )
    commit: bool = Field(default=True, description="Whether the commit and the branch count if a script reads them.")
    machine: bool = Field(
        default=True, description="Whether the GPU model, mounted files, and the host's tools and variables count."
    )

    @model_validator(mode="after")
    def _check_globs(self) -> "Cache":
        for patterns in self.paths, self.ignore:
            # A glob with a placeholder is checked once that is filled. Until then it stands for one that is sound.
            if patterns:
                check_change_globs([_without_placeholders(pattern) for pattern in patterns])
        return self


def _without_placeholders(pattern: str) -> str:
    if "${" not in pattern:
        return pattern
    return "!**" if pattern.startswith("!") else "**"


def _expand_boolean(value: object) -> object:
    """Let `cache: true` stand for a cache with every default, and `cache: false` for none."""
    if not isinstance(value, str | bool):
        return value
    if fields.as_boolean(value):
        return {}
    return None


CacheOrBoolean = Annotated[
    Cache | None, BeforeValidator(_expand_boolean), ShorthandSchema(lambda _: {"type": "boolean"})
]


class CompilerCache(Section):
    """A cache of object files, kept on each machine."""

    tool: Literal["ccache", "sccache"]
    remote: Address | None = Field(default=None, description="A Redis server, as redis://host:port.")

    @model_validator(mode="after")
    def _check_remote(self) -> "CompilerCache":
        if isinstance(self.remote, str) and "${" not in self.remote:
            fields.check_url(self.remote, scheme_pattern="rediss?", example="redis://host:6379")
        return self
