"""Keeps the history of builds within bounds. The reference page on that history states these rules."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from ci_lib.costs import tables
from ci_lib.database import columns

OLDEST = timedelta(days=730)
# This limit is for one stage.
MOST_RUNS = 2_000


def prune(session: sa.Connection, pipeline: str, stage_id: int, today: datetime) -> None:
    """Prune a stage that has just been recorded, and remove the pipeline's stages that have long had no run."""
    oldest_time = columns.to_microseconds(today - OLDEST)
    runs = tables.runs.c
    newest_first = sa.select(runs.time).where(runs.stage_id == stage_id).order_by(runs.time.desc())
    time_of_last_kept = session.scalar(newest_first.offset(MOST_RUNS - 1).limit(1))
    _remove_before(session, stage_id, max(oldest_time, time_of_last_kept or 0))

    stages = tables.stages.c
    query = sa.select(stages.id).where(stages.pipeline_digest == columns.digest(pipeline), stages.time < oldest_time)
    for unused_id in session.scalars(query).all():
        _remove_before(session, unused_id, oldest_time)
        session.execute(sa.delete(tables.stages).where(stages.id == unused_id))


def _remove_before(session: sa.Connection, stage_id: int, time: int) -> None:
    """Remove a stage's runs that started before that time, and the pages of files that only they had."""
    runs = tables.runs.c
    old_ids = session.scalars(sa.select(runs.id).where(runs.stage_id == stage_id, runs.time < time)).all()
    if not old_ids:
        return
    session.execute(sa.delete(tables.times).where(tables.times.c.run_id.in_(old_ids)))
    session.execute(sa.delete(tables.runs).where(runs.id.in_(old_ids)))
    pages = tables.files.c
    session.execute(sa.delete(tables.files).where(pages.stage_id == stage_id, pages.time < time))
