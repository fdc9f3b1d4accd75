"""Reaching a database: its URL, its driver, time limits, the writers' lock, and errors without passwords."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from ci_lib.database.model import Database, sqlite_path
from ci_lib.database.settings import CONNECT_TIMEOUT, LOCK_TIMEOUT, STATEMENT_TIMEOUT
from ci_lib.errors import ServiceFault, UsageError

# In seconds: to connect, for one statement, and for other writers to finish.
_PORTS = {"mysql": 3306, "postgresql": 5432}
_DRIVERS = {"mysql": "pymysql", "postgresql": "psycopg"}
_ALIASES = {"mariadb": "mysql", "postgres": "postgresql"}
# Both kinds of lock end with their session, and both are for one database of the server.
_TRY_LOCK = {
    "mysql": "SELECT GET_LOCK(CONCAT('ci_lib.', LEFT(DATABASE(), 50)), 1)",
    "postgresql": f"SELECT pg_try_advisory_xact_lock({int.from_bytes(b'ci_lib', 'big')})",
}


@dataclass(frozen=True)
class DatabaseConnection:
    engine: sa.Engine
    name: str
    passwords: tuple[str, ...] = field(repr=False)

    def fault(self, reason: str) -> ServiceFault:
        for password in sorted(self.passwords, key=len, reverse=True):
            reason = reason.replace(password, "***")
        return ServiceFault(f"cannot use the database {self.name}: {' '.join(reason.split())}")

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
            raise self.fault(": ".join(map(str, cause.args)) or type(cause).__name__) from None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.faults(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, with no other writer beside it."""
        with self.faults(), self.engine.begin() as connection:
            self._lock(connection)
            yield connection

    def _lock(self, connection: sa.Connection) -> None:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        deadline = time.monotonic() + LOCK_TIMEOUT
        if connection.dialect.name == "postgresql":
            # A stricter default would hide what the writer before us commits while we wait.
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        while not connection.exec_driver_sql(_TRY_LOCK[connection.dialect.name]).scalar():
            if time.monotonic() > deadline:
                raise self.fault(f"another writer has kept it locked for {LOCK_TIMEOUT} s")
            time.sleep(0.05)


@contextmanager
def connect(database: Database, *, create: bool) -> Iterator[DatabaseConnection]:
    url = _url(database)
    backend = url.get_backend_name()
    given = (url.password, database.password, *url.normalized_query.get("password", ()))
    name = url.database if backend == "sqlite" else sa.URL.create(backend, None, None, url.host, url.port, url.database)
    link = DatabaseConnection(_engine(url), str(name), tuple(filter(None, given)))
    if backend == "sqlite" and create and "uri" not in url.query:
        _make_folder(link, Path(str(url.database)).parent)
    with ExitStack() as stack:
        if database.tunnel:
            _require("paramiko", "ssh")
            from ci_lib.database.tunnel import forwarded

            port = stack.enter_context(forwarded(database.tunnel, url.host or "localhost", url.port or _PORTS[backend]))
            engine = _engine(url.set(host="127.0.0.1", port=port))
            link = replace(link, engine=engine, name=f"{name} (through {database.tunnel.host})")
        yield link


def _url(database: Database) -> sa.URL:
    try:
        url = sa.make_url(database.url)
    except (ArgumentError, ValueError):
        raise UsageError("the database's address is not a URL like mysql://host/name") from None
    backend, _, driver = url.drivername.partition("+")
    backend = _ALIASES.get(backend, backend)
    if backend == "sqlite":
        if url.database in (None, "", ":memory:") or url.host or database.tunnel:
            raise UsageError("an SQLite database is a file on this machine, like sqlite:////path/history.sqlite")
        return url.set(database=sqlite_path(database.url))
    if backend not in _DRIVERS:
        raise UsageError(f"the database's URL starts with '{backend}'; use sqlite, mysql, mariadb or postgresql")
    if "@" in f"{url.host}{url.database}":
        raise UsageError("the database's URL has a stray '@'; in a password, write it as %40")
    if not url.database:
        raise UsageError(f"the database's URL has no name after the host, as in {backend}://host/name")
    if driver in ("", _DRIVERS[backend]):
        _require(_DRIVERS[backend], backend)
    return url.set(f"{backend}+{driver or _DRIVERS[backend]}", database.user, database.password)


def _require(module: str, extra: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise UsageError(f"this database needs {module}. Install it with: pip install 'ci-lib[{extra}]'") from None


def _make_folder(link: DatabaseConnection, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise link.fault(f"cannot make its folder: {error.strerror}") from None


def _engine(url: sa.URL) -> sa.Engine:
    try:
        # No pool: closing a connection is what frees MySQL's lock.
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=_driver_options(url), hide_parameters=True)
    except (ArgumentError, ImportError):
        raise UsageError(f"cannot load the driver of {url.drivername}; leave it out of the database's URL") from None
    except ValueError:
        raise UsageError("an option in the database's URL has a wrong value") from None
    sa.event.listen(engine, "do_connect", _open_session)
    return engine


def _driver_options(url: sa.URL) -> dict[str, object]:
    options: dict[str, dict[str, object]] = {
        "pysqlite": {"timeout": LOCK_TIMEOUT},
        "pymysql": {
            "connect_timeout": CONNECT_TIMEOUT,
            "read_timeout": STATEMENT_TIMEOUT,
            "write_timeout": STATEMENT_TIMEOUT,
            "charset": "utf8mb4",
            "password": (url.password or "").encode(errors="surrogateescape"),  # it would take text for Latin-1
        },
        "psycopg": {
            "connect_timeout": CONNECT_TIMEOUT,
            "keepalives_idle": CONNECT_TIMEOUT,
            "tcp_user_timeout": STATEMENT_TIMEOUT * 1000,
            "client_encoding": "utf8",
        },
    }
    chosen = options.get(url.drivername.partition("+")[2] or "pysqlite", {})
    return {name: value for name, value in chosen.items() if name not in url.query}


def _open_session(dialect: sa.Dialect, _: object, arguments: list[object], options: dict[str, object]) -> object:
    """The server is told to drop a silent session, so that a vanished writer does not keep the lock."""
    limits = {
        "mysql": [f"SET SESSION wait_timeout = {LOCK_TIMEOUT}"],
        "postgresql": [
            f"SET statement_timeout = '{STATEMENT_TIMEOUT}s'",
            f"SET idle_in_transaction_session_timeout = '{LOCK_TIMEOUT}s'",
        ],
    }
    try:
        session = dialect.connect(*arguments, **options)
    except (TypeError, ValueError, OSError, RuntimeError) as error:  # a wrong option, or a file that one names
        raise ArgumentError(str(error)) from None
    for statement in limits.get(dialect.name, ()):
        cursor = session.cursor()
        cursor.execute(statement)
        cursor.close()
    session.commit()
    return session
