"""What the store needs of the place where it lives. Names are relative paths."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, Protocol

from ci_lib.system.cancellation import Watch


class Item(NamedTuple):
    name: str
    size: int
    modified: float  # by the store's clock, which need not agree with this machine's
    version: str = ""  # changes when it is replaced


class Missing(Exception):
    """The store is in reach, and holds nothing of that name."""


class Backend(Protocol):
    location: str
    shared: bool

    def read(self, name: str, watch: Watch) -> Generator[bytes, None, None]:
        """Raises Missing."""

    def write(self, name: str, chunks: Iterable[bytes], size: int, watch: Watch) -> None:
        """All or nothing: if `chunks` raises, even at its end, what was there stays."""

    def stat(self, name: str, watch: Watch) -> Item | None: ...

    def items(self, prefix: str, watch: Watch) -> list[Item]:
        """All whose name starts with `prefix`, at any depth."""

    def delete(self, name: str, watch: Watch) -> None:
        """It need not exist."""

    def partials(self, prefix: str, watch: Watch) -> list[Item]:
        """Writes that have not ended."""

    def discard(self, partial: Item, watch: Watch) -> None: ...
