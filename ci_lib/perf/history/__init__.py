"""The history of benchmarks. SQLAlchemy is slow to import, so that waits until a database is opened."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ci_lib.database.model import Database
from ci_lib.database.settings import OPENING_TIMEOUT
from ci_lib.errors import ServiceFault, TimedOut
from ci_lib.perf.history.model import History, Recording, StageMeasurements
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline, StopSignal

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from ci_lib.database.connection import DatabaseConnection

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
    from ci_lib.database.schema import migrate
    from ci_lib.perf.history.interruptible import InterruptibleHistory
    from ci_lib.perf.history.sql import SqlHistory

    stop = stop or StopSignal()
    with _connect_in_background(database, stop, create=True) as connection:
        call_in_background(lambda: migrate(connection), stop.check)
        yield InterruptibleHistory(SqlHistory(connection), stop)


@contextmanager
def open_engine(database: Database) -> Iterator["Engine"]:
    """Connect to a database, and change nothing in it. SQLAlchemy's errors leave the block as a ServiceFault."""
    with _connect_in_background(database, StopSignal(), create=False) as connection, connection.translate_errors():
        # An engine connects only when it is first used. Do that here, so that a bad address shows at once.
        connection.engine.connect().close()
        yield connection.engine


@contextmanager
def _connect_in_background(database: Database, stop: StopSignal, *, create: bool) -> Iterator["DatabaseConnection"]:
    from ci_lib.database.connection import connect

    deadline = Deadline(stop, OPENING_TIMEOUT)
    connecting = connect(database, create=create)
    with ExitStack() as opened:
        try:
            connection = call_in_background(lambda: opened.enter_context(connecting), deadline.check)
        except TimedOut as error:
            raise ServiceFault(f"cannot reach the history database: it {error}") from None
        yield connection
