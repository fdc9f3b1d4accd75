"""Where a database is, and how to log in to it."""

from dataclasses import dataclass, field
from urllib.parse import unquote


@dataclass(frozen=True)
class Tunnel:
    host: str
    port: int = 22
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    key_file: str | None = None
    host_key: str | None = None  # None: the user's known_hosts


@dataclass(frozen=True)
class Database:
    url: str = field(repr=False)  # it may hold a password
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tunnel: Tunnel | None = None


def sqlite_path(url: str) -> str:
    """SQLAlchemy decodes the path only from 2.1 on, and an upgrade must not move the file."""
    return unquote(url.partition(":///")[2].partition("?")[0])
