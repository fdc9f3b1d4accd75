"""The keys of `ci.yaml` that describe a stage's packages."""

import re
from typing import Annotated

from pydantic import Discriminator, Field, Tag

from ci_lib.config import fields
from ci_lib.config.fields import Many, OneOrMore
from ci_lib.config.sections import MAPPING_TAG, TEXT_TAG, Section

_GIT = "git"
# The version in a relation such as "libgemm (= git)".
_GIT_IN_RELATION = re.compile(rf"(?P<operator>[=<>] *){_GIT}(?= *\))")
RELATIONS = ("depends", "replaces", "conflicts", "provides")


class Budget(Section):
    """How large a package's debs may be together. Beyond that the stage fails."""

    size: fields.Size | None = None
    growth: fields.Share | None = Field(default=None, description="How much larger than on the main branch, as in 5%.")


class Tree(Section):
    """A deb made from an install tree."""

    tree: fields.CheckoutPath = Field(description="The folder that becomes / when the package is installed.")
    version: fields.DebianVersion = Field(default="0.0.0", description="With git, it follows from the tags.")
    depends: Many[fields.DebianDependency] = []
    replaces: Many[fields.DebianDependency] = Field(default=[], description="Packages whose files it may overwrite.")
    conflicts: Many[fields.DebianDependency] = Field(default=[], description="Packages that cannot stay beside it.")
    provides: Many[fields.DebianDependency] = Field(default=[], description="Packages that it stands in for.")
    name: fields.DebianName | None = None
    budget: Budget | None = None
    when: fields.Condition | None = Field(default=None, description="The package is made only while this holds.")

    @property
    def uses_git_version(self) -> bool:
        relations = [relation for key in RELATIONS for relation in getattr(self, key)]
        return self.version == _GIT or any(map(_GIT_IN_RELATION.search, relations))

    def with_git_version(self, version: str) -> "Tree":
        """Return the tree with this version wherever it says git: as its own version, and in its relations."""
        update: dict[str, object] = {}
        if self.version == _GIT:
            update["version"] = version
        for key in RELATIONS:
            update[key] = [_GIT_IN_RELATION.sub(rf"\g<operator>{version}", text) for text in getattr(self, key)]
        return self.model_copy(update=update)


class Debs(Section):
    """The debs that a stage wrote. It is the long form of their globs."""

    debs: OneOrMore[fields.Glob]
    budget: Budget | None = None
    when: fields.Condition | None = Field(default=None, description="The package is made only while this holds.")


class CTestFolder(Section):
    """A deb of the tests that CTest knows in a build folder, with all that they need from it."""

    ctest: fields.CheckoutPath = Field(description="The CMake build folder.")
    files: Many[fields.Glob] = Field(
        default=[], description="More files that the stage wrote and the tests need. A glob with '!' leaves files out."
    )
    config: fields.Word | None = Field(
        default=None, description="The configuration to test, such as Release, if the generator makes several."
    )
    budget: Budget | None = None
    when: fields.Condition | None = Field(default=None, description="The package is made only while this holds.")


# pydantic puts these into the location of an error, like the tags of `sections`.
CTEST_TAG = "<ctest>"
DEBS_TAG = "<debs>"


def _tag_of(value: object) -> str:
    if isinstance(value, CTestFolder) or (isinstance(value, dict) and "ctest" in value):
        return CTEST_TAG
    if isinstance(value, Debs) or (isinstance(value, dict) and "debs" in value):
        return DEBS_TAG
    if isinstance(value, Tree | dict):
        return MAPPING_TAG
    return TEXT_TAG


# A package is the debs that a stage wrote, or an install tree or a build's tests, which ci-lib makes into a deb.
Package = Annotated[
    Annotated[OneOrMore[fields.Glob], Tag(TEXT_TAG)]
    | Annotated[Tree, Tag(MAPPING_TAG)]
    | Annotated[CTestFolder, Tag(CTEST_TAG)]
    | Annotated[Debs, Tag(DEBS_TAG)],
    Discriminator(_tag_of),
]
