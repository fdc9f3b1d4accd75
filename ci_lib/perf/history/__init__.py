"""The history of benchmarks. SQLAlchemy is slow to import, so that waits until a database is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ci_lib.database.model import Database
from ci_lib.perf.history.model import History, Recording, StageMeasurements

if TYPE_CHECKING:
    from sqlalchemy import Engine

__all__ = [
    "History",
    "Recording",
    "StageMeasurements",
    "open_engine",
    "open_history",
]


@contextmanager
def open_history(database: Database) -> Iterator[History]:
    """Connect to a database, and create or migrate its tables. Trouble with the database is a ServiceFault."""
    from ci_lib.database.connection import connect
    from ci_lib.database.schema import migrate
    from ci_lib.perf.history.sql import SqlHistory

    with connect(database, create=True) as connection:
        migrate(connection)
        yield SqlHistory(connection)


@contextmanager
def open_engine(database: Database) -> Iterator["Engine"]:
    """Connect to a database, and change nothing in it. SQLAlchemy's errors leave the block as a ServiceFault."""
    from ci_lib.database.connection import connect

    with connect(database, create=False) as connection, connection.translate_errors():
        # An engine connects only when it is first used. Do that here, so that a bad address shows at once.
        connection.engine.connect().close()
        yield connection.engine
