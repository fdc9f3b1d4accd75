"""The keys of `ci.yaml` that say where a stage publishes its packages."""

from typing import Annotated

from pydantic import Field, ValidationInfo

from ci_lib.config import fields
from ci_lib.config.sections import Section
from ci_lib.config.services import Storage
from ci_lib.config.validators import PLACEHOLDERS_FILLED, check_after_substitution, matching

# It becomes one folder's name, and one word of a user's list of sources.
_AptName = Annotated[
    fields.Text,
    check_after_substitution(
        matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", "a name of letters, digits, '.', '-' and '_', like stable")
    ),
]
_PublicUrl = Annotated[
    fields.Line,
    check_after_substitution(
        matching(r"[a-z][a-z0-9+.-]*:/(?!/[^/]*@)[!-~]+", "a URL without a login, like https://apt.example.com/debs")
    ),
]


class Apt(Storage):
    """A signed apt repository."""

    suite: _AptName = Field(description="The channel or distribution, such as stable.")
    component: _AptName = Field(default="main", description="Each GPU architecture's builds need one of their own.")
    key: fields.Line = Field(description="A Jenkins file credential that holds the armoured secret key.")
    keep: Annotated[int, Field(ge=1, le=10**6)] | None = Field(
        default=None, description="How many versions of each package stay in the component. Default: all."
    )
    grace: fields.Duration = Field(default="168h", description="How long a file stays after it has left the index.")
    public_url: _PublicUrl | None = Field(
        default=None, description="The address from which users install. Default: that of the folder or the bucket."
    )

    def _is_final(self, address: str, info: ValidationInfo) -> bool:
        return info.context == PLACEHOLDERS_FILLED or "${" not in address


class Publish(Section):
    """Where a stage's fetched packages go."""

    apt: Apt
