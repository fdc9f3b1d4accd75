"""Opens the history of tests. SQLAlchemy is slow to import, so that waits until there is something to read or write."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from ci_lib.database.model import Database, sqlite_path
from ci_lib.database.opening import connect_in_background
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import StopSignal
from ci_lib.testing.history.model import SuiteRecord

if TYPE_CHECKING:
    from ci_lib.database.connection import DatabaseConnection
    from ci_lib.testing.history.reader import Reader

T = TypeVar("T")


def read_history(database: Database, query: Callable[["Reader"], T], stop: StopSignal | None = None) -> T | None:
    """Return what `query` reads, or None if the database has no history of tests. It changes nothing there.

    Trouble with the database is a ServiceFault. Every wait for it ends at `stop`, and at a KeyboardInterrupt.
    """
    if _is_missing_file(database):
        return None
    from ci_lib.database import schema
    from ci_lib.testing.history.reader import Reader

    def read() -> T | None:
        with connection.reading() as session, _reporting_damage(connection):
            if not schema.is_up_to_date(connection, session, schema.TESTS):
                return None
            return query(Reader(session))

    stop = stop or StopSignal()
    with connect_in_background(database, stop, create=False) as connection:
        return call_in_background(read, stop.check)


def add_to_history(database: Database, records: Sequence[SuiteRecord], stop: StopSignal | None = None) -> None:
    """Record runs of suites, after creating or migrating the tables. Errors and waits are as for `read_history`."""
    from ci_lib.database import schema
    from ci_lib.testing.history.writer import add_record

    def write() -> None:
        schema.migrate(connection, schema.TESTS)
        with connection.writing() as session, _reporting_damage(connection):
            for record in records:
                add_record(session, record)

    stop = stop or StopSignal()
    with connect_in_background(database, stop, create=True) as connection:
        call_in_background(write, stop.check)


def _is_missing_file(database: Database) -> bool:
    # With options, what the URL holds may not be a plain path.
    is_plain_path = database.url.startswith("sqlite:///") and "?" not in database.url
    return is_plain_path and not os.path.lexists(sqlite_path(database.url))


@contextmanager
def _reporting_damage(connection: "DatabaseConnection") -> Iterator[None]:
    try:
        yield
    except (zlib.error, ValueError, TypeError, KeyError) as error:
        raise connection.fault(f"its history of tests is damaged ({type(error).__name__})") from error
