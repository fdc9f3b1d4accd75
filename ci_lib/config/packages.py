"""The keys of `ci.yaml` that describe a stage's packages."""

from pydantic import Field

from ci_lib.config import fields
from ci_lib.config.fields import Many, OneOrMore
from ci_lib.config.sections import Section, TextOrMapping


class Tree(Section):
    """A deb made from an install tree."""

    tree: fields.CheckoutPath = Field(description="The folder that becomes / when the package is installed.")
    version: fields.DebianVersion = "0.0.0"
    depends: Many[fields.DebianDependency] = []
    replaces: Many[fields.DebianDependency] = Field(default=[], description="Packages whose files it may overwrite.")
    conflicts: Many[fields.DebianDependency] = Field(default=[], description="Packages that cannot stay beside it.")
    provides: Many[fields.DebianDependency] = Field(default=[], description="Packages that it stands in for.")
    name: fields.DebianName | None = None


# A package is either the debs that a stage wrote, or an install tree that ci-lib makes into a deb.
Package = TextOrMapping[OneOrMore[fields.Glob], Tree]
