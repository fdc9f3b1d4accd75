"""Reads and writes one set of tables. SQLAlchemy is slow to import, so that waits until a database is opened.

Trouble with the database is a ServiceFault. Every wait for it ends at `stop`, and at a KeyboardInterrupt.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from ci_lib.database.model import Database, sqlite_path
from ci_lib.database.opening import connect_in_background
from ci_lib.database.schema import Schema, is_up_to_date, migrate
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import StopSignal

if TYPE_CHECKING:
    import sqlalchemy as sa

    from ci_lib.database.connection import DatabaseConnection

T = TypeVar("T")


def read_tables(
    database: Database, schema: Schema, query: Callable[["sa.Connection"], T], stop: StopSignal | None
) -> T | None:
    """Return what `query` reads, or None if the database lacks these tables. It changes nothing there."""
    if _is_missing_file(database):
        return None

    def read() -> T | None:
        with connection.reading() as session, _reporting_damage(connection, schema):
            if not is_up_to_date(connection, session, schema):
                return None
            return query(session)

    stop = stop or StopSignal()
    with connect_in_background(database, stop, create=False) as connection:
        return call_in_background(read, stop.check)


def write_tables(
    database: Database, schema: Schema, change: Callable[["sa.Connection"], None], stop: StopSignal | None
) -> None:
    """Create or migrate the tables, and then make the change in one transaction, with no other writer beside it."""

    def write() -> None:
        migrate(connection, schema)
        with connection.writing() as session, _reporting_damage(connection, schema):
            change(session)

    stop = stop or StopSignal()
    with connect_in_background(database, stop, create=True) as connection:
        call_in_background(write, stop.check)


def _is_missing_file(database: Database) -> bool:
    # With options, what the URL holds may not be a plain path.
    is_plain_path = database.url.startswith("sqlite:///") and "?" not in database.url
    return is_plain_path and not os.path.lexists(sqlite_path(database.url))


@contextmanager
def _reporting_damage(connection: "DatabaseConnection", schema: Schema) -> Iterator[None]:
    try:
        yield
    except (zlib.error, ValueError, TypeError, LookupError) as error:
        raise connection.fault(f"its history of {schema.subject} is damaged ({type(error).__name__})") from error
