"""Checks a database's URL, and chooses its driver. No message repeats the URL, which may hold a password."""

from importlib import import_module
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from ci_lib.database.model import Database, sqlite_path
from ci_lib.errors import UsageError


class _ServerKind(NamedTuple):
    driver: str
    default_port: int


# Each key is SQLAlchemy's name for the backend, and also the name of ci-lib's extra that installs the driver.
_SERVER_KINDS = {
    "mysql": _ServerKind(driver="pymysql", default_port=3306),
    "postgresql": _ServerKind(driver="psycopg", default_port=5432),
}
_BACKEND_ALIASES = {"mariadb": "mysql", "postgres": "postgresql"}


def checked_url(database: Database) -> sa.URL:
    """Return the URL to connect to, with its driver and its login filled in. Raises UsageError if it is wrong."""
    try:
        url = sa.make_url(database.url)
    except (ArgumentError, ValueError):
        raise UsageError("the database's address is not a URL like mysql://host/name") from None
    backend, _, driver = url.drivername.partition("+")
    backend = _BACKEND_ALIASES.get(backend, backend)
    if backend == "sqlite":
        return _checked_sqlite_url(url, database)
    _check_server_url(url, backend)

    default_driver = _SERVER_KINDS[backend].driver
    driver = driver or default_driver
    if driver == default_driver:
        require_module(driver, extra=backend)
    return url.set(drivername=f"{backend}+{driver}", username=database.user, password=database.password)


def _checked_sqlite_url(url: sa.URL, database: Database) -> sa.URL:
    names_a_file = url.database not in (None, "", ":memory:")
    is_remote = bool(url.host) or database.tunnel is not None
    if is_remote or not names_a_file:
        raise UsageError("an SQLite database is a file on this machine, like sqlite:////path/history.sqlite")
    return url.set(database=sqlite_path(database.url))


def _check_server_url(url: sa.URL, backend: str) -> None:
    if backend not in _SERVER_KINDS:
        raise UsageError(f"the database's URL starts with '{backend}'; use sqlite, mysql, mariadb or postgresql")
    # If a password holds an '@', its rest would pass for the host or the database's name, and show in messages.
    if "@" in f"{url.host}{url.database}":
        raise UsageError("the database's URL has a stray '@'; in a password, write it as %40")
    if not url.database:
        raise UsageError(f"the database's URL has no name after the host, as in {backend}://host/name")


def server_address(url: sa.URL) -> tuple[str, int]:
    """Return the host and the port of the server that a checked URL names."""
    # With PostgreSQL's option `hostaddr`, the host is only the name that the certificate must have.
    addresses = url.normalized_query.get("hostaddr", ())
    host = url.host or "localhost"
    if addresses:
        host = addresses[-1]
    port = url.port or _SERVER_KINDS[url.get_backend_name()].default_port
    return host, port


def display_name(url: sa.URL) -> str:
    """Return how messages name the database: by its file, or by its URL without the login and the options."""
    backend = url.get_backend_name()
    if backend == "sqlite":
        return str(url.database)
    return str(sa.URL.create(backend, host=url.host, port=url.port, database=url.database))


def require_module(module: str, *, extra: str) -> None:
    """Raise a UsageError that names the extra to install, unless the module can be imported."""
    try:
        import_module(module)
    except ImportError:
        raise UsageError(
            f"this database needs {module}", hint=f"Install it with: pip install 'ci-lib[{extra}]'"
        ) from None
