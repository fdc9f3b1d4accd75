"""Reads the history of tests."""

import json
from collections.abc import Collection, Iterator
from datetime import datetime

import sqlalchemy as sa

from ci_lib.database import columns
from ci_lib.results.tests import key_of_test
from ci_lib.testing.history import pages, tables
from ci_lib.testing.history.durations import Durations, Estimates
from ci_lib.testing.history.model import Origin, PastVerdict, SuiteName, Verdict


class Reader:
    """The queries of one session. Each method that takes a `suite_id` takes a value of `suite_ids`."""

    def __init__(self, session: sa.Connection) -> None:
        self._session = session

    def suite_ids(self, pipeline: str) -> dict[SuiteName, int]:
        suites = tables.suites.c
        query = sa.select(suites.id, suites.details).where(suites.pipeline_digest == columns.digest(pipeline))
        return {SuiteName(**json.loads(row.details)): row.id for row in self._session.execute(query)}

    def estimates(self, suite_id: int) -> Estimates | None:
        """Return what planning needs, or None if the suite has had no whole run of the main branch."""
        content = self._session.scalar(sa.select(tables.suites.c.estimates).where(tables.suites.c.id == suite_id))
        return Estimates(*columns.unpack(content)) if content else None

    def durations(self, suite_id: int) -> Iterator[Durations]:
        query = sa.select(tables.durations.c.content).where(tables.durations.c.suite_id == suite_id)
        for content in self._session.scalars(query).all():
            yield from map(Durations._make, columns.unpack(content))

    def whole_main_runs(self, suite_id: int) -> dict[int, Origin]:
        """Return the suite's whole runs of the main branch, by the ids that `verdicts` takes."""
        return self._origins(suite_id, tables.runs.c.is_main, tables.runs.c.is_whole)

    def main_runs(self, suite_id: int) -> dict[int, Origin]:
        """Return all the suite's runs of the main branch, by the ids that `verdicts` takes."""
        return self._origins(suite_id, tables.runs.c.is_main)

    def _origins(self, suite_id: int, *conditions: sa.ColumnElement[bool]) -> dict[int, Origin]:
        runs = tables.runs.c
        query = sa.select(runs.id, runs.details).where(runs.suite_id == suite_id, *conditions)
        return {row.id: Origin.model_validate_json(row.details) for row in self._session.execute(query)}

    def verdicts(self, run_id: int) -> Iterator[Verdict]:
        query = sa.select(tables.verdicts.c.content).where(tables.verdicts.c.run_id == run_id)
        for content in self._session.scalars(query).all():
            yield from map(Verdict.from_entry, columns.unpack(content))

    def verdicts_among(self, run_id: int, test_ids: Collection[str]) -> Iterator[Verdict]:
        """Yield the verdicts that a run has for some tests, and read only the pages that hold them."""
        page_count = self._session.scalar(sa.select(tables.runs.c.page_count).where(tables.runs.c.id == run_id))
        if not page_count:
            # Another build has just pruned the run.
            return
        verdicts = tables.verdicts.c
        numbers = sorted({pages.checksum_of(test_id) % page_count for test_id in test_ids})
        query = sa.select(verdicts.content).where(verdicts.run_id == run_id, verdicts.page.in_(numbers))
        for content in self._session.scalars(query).all():
            for entry in columns.unpack(content):
                if entry[0] in test_ids:
                    yield Verdict.from_entry(entry)

    def verdicts_of_test(self, name: SuiteName, suite_id: int, test_id: str) -> list[PastVerdict]:
        """Return every verdict that is kept of one test, in no order."""
        runs = tables.runs.c
        verdicts = tables.verdicts.c
        is_page_of_test = verdicts.page == sa.literal(pages.checksum_of(test_id)) % runs.page_count
        query = sa.select(runs.details, verdicts.content).where(
            runs.suite_id == suite_id, verdicts.run_id == runs.id, is_page_of_test
        )
        found = []
        for row in self._session.execute(query):
            for entry in columns.unpack(row.content):
                if entry[0] == test_id:
                    found.append(PastVerdict(name, Origin.model_validate_json(row.details), Verdict.from_entry(entry)))

        flakes = tables.flakes.c
        is_run_pruned = flakes.run_digest.not_in(sa.select(runs.digest).where(runs.suite_id == suite_id))
        return found + self._flakes(name, suite_id, flakes.test_key == key_of_test(test_id), is_run_pruned)

    def flakes_since(self, name: SuiteName, suite_id: int, since: datetime) -> list[PastVerdict]:
        return self._flakes(name, suite_id, tables.flakes.c.time >= columns.to_microseconds(since))

    def _flakes(self, name: SuiteName, suite_id: int, *conditions: sa.ColumnElement[bool]) -> list[PastVerdict]:
        query = sa.select(tables.flakes.c.details).where(tables.flakes.c.suite_id == suite_id, *conditions)
        found = []
        for details in self._session.scalars(query):
            flake = json.loads(details)
            found.append(
                PastVerdict(name, Origin.model_validate(flake["origin"]), Verdict.from_entry(flake["verdict"]))
            )
        return found
