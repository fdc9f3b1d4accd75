"""Opens the history of outcomes. `ci_lib.database.access` describes the errors and the waits."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ci_lib.database import schema
from ci_lib.database.access import read_tables, write_tables
from ci_lib.database.model import Database
from ci_lib.outcomes.model import Outcome
from ci_lib.system.cancellation import StopSignal

if TYPE_CHECKING:
    import sqlalchemy as sa

T = TypeVar("T")


def read_outcomes(database: Database, pipeline: str, digest: Callable[[Iterator[Outcome]], T]) -> T | None:
    """Return what `digest` makes of a pipeline's outcomes, which come oldest first. It changes nothing.

    The result is None if the database has no history of outcomes.
    """
    from ci_lib.outcomes.reader import outcomes_of

    return read_tables(database, schema.OUTCOMES, lambda session: digest(outcomes_of(session, pipeline)), None)


def add_outcomes(
    database: Database, pipeline: str, outcomes: Iterable[Outcome], stop: StopSignal | None = None
) -> None:
    """Record runs of a pipeline, after creating or migrating the tables."""
    from ci_lib.outcomes.writer import add_outcome

    def write(session: "sa.Connection") -> None:
        for outcome in outcomes:
            add_outcome(session, pipeline, outcome)

    write_tables(database, schema.OUTCOMES, write, stop)
