"""What ci-lib must know of a GPU vendor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ci_lib.results.run import GpuInfo


class Vendor(ABC):
    name: str
    tool: str
    probe: str  # a script that lists every card; it exits with 127 if the tool is missing
    tool_comes_with_image: bool
    passed_in_by_driver: bool
    selectors: tuple[str, ...]  # the variables that hide cards

    @abstractmethod
    def read(self, status: int, text: str) -> list[GpuInfo]:
        """The cards in the probe's output. Raises NodeFault, or MissingGpu where there are none."""

    @abstractmethod
    def architecture(self, wanted: str) -> str:
        """`wanted` as `read` would spell it."""

    @abstractmethod
    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        """The variables under which programs see these cards only."""

    def selectors_in(self, variables: Mapping[str, str]) -> list[str]:
        """Those that take effect. Each narrows the cards that those before it left."""
        return [name for name in self.selectors if name in variables]

    def device_files(self) -> list[str]:
        return []


def first_line_with(text: str, *phrases: str) -> str | None:
    return next((line.strip() for line in text.splitlines() if any(p in line for p in phrases)), None)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300] or "no output"
