"""Adds a run of a suite to the history of tests."""

import json
from itertools import islice

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.results.tests import key_of_test
from ci_lib.testing.history import durations, pages, pruning, tables
from ci_lib.testing.history.model import SuiteRecord
from ci_lib.testing.history.reader import Reader


def add_record(session: sa.Connection, record: SuiteRecord) -> None:
    """Record a suite's run unless the history has it already, and prune. The session must hold the writers' lock."""
    time = columns.to_microseconds(record.origin.started)
    # The run's id alone is not unique: a Jenkins job that is made anew counts its builds from 1 again.
    run_digest = columns.digest(record.origin.run, str(time))
    suite_id = _find_or_add_suite(session, record, time)

    runs = tables.runs.c
    if session.scalar(sa.select(runs.id).where(runs.suite_id == suite_id, runs.digest == run_digest)) is not None:
        return
    _add_verdicts(session, record, suite_id, run_digest, time)
    _add_flakes(session, record, suite_id, run_digest, time)
    if record.origin.is_main and record.is_whole:
        _update_durations(session, record, suite_id)
    pruning.prune(session, record.name.pipeline, suite_id, record.origin.started)


def _find_or_add_suite(session: sa.Connection, record: SuiteRecord, time: int) -> int:
    suites = tables.suites
    keys = {"pipeline_digest": columns.digest(record.name.pipeline), "digest": columns.digest(*record.name)}
    suite_id: int | None = session.scalar(sa.select(suites.c.id).filter_by(**keys))
    if suite_id is None:
        return columns.insert_row(session, suites, {**keys, "time": time, "details": json.dumps(record.name._asdict())})
    session.execute(sa.update(suites).where(suites.c.id == suite_id, suites.c.time < time).values(time=time))
    return suite_id


def _add_verdicts(session: sa.Connection, record: SuiteRecord, suite_id: int, run_digest: str, time: int) -> None:
    verdict_pages = pages.split_by_checksum(record.verdicts)
    run = {
        "suite_id": suite_id,
        "digest": run_digest,
        "time": time,
        "is_main": record.origin.is_main,
        "is_whole": record.is_whole,
        "test_count": len(record.verdicts),
        "page_count": len(verdict_pages),
        "details": json.dumps(record.origin.model_dump(mode="json", exclude_defaults=True)),
    }
    run_id = columns.insert_row(session, tables.runs, run)
    for number, test_ids in enumerate(verdict_pages):
        page = [record.verdicts[test_id] for test_id in test_ids]
        session.execute(sa.insert(tables.verdicts), {"run_id": run_id, "page": number, "content": columns.pack(page)})


def _add_flakes(session: sa.Connection, record: SuiteRecord, suite_id: int, run_digest: str, time: int) -> None:
    flakes = (verdict for verdict in record.verdicts.values() if verdict.is_flake)
    origin = record.origin.model_dump(mode="json", exclude_defaults=True)
    keys = {"suite_id": suite_id, "time": time, "run_digest": run_digest}
    rows = []
    for verdict in islice(flakes, pruning.MOST_FLAKES_OF_RUN):
        details = json.dumps({"origin": origin, "verdict": verdict})
        rows.append({**keys, "test_key": key_of_test(verdict.id), "details": details})
    if rows:
        session.execute(sa.insert(tables.flakes), rows)


def _update_durations(session: sa.Connection, record: SuiteRecord, suite_id: int) -> None:
    updated = durations.after_run(Reader(session).durations(suite_id), record.verdicts)
    contents = []
    tally = durations.Tally()
    for page in pages.split_in_order(updated):
        contents.append(columns.pack(page))
        for test in page:
            tally.add(test.id, test.estimate)

    session.execute(sa.delete(tables.durations).where(tables.durations.c.suite_id == suite_id))
    for number, content in enumerate(contents):
        session.execute(sa.insert(tables.durations), {"suite_id": suite_id, "page": number, "content": content})
    estimates = columns.pack(tally.estimates())
    session.execute(sa.update(tables.suites).where(tables.suites.c.id == suite_id).values(estimates=estimates))
