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
    name: fields.DebianName | None = None


# A package is either the debs that a stage wrote, or an install tree that ci-lib makes into a deb.
Package = TextOrMapping[OneOrMore[fields.Glob], Tree]
