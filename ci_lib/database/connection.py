"""Reaching a database: time limits, the writers' lock, and errors without passwords."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from ci_lib.database.model import Database
from ci_lib.database.settings import CONNECT_TIMEOUT, LOCK_TIMEOUT, STATEMENT_TIMEOUT
from ci_lib.database.url import checked_url, display_name, require_module, server_address
from ci_lib.errors import ServiceFault, UsageError

# PostgreSQL names a lock by a number.
_POSTGRESQL_LOCK_ID = int.from_bytes(b"ci_lib", "big")
# Both kinds of lock end with their session, and both are for one database of the server.
_TRY_LOCK_STATEMENTS = {
    "mysql": "SELECT GET_LOCK(CONCAT('ci_lib.', LEFT(DATABASE(), 50)), 1)",
    "postgresql": f"SELECT pg_try_advisory_xact_lock({_POSTGRESQL_LOCK_ID})",
}
_LOCK_POLL_SECONDS = 0.05

# A host and a port.
_Address = tuple[str, int]


@dataclass(frozen=True)
class DatabaseConnection:
    """A database that can be read and written. Each use opens a session of its own."""

    engine: sa.Engine
    # How messages name the database.
    name: str
    passwords: tuple[str, ...] = field(repr=False)
    _closed: threading.Event = field(default_factory=threading.Event, repr=False)

    def close(self) -> None:
        """Make a writer give up that is still at work in the background, because its caller was interrupted."""
        self._closed.set()

    def fault(self, reason: str) -> ServiceFault:
        """Return the error for a database that cannot be used, on one line and with every password masked."""
        # The longest goes first, since one password may be a part of another.
        for password in sorted(self.passwords, key=len, reverse=True):
            reason = reason.replace(password, "***")
        one_line = " ".join(reason.split())
        return ServiceFault(f"cannot use the database {self.name}: {one_line}")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn SQLAlchemy's errors in the block into a ServiceFault."""
        try:
            yield
        except SQLAlchemyError as error:
            raise self.fault(_describe_error(error)) from None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a session that takes no lock and commits nothing."""
        with self.translate_errors(), self.engine.connect() as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Open one transaction, with no other writer beside it."""
        with self.translate_errors(), self.engine.begin() as session:
            self._lock_out_other_writers(session)
            yield session
            self._require_open()

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise self.fault("it was closed")

    def _lock_out_other_writers(self, session: sa.Connection) -> None:
        backend = session.dialect.name
        if backend == "sqlite":
            session.exec_driver_sql("BEGIN IMMEDIATE")
            return
        give_up_at = time.monotonic() + LOCK_TIMEOUT
        if backend == "postgresql":
            # A stricter default would hide what the writer before us commits while we wait.
            session.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        while True:
            has_lock = session.exec_driver_sql(_TRY_LOCK_STATEMENTS[backend]).scalar()
            if has_lock:
                return
            if time.monotonic() > give_up_at:
                raise self.fault(f"another writer has kept it locked for {LOCK_TIMEOUT} s")
            time.sleep(_LOCK_POLL_SECONDS)
            self._require_open()


@contextmanager
def connect(database: Database, *, create: bool) -> Iterator[DatabaseConnection]:
    """Make the database usable during the block, through its SSH tunnel if it has one.

    With `create`, the folder of an SQLite file is made if it is missing.
    """
    url = checked_url(database)
    connection = DatabaseConnection(_create_engine(url), display_name(url), _passwords(database, url))
    # With the option `uri`, what the URL holds is not a plain path.
    is_sqlite_path = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if create and is_sqlite_path:
        _make_folder(connection, Path(str(url.database)).parent)
    if database.tunnel is None:
        with closing(connection):
            yield connection
        return

    require_module("paramiko", extra="ssh")
    from ci_lib.database.tunnel import LOOPBACK, forwarded

    host, port = server_address(url)
    with forwarded(database.tunnel, host, port) as local_port, closing(connection):
        engine = _create_tunnelled_engine(url, (LOOPBACK, local_port))
        yield replace(connection, engine=engine, name=f"{connection.name} (through {database.tunnel.host})")


def _passwords(database: Database, url: sa.URL) -> tuple[str, ...]:
    """Return every password that a driver's error could repeat."""
    candidates = [url.password, database.password, *url.normalized_query.get("password", ())]
    return tuple(password for password in candidates if password)


def _describe_error(error: SQLAlchemyError) -> str:
    """Return the driver's own words, without the statement and the web link that SQLAlchemy adds."""
    cause: BaseException = error
    if isinstance(error, DBAPIError) and error.orig is not None:
        cause = error.orig
    message = ": ".join(str(argument) for argument in cause.args)
    return message or type(cause).__name__


def _make_folder(connection: DatabaseConnection, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise connection.fault(f"cannot make its folder: {error.strerror}") from None


def _create_tunnelled_engine(url: sa.URL, tunnel_end: _Address) -> sa.Engine:
    """Return an engine that connects to the tunnel's end, but expects a certificate for the URL's own host."""
    address, port = tunnel_end
    driver = url.get_driver_name()
    if driver == "pymysql":
        return _create_engine(url, tunnel_end)
    if driver in ("psycopg", "psycopg2"):
        with_port = url.set(host=url.host or "localhost", port=port)
        return _create_engine(with_port.update_query_dict({"hostaddr": address}))
    # Other drivers have no way to tell the name from the address.
    return _create_engine(url.set(host=address, port=port))


def _create_engine(url: sa.URL, pymysql_address: _Address | None = None) -> sa.Engine:
    # An option in the URL outranks ci-lib's default for it.
    options = {name: value for name, value in _default_driver_options(url).items() if name not in url.query}
    try:
        # There is no pool, because closing a connection is what frees MySQL's lock.
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
    except (ArgumentError, ImportError):
        raise UsageError(f"cannot load the driver of {url.drivername}; leave it out of the database's URL") from None
    except ValueError:
        raise UsageError("an option in the database's URL has a wrong value") from None
    sa.event.listen(engine, "do_connect", partial(_open_session, pymysql_address))
    return engine


def _default_driver_options(url: sa.URL) -> dict[str, object]:
    """Return the time limits and the encoding, under the names that the URL's driver has for them."""
    # A checked URL names its driver, unless it is SQLite's.
    driver = url.drivername.partition("+")[2] or "pysqlite"
    if driver == "pysqlite":
        return {"timeout": LOCK_TIMEOUT}
    if driver == "pymysql":
        password = url.password or ""
        return {
            "connect_timeout": CONNECT_TIMEOUT,
            "read_timeout": STATEMENT_TIMEOUT,
            "write_timeout": STATEMENT_TIMEOUT,
            "charset": "utf8mb4",
            # PyMySQL would encode a password that it gets as text in Latin-1.
            "password": password.encode(errors="surrogateescape"),
        }
    if driver == "psycopg":
        return {
            "connect_timeout": CONNECT_TIMEOUT,
            "keepalives_idle": CONNECT_TIMEOUT,
            # This one is in milliseconds.
            "tcp_user_timeout": STATEMENT_TIMEOUT * 1000,
            "client_encoding": "utf8",
        }
    return {}


def _open_session(
    pymysql_address: _Address | None,
    dialect: sa.Dialect,
    _record: object,
    arguments: list[Any],
    options: dict[str, Any],
) -> object:
    """Open a session and set its time limits. SQLAlchemy calls this in place of the driver's `connect`."""
    session: Any
    try:
        if dialect.driver == "psycopg":
            from ci_lib.database.postgresql import TimeLimitedConnection

            session = TimeLimitedConnection.connect(*arguments, **options)
        elif pymysql_address:
            session = dialect.connect(*arguments, **{**options, "defer_connect": True})
            session.connect(_open_socket(pymysql_address))
        else:
            session = dialect.connect(*arguments, **options)
    except (TypeError, ValueError, OSError, RuntimeError) as error:
        # Drivers raise these for a wrong option, or for a file that an option names. SQLAlchemy would not wrap them.
        raise ArgumentError(str(error)) from None
    for statement in _time_limit_statements(dialect.name):
        cursor = session.cursor()
        cursor.execute(statement)
        cursor.close()
    session.commit()
    return session


def _open_socket(address: _Address) -> socket.socket:
    opened = socket.create_connection(address, CONNECT_TIMEOUT)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def _time_limit_statements(backend: str) -> list[str]:
    """Return the SQL that tells a server to drop a silent session, so that a vanished writer does not keep the lock."""
    if backend == "mysql":
        return [f"SET SESSION wait_timeout = {LOCK_TIMEOUT}"]
    if backend == "postgresql":
        return [
            f"SET statement_timeout = '{STATEMENT_TIMEOUT}s'",
            f"SET idle_in_transaction_session_timeout = '{LOCK_TIMEOUT}s'",
        ]
    return []
