"""What the store needs of the place where it lives. Names are relative paths."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, Protocol

from ci_lib.system.cancellation import Deadline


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

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        """Raises Missing."""

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        """All or nothing: if `chunks` raises, even at its end, what was there stays."""

    def stat(self, name: str, deadline: Deadline) -> Item | None: ...

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        """All whose name starts with `prefix`, at any depth."""

    def delete(self, name: str, deadline: Deadline) -> None:
        """It need not exist."""

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        """Writes that have not ended."""

    def discard(self, partial: Item, deadline: Deadline) -> None: ...
