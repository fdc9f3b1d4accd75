"""Opens the history of tests. `ci_lib.database.access` describes the errors and the waits."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from ci_lib.database import schema
from ci_lib.database.access import read_tables, write_tables
from ci_lib.database.model import Database
from ci_lib.system.cancellation import StopSignal
from ci_lib.testing.history.model import SuiteRecord

if TYPE_CHECKING:
    import sqlalchemy as sa

    from ci_lib.testing.history.reader import Reader

T = TypeVar("T")


def read_history(database: Database, query: Callable[["Reader"], T], stop: StopSignal | None = None) -> T | None:
    """Return what `query` reads, or None if the database has no history of tests. It changes nothing there."""

    def read(session: "sa.Connection") -> T:
        from ci_lib.testing.history.reader import Reader

        return query(Reader(session))

    return read_tables(database, schema.TESTS, read, stop)


def add_to_history(database: Database, records: Sequence[SuiteRecord], stop: StopSignal | None = None) -> None:
    """Record runs of suites, after creating or migrating the tables."""
    from ci_lib.testing.history.writer import add_record

    def write(session: "sa.Connection") -> None:
        for record in records:
            add_record(session, record)

    write_tables(database, schema.TESTS, write, stop)
