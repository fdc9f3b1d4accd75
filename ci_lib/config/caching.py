"""A stage's `cache` and `compiler_cache`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from ci_lib.config import fields as f
from ci_lib.config.fields import Many, ShorthandSchema
from ci_lib.config.patterns import check_change_globs
from ci_lib.config.sections import Section
from ci_lib.config.services import Address


class Cache(Section):
    """What decides whether an earlier pass of the stage may stand in for it."""

    paths: Many[f.Text] = Field(default=[], description="The source files that count. Left out: all.")
    ignore: Many[f.Text] = Field(default=[], description="Source files that do not count.")
    parameters: Many[f.Text] | None = Field(
        default=None, description="Only these count, and the script sees no others."
    )

    @model_validator(mode="after")
    def _check(self) -> "Cache":
        for patterns in filter(None, (self.paths, self.ignore)):
            check_change_globs([pattern for pattern in patterns if "${" not in pattern] or ["*"])
        return self


def _on_or_off(value: object) -> object:
    return ({} if f.as_boolean(value) else None) if isinstance(value, str | bool) else value


CacheOrSwitch = Annotated[Cache | None, BeforeValidator(_on_or_off), ShorthandSchema(lambda _: {"type": "boolean"})]


class CompilerCache(Section):
    """A cache of object files, kept on each machine."""

    tool: Literal["ccache", "sccache"]
    remote: Address | None = Field(default=None, description="A Redis server, as redis://host:port.")

    @model_validator(mode="after")
    def _check(self) -> "CompilerCache":
        if isinstance(self.remote, str) and "${" not in self.remote:
            f.check_url(self.remote, "rediss?", "redis://host:6379")
        return self
