"""Opens a database so that the wait can be interrupted. SQLAlchemy is slow to import, so that waits until then."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ci_lib.database.model import Database
from ci_lib.database.settings import OPENING_TIMEOUT
from ci_lib.errors import ServiceFault, TimedOut
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline, StopSignal

if TYPE_CHECKING:
    from ci_lib.database.connection import DatabaseConnection


@contextmanager
def connect_in_background(database: Database, stop: StopSignal, *, create: bool) -> Iterator["DatabaseConnection"]:
    """Make the database usable during the block. The wait for that ends at `stop`, and at a KeyboardInterrupt."""
    from ci_lib.database.connection import connect

    deadline = Deadline(stop, OPENING_TIMEOUT)
    connecting = connect(database, create=create)
    with ExitStack() as opened:
        try:
            connection = call_in_background(lambda: opened.enter_context(connecting), deadline.check)
        except TimedOut as error:
            raise ServiceFault(f"cannot reach the history database: it {error}") from None
        yield connection
