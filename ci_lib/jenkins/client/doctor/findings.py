"""The answer to one of the doctor's questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ci_lib.errors import CiLibError
from ci_lib.system.wording import abbreviate_list

State = Literal["ok", "warning", "problem", "unknown"]

_NAMES_SHOWN = 4


@dataclass(frozen=True)
class Check:
    """A `problem` breaks builds, a `warning` may, and `unknown` means that the server would not tell."""

    topic: Literal["plugin", "label", "credential", "on_fault"]
    name: str  # empty if the finding is about the whole topic
    state: State
    detail: str
    remedy: str = ""

    @property
    def subject(self) -> str:
        if self.name:
            return f"{self.topic} {self.name!r}"
        return self.topic


def could_not_check(reason: str | CiLibError) -> str:
    return f"could not check: {str(reason).removesuffix('.')}"


def listed(names: Sequence[str]) -> str:
    """Join the first few names, since a matrix can have hundreds of cells."""
    return abbreviate_list(names, _NAMES_SHOWN)
