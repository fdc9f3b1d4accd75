"""The history of benchmarks. SQLAlchemy is slow to import, so that waits until a database is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ci_lib.database.model import Database
from ci_lib.database.opening import connect_in_background
from ci_lib.perf.history.model import History, Recording, StageMeasurements
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import StopSignal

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
def open_history(database: Database, stop: StopSignal | None = None) -> Iterator[History]:
    """Connect to a database, and create or migrate its tables. Trouble with the database is a ServiceFault.

    Every wait for the database ends at `stop`, and at a KeyboardInterrupt.
    """
    from ci_lib.database.schema import BENCHMARKS, migrate
    from ci_lib.perf.history.interruptible import InterruptibleHistory
    from ci_lib.perf.history.sql import SqlHistory

    stop = stop or StopSignal()
    with connect_in_background(database, stop, create=True) as connection:
        call_in_background(lambda: migrate(connection, BENCHMARKS), stop.check)
        yield InterruptibleHistory(SqlHistory(connection), stop)


@contextmanager
def open_engine(database: Database) -> Iterator["Engine"]:
    """Connect to a database, and change nothing in it. SQLAlchemy's errors leave the block as a ServiceFault."""
    with connect_in_background(database, StopSignal(), create=False) as connection, connection.translate_errors():
        # An engine connects only when it is first used. Do that here, so that a bad address shows at once.
        connection.engine.connect().close()
        yield connection.engine
