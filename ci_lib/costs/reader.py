"""Reads the history of builds."""

import json
from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from ci_lib.costs import packing, tables
from ci_lib.costs.model import Build, CompiledFile, PastTime, StageName
from ci_lib.database import columns

# A package that none of this many builds has made has no size to compare with.
_MOST_BUILDS_SEARCHED = 100
# Times are fetched for this many builds at a time, which bounds both the memory and the number of queries.
_BUILDS_IN_BATCH = 50


class Reader:
    """The queries of one session. Each method that takes a `stage_id` takes a value of `stage_ids`."""

    def __init__(self, session: sa.Connection) -> None:
        self._session = session

    def stage_ids(self, pipeline: str) -> dict[StageName, int]:
        stages = tables.stages.c
        query = sa.select(stages.id, stages.details).where(stages.pipeline_digest == columns.digest(pipeline))
        return {StageName(**json.loads(row.details)): row.id for row in self._session.execute(query)}

    def builds(self, stage_id: int) -> list[Build]:
        """Return a stage's builds, newest first."""
        return [Build.model_validate_json(row.details) for row in self._session.execute(_newest_first(stage_id))]

    def sizes_before(self, stage_id: int, time: datetime) -> dict[str, int]:
        """Return each package's size in the latest build that made it, of those that started before that time."""
        is_earlier = tables.runs.c.time < columns.to_microseconds(time)
        sizes: dict[str, int] = {}
        for row in self._session.execute(_newest_first(stage_id).where(is_earlier).limit(_MOST_BUILDS_SEARCHED)):
            sizes = Build.model_validate_json(row.details).package_sizes | sizes
        return sizes

    def times_of_source(self, name: StageName, stage_id: int, source: str) -> Iterator[PastTime]:
        """Yield the time of every compilation of a source, newest first."""
        files = {number: file for number, file in self._files(stage_id).items() if file.source == source}
        if not files:
            return
        for build, milliseconds in self._times(stage_id):
            for number, file in files.items():
                time = milliseconds.get(number)
                if time is not None:
                    yield PastTime(name, build, file, time / 1000)

    def latest_times(self, name: StageName, stage_id: int, before: datetime | None = None) -> Iterator[PastTime]:
        """Yield each file of the latest build that has times, with its time when it was last really compiled.

        With `before`, only the builds that started earlier count.
        """
        files = self._files(stage_id)
        awaited_numbers: set[int] | None = None
        for build, milliseconds in self._times(stage_id, before):
            if awaited_numbers is None:
                # A build that is being recorded at this moment may have files that were not there a moment ago.
                awaited_numbers = milliseconds.keys() & files.keys()
            for number in list(awaited_numbers):
                time = milliseconds.get(number)
                if time is not None:
                    awaited_numbers.remove(number)
                    yield PastTime(name, build, files[number], time / 1000)
            if not awaited_numbers:
                return

    def _files(self, stage_id: int) -> dict[int, CompiledFile]:
        pages = tables.files.c
        files: dict[int, CompiledFile] = {}
        for row in self._session.execute(sa.select(pages.first_number, pages.content).filter_by(stage_id=stage_id)):
            files |= packing.unpack_files(row.first_number, row.content)
        return files

    def _times(self, stage_id: int, before: datetime | None = None) -> Iterator[tuple[Build, dict[int, int | None]]]:
        """Yield each build that has times, newest first, with the milliseconds of its files by their numbers."""
        run_query = _newest_first(stage_id)
        if before is not None:
            run_query = run_query.where(tables.runs.c.time < columns.to_microseconds(before))
        runs = self._session.execute(run_query).all()
        for start in range(0, len(runs), _BUILDS_IN_BATCH):
            batch = runs[start : start + _BUILDS_IN_BATCH]
            query = sa.select(tables.times).where(tables.times.c.run_id.in_([run.id for run in batch]))
            contents = {row.run_id: row.content for row in self._session.execute(query)}
            for run in batch:
                if run.id in contents:
                    yield Build.model_validate_json(run.details), packing.unpack_milliseconds(contents[run.id])


def _newest_first(stage_id: int) -> "sa.Select[int, str]":
    runs = tables.runs.c
    return sa.select(runs.id, runs.details).where(runs.stage_id == stage_id).order_by(runs.time.desc(), runs.id.desc())
