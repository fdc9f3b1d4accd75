"""What ci-lib must know of a GPU vendor."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ci_lib.errors import Fault
from ci_lib.results.run import GpuInfo

# A vendor's probe exits with this status, and prints nothing, if the vendor's tool is not installed.
TOOL_MISSING_STATUS = 127
# A shell gives these for a program that is missing, lacks a library, or may not be executed.
CANNOT_START_STATUSES = (126, 127)
# A card has this architecture if the vendor's tool does not tell.
UNKNOWN_ARCHITECTURE = "unknown"
_QUOTED_LENGTH = 300


class Vendor(ABC):
    """One vendor's way to list its cards, to pass them into a container, and to hide them from programs."""

    # This is the vendor's name in ci.yaml.
    name: str
    # The PCI bus knows the vendor by this number.
    pci_id: str
    # This program lists the cards.
    tool: str
    # This bash script runs the tool so that it lists every card.
    probe: str
    # In a container, the image supplies the tool, and the machine does not.
    tool_comes_with_image: bool
    # The vendor's container toolkit passes the cards in, so ci-lib need not pass device files.
    passed_in_by_driver: bool
    # These variables hide cards from programs.
    selectors: tuple[str, ...]
    # Every result of `architecture` that could name a real card has this form. By default any name could.
    architecture_form = re.compile(r".+")
    example_architecture = ""

    @abstractmethod
    def read(self, status: int, text: str) -> list[GpuInfo]:
        """Return the cards in the probe's output. Raise MissingGpu if there are none, or NodeFault if one is broken."""

    @abstractmethod
    def architecture(self, spelling: str) -> str:
        """Return an architecture's name in the one spelling that `read` uses."""

    @abstractmethod
    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        """Return the variables under which programs see only these cards. None unsets a variable."""

    def selectors_in(self, variables: Mapping[str, str]) -> list[str]:
        """Return the selectors that take effect among these variables. Each chooses from what the one before left."""
        return [name for name in self.selectors if name in variables]

    def device_files(self) -> list[str]:
        """Return the device files that a container needs to reach the cards."""
        return []

    def unsupported_setup(self) -> Fault | None:
        """Return what keeps ci-lib from passing this machine's cards into a container, if it knows of anything."""
        return None


def is_slurm_job(variables: Mapping[str, str]) -> bool:
    return "SLURM_JOB_ID" in variables


def first_line_with(text: str, *phrases: str) -> str | None:
    """Return the first line of a tool's output that has any of the phrases, shortened for a message."""
    for line in text.splitlines():
        if any(phrase in line for phrase in phrases):
            return _shortened(line.strip())
    return None


def last_line(text: str) -> str:
    """Return the last line of a tool's output, shortened for a message."""
    line = text.strip().rpartition("\n")[2].strip()
    return _shortened(line) or "no output"


def _shortened(line: str) -> str:
    # The ellipsis also tells masking that a secret may have been cut here.
    if len(line) > _QUOTED_LENGTH:
        return f"{line[:_QUOTED_LENGTH]}..."
    return line
