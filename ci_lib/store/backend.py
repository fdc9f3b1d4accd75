"""What the store needs of the storage that it lives in. A new kind of storage implements `Backend`."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, Protocol

from ci_lib.config.services import STORE_LOGIN
from ci_lib.system.cancellation import Deadline


class Purpose(NamedTuple):
    """What a backend is used for."""

    # What messages call it, and the key of `ci.yaml` under which it is set up.
    noun: str
    key: str
    # The variables that hold its secret key and its access key.
    login: tuple[str, str]
    # Whether a write must outlast a power cut. What the store loses can be made again.
    is_durable: bool


STORE = Purpose("store", "store", STORE_LOGIN, is_durable=False)


class Item(NamedTuple):
    """One file or object in a backend."""

    name: str
    size: int
    # This time is by the store's clock, which need not agree with this machine's.
    modified: float
    # The version changes when the item is replaced.
    version: str = ""


class Missing(Exception):
    """The store is in reach, and holds nothing of that name."""


class Backend(Protocol):
    """Storage for named bytes. A name is a relative path."""

    # How messages name the store.
    location: str
    # Whether other machines or users can see it.
    shared: bool

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        """Yield the content of an item in chunks. Raises Missing if there is no such item."""

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        """Create or replace an item, whole or not at all: if `chunks` raises, even at its end, nothing changes."""

    def write_if_unchanged(self, name: str, content: bytes, version: str | None, deadline: Deadline) -> bool:
        """Write an item if it still has this version, and return whether it had. None stands for no such item."""

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        """Return the item of that name, or None if there is none."""

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        """Return every item whose name starts with `prefix`, at any depth."""

    def delete(self, name: str, deadline: Deadline) -> None:
        """Remove an item, if it exists."""

    def keeps_deleted_items(self, deadline: Deadline) -> bool:
        """Return whether a removed item still takes up space, as in a bucket with versions."""

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        """Return the writes that have not ended, whether their writer is still alive or not."""

    def discard(self, partial: Item, deadline: Deadline) -> None:
        """Remove what one of the writes that `partials` lists has left."""
