"""Adds a run to the history of outcomes, and keeps that within bounds. The reference page on trends states them."""

import json
from datetime import datetime, timedelta

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.outcomes import tables
from ci_lib.outcomes.model import Outcome

OLDEST = timedelta(days=365)
# This limit is for one pipeline.
MOST_RUNS = 20_000


def add_outcome(session: sa.Connection, pipeline: str, outcome: Outcome) -> None:
    """Record a run unless the history has it already, and prune. The session must hold the writers' lock."""
    keys = {
        "pipeline_digest": columns.digest(pipeline),
        "time": columns.to_microseconds(outcome.started),
        "digest": columns.digest(outcome.run),
    }
    if session.scalar(sa.select(tables.runs.c.id).filter_by(**keys)) is not None:
        return
    details = json.dumps(outcome.model_dump(mode="json", exclude_defaults=True))
    session.execute(sa.insert(tables.runs), {**keys, "details": details})
    _prune(session, pipeline, outcome.started)


def _prune(session: sa.Connection, pipeline: str, today: datetime) -> None:
    runs = tables.runs.c
    is_of_pipeline = runs.pipeline_digest == columns.digest(pipeline)
    newest_first = sa.select(runs.time).where(is_of_pipeline).order_by(runs.time.desc())
    time_of_last_kept = session.scalar(newest_first.offset(MOST_RUNS - 1).limit(1))
    oldest_time = max(columns.to_microseconds(today - OLDEST), time_of_last_kept or 0)
    session.execute(sa.delete(tables.runs).where(is_of_pipeline, runs.time < oldest_time))
