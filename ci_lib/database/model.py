"""Where a database is, and how to log in to it."""

from dataclasses import dataclass, field
from urllib.parse import unquote

DEFAULT_SSH_PORT = 22


@dataclass(frozen=True)
class Tunnel:
    """An SSH server through which a database is reached, and the login for it."""

    host: str
    port: int = DEFAULT_SSH_PORT
    user: str | None = None
    # This is the account's password, or the passphrase of `key_file`.
    password: str | None = field(default=None, repr=False)
    key_file: str | None = None
    # The server's public key or its fingerprint. If it is None, the user's known_hosts decides.
    host_key: str | None = None


@dataclass(frozen=True)
class Database:
    """The address of a database. `user` and `password` outrank a login in the URL."""

    # The URL may hold a password.
    url: str = field(repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tunnel: Tunnel | None = None


def sqlite_path(url: str) -> str:
    """Return the path of the file that an SQLite URL names."""
    # SQLAlchemy decodes the path only from 2.1 on, and an upgrade of it must not move the file.
    _scheme, _, path_and_options = url.partition(":///")
    quoted_path, _, _options = path_and_options.partition("?")
    return unquote(quoted_path)
