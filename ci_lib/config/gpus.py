"""The keys of `ci.yaml` that ask for GPUs."""

from typing import Annotated

from pydantic import Field, model_validator

from ci_lib.config import fields
from ci_lib.config.containers import Device
from ci_lib.config.fields import Many
from ci_lib.config.sections import Section
from ci_lib.config.validators import check_after_substitution, matching

# The values of `gpu.vendor`. Each has its code in ci_lib.gpu.
VENDORS = ("amd", "nvidia", "other")


_check_vendor = matching("|".join(VENDORS), f"one of {', '.join(VENDORS)}")
_check_architecture = matching(r"(?a)[\w.:+-]*", "one architecture")
_check_count = matching(r"[1-9][0-9]{0,2}|all", "a number from 1 to 999, or 'all'")


class Gpu(Section):
    """The GPUs that a stage needs."""

    vendor: Annotated[fields.Text, check_after_substitution(_check_vendor)]
    arch: Annotated[fields.Text, check_after_substitution(_check_architecture)] = ""
    count: Annotated[fields.Text, check_after_substitution(_check_count)] = Field(
        default="1", description="The number of cards, or 'all' for every card that suits the stage."
    )
    devices: Many[Device] | None = Field(
        default=None, description="The device files or CDI devices that the container gets. Default: the vendor's."
    )
    check: fields.Script | None = Field(default=None, description="A further command that shows that the GPU works.")
    identify: fields.Script | None = Field(
        default=None, description="For the vendor 'other', a command that prints the card's model."
    )

    @property
    def takes_all(self) -> bool:
        """Whether the stage leases every card that suits it, however many the machine has."""
        return self.count == "all"

    @property
    def minimum_count(self) -> int:
        """The fewest cards that the stage can run on."""
        return 1 if self.takes_all else int(self.count)

    @model_validator(mode="after")
    def _check_other_vendor(self) -> "Gpu":
        if self.identify and self.vendor in VENDORS and self.vendor != "other":
            raise ValueError(
                f"'identify' is only for the vendor 'other', since {self.vendor}'s own tool names its cards"
            )
        if self.vendor != "other":
            return self
        if not self.check or self.arch or self.count != "1":
            raise ValueError("vendor 'other' needs 'check', which stands in for 'arch' and 'count'")
        return self
