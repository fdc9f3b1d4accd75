"""Keeps the history of tests within bounds. The reference page on tests states these rules."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.testing.history import tables

OLDEST = timedelta(days=180)
# Each limit is for one suite. Runs of the main branch are counted apart, so that no other run pushes them out.
MOST_MAIN_RUNS = 500
MOST_OTHER_RUNS = 100
MOST_VERDICTS = 2_000_000
MOST_FLAKES = 10_000
MOST_FLAKES_OF_RUN = 1_000


class _Run(NamedTuple):
    id: int
    time: int
    is_main: bool
    is_whole: bool
    test_count: int


def prune(session: sa.Connection, pipeline: str, suite_id: int, today: datetime) -> None:
    """Prune a suite that has just been recorded, and remove the pipeline's suites that have long had no run."""
    oldest_time = columns.to_microseconds(today - OLDEST)
    _prune_runs(session, suite_id, oldest_time)
    _prune_flakes(session, suite_id, oldest_time)

    suites = tables.suites.c
    query = sa.select(suites.id).where(suites.pipeline_digest == columns.digest(pipeline), suites.time < oldest_time)
    for unused_id in session.scalars(query).all():
        _remove_suite(session, unused_id)


def _prune_runs(session: sa.Connection, suite_id: int, oldest_time: int) -> None:
    runs = tables.runs.c
    query = sa.select(runs.id, runs.time, runs.is_main, runs.is_whole, runs.test_count).where(runs.suite_id == suite_id)
    all_runs = [_Run(*row) for row in session.execute(query.order_by(runs.time.desc(), runs.id.desc()))]
    main_runs = [run for run in all_runs if run.is_main]
    other_runs = [run for run in all_runs if not run.is_main]

    kept_ids = {
        *_ids_within(main_runs, MOST_MAIN_RUNS, oldest_time),
        *_ids_within(other_runs, MOST_OTHER_RUNS, oldest_time),
    }
    # Lost tests are found by the latest whole run, however many others have followed it.
    whole_main_ids = [run.id for run in main_runs if run.is_whole]
    kept_ids.update(whole_main_ids[:1])
    _remove_runs(session, [run.id for run in all_runs if run.id not in kept_ids])


def _ids_within(newest_first: Sequence[_Run], most_runs: int, oldest_time: int) -> Iterator[int]:
    verdict_count = 0
    for run in newest_first[:most_runs]:
        verdict_count += run.test_count
        if run.time < oldest_time or verdict_count > MOST_VERDICTS:
            return
        yield run.id


def _prune_flakes(session: sa.Connection, suite_id: int, oldest_time: int) -> None:
    flakes = tables.flakes.c
    newest_first = sa.select(flakes.time).where(flakes.suite_id == suite_id).order_by(flakes.time.desc())
    time_of_surplus = session.scalar(newest_first.offset(MOST_FLAKES).limit(1))
    if time_of_surplus is not None:
        oldest_time = max(oldest_time, time_of_surplus + 1)
    session.execute(sa.delete(tables.flakes).where(flakes.suite_id == suite_id, flakes.time < oldest_time))


def _remove_runs(session: sa.Connection, run_ids: Sequence[int]) -> None:
    if run_ids:
        session.execute(sa.delete(tables.verdicts).where(tables.verdicts.c.run_id.in_(run_ids)))
        session.execute(sa.delete(tables.runs).where(tables.runs.c.id.in_(run_ids)))


def _remove_suite(session: sa.Connection, suite_id: int) -> None:
    _remove_runs(session, session.scalars(sa.select(tables.runs.c.id).where(tables.runs.c.suite_id == suite_id)).all())
    for table in (tables.durations, tables.flakes):
        session.execute(sa.delete(table).where(table.c.suite_id == suite_id))
    session.execute(sa.delete(tables.suites).where(tables.suites.c.id == suite_id))
