"""Reads the history of outcomes."""

from collections.abc import Iterator

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.outcomes import tables
from ci_lib.outcomes.model import Outcome

# This many runs are fetched at a time, which bounds both the memory and the number of queries.
_RUNS_IN_BATCH = 200


def outcomes_of(session: sa.Connection, pipeline: str) -> Iterator[Outcome]:
    """Yield a pipeline's outcomes, oldest first."""
    runs = tables.runs.c
    oldest_first = (runs.time, runs.id)
    id_query = sa.select(runs.id).where(runs.pipeline_digest == columns.digest(pipeline))
    run_ids = session.scalars(id_query.order_by(*oldest_first)).all()
    for start in range(0, len(run_ids), _RUNS_IN_BATCH):
        query = sa.select(runs.details).where(runs.id.in_(run_ids[start : start + _RUNS_IN_BATCH]))
        for details in session.scalars(query.order_by(*oldest_first)).all():
            yield Outcome.model_validate_json(details)
