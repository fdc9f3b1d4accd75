"""The steps of a stage's `run`: a script, alone or with a condition, or a build with Ninja."""

import shlex
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, model_validator

from ci_lib.config import fields
from ci_lib.config.fields import Many, OneOrMore
from ci_lib.config.patterns import check_glob
from ci_lib.config.root_paths import Root
from ci_lib.config.sections import Section, TextOrMapping
from ci_lib.config.tests import IdGlob
from ci_lib.config.validators import check_after_substitution, checked, matching

Target = Annotated[fields.Text, check_after_substitution(matching(r"[^-\x00-\x1f][^\x00-\x1f]*", "a target of Ninja"))]
FileGlob = Annotated[fields.Text, check_after_substitution(check_glob)]


class Ninja(Section):
    """Builds a folder that CMake has configured for Ninja."""

    folder: fields.CheckoutPath = Field(description="The build folder.")
    targets: Many[Target] = Field(
        default=[], description="Built whatever has changed. Default: Ninja's own, unless `tests` is set."
    )
    tests: Literal["none", "all", "changed"] = Field(
        default="none", description="Also build what CTest's tests need: all of them, or those that a change reaches."
    )
    ignore: Many[FileGlob] = Field(default=[], description="Files that no test reads.")
    data: dict[Annotated[str, checked(check_glob)], OneOrMore[IdGlob]] = Field(
        default={}, description="Maps a glob of files to globs of the tests that read them when they run."
    )
    memory_per_job: fields.Size | None = Field(
        default=None, description="Bounds the number of jobs by the memory that the stage has."
    )


class Step(Section):
    """A step in its long form."""

    script: fields.Script | None = None
    ninja: Ninja | None = None
    when: fields.Condition | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> "Step":
        if (self.script is None) == (self.ninja is None):
            raise ValueError("a step needs either 'script' or 'ninja'. If this is a script with ': ' in it, quote it")
        return self


ScriptOrStep = TextOrMapping[fields.Script, Step]


def script_of(step: str | Step, root: str) -> str:
    """Return a planned step's script. For a build, that is the nearest command which a person would type in `root`."""
    if isinstance(step, str):
        return step
    if step.ninja:
        return shlex.join(["ninja", "-C", Root(root).relative(step.ninja.folder), *step.ninja.targets])
    return str(step.script)


def builds_in(steps: Sequence[str | Step]) -> list[Ninja]:
    return [step.ninja for step in steps if isinstance(step, Step) and step.ninja]


def selects_tests(steps: Sequence[str | Step]) -> bool:
    """Return whether any of the steps may build only the tests that a change reaches."""
    return any(build.tests == "changed" for build in builds_in(steps))
