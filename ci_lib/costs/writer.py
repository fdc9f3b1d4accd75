"""Adds a stage's run to the history of builds."""

import json
from collections.abc import Collection

import sqlalchemy as sa

from ci_lib.costs import packing, pruning, tables
from ci_lib.costs.model import BuildRecord, CompiledFile, StageName
from ci_lib.database import columns


def add_record(session: sa.Connection, record: BuildRecord) -> None:
    """Record a stage's run unless the history has it already, and prune. The session must hold the writers' lock."""
    time = columns.to_microseconds(record.build.started)
    stage_id = _find_or_add_stage(session, record.name, time)
    # The run's id alone is not unique: a Jenkins job that is made anew counts its builds from 1 again.
    keys = {"stage_id": stage_id, "digest": columns.digest(record.build.run, str(time))}
    if session.scalar(sa.select(tables.runs.c.id).filter_by(**keys)) is not None:
        return

    details = json.dumps(record.build.model_dump(mode="json", exclude_defaults=True))
    run_id = columns.insert_row(session, tables.runs, {**keys, "time": time, "details": details})
    if record.times:
        numbers = _number_files(session, stage_id, record.times, time)
        content = packing.pack_times({numbers[file]: seconds for file, seconds in record.times.items()})
        session.execute(sa.insert(tables.times), {"run_id": run_id, "content": content})
    pruning.prune(session, record.name.pipeline, stage_id, record.build.started)


def _find_or_add_stage(session: sa.Connection, name: StageName, time: int) -> int:
    stages = tables.stages
    keys = {"pipeline_digest": columns.digest(name.pipeline), "digest": columns.digest(*name)}
    stage_id: int | None = session.scalar(sa.select(stages.c.id).filter_by(**keys))
    if stage_id is None:
        return columns.insert_row(session, stages, {**keys, "time": time, "details": json.dumps(name._asdict())})
    session.execute(sa.update(stages).where(stages.c.id == stage_id, stages.c.time < time).values(time=time))
    return stage_id


def _number_files(
    session: sa.Connection, stage_id: int, files: Collection[CompiledFile], time: int
) -> dict[CompiledFile, int]:
    """Return each file's number. New files get new pages, and the pages of the others are marked as still in use."""
    pages = tables.files.c
    numbers: dict[CompiledFile, int] = {}
    used_pages = []
    next_number = 0
    for row in session.execute(sa.select(pages.first_number, pages.content).where(pages.stage_id == stage_id)).all():
        page = packing.unpack_files(row.first_number, row.content)
        next_number = max(next_number, row.first_number + len(page))
        found = {file: number for number, file in page.items() if file in files}
        if found:
            numbers |= found
            used_pages.append(row.first_number)

    is_used = pages.first_number.in_(used_pages)
    session.execute(
        sa.update(tables.files).where(pages.stage_id == stage_id, is_used, pages.time < time).values(time=time)
    )

    # In order, the names share their beginnings, and compress better.
    new_files = sorted(file for file in files if file not in numbers)
    for start in range(0, len(new_files), packing.FILES_IN_PAGE):
        content = columns.pack(new_files[start : start + packing.FILES_IN_PAGE])
        row_values = {"stage_id": stage_id, "first_number": next_number + start, "time": time, "content": content}
        session.execute(sa.insert(tables.files), row_values)
    return numbers | {file: number for number, file in enumerate(new_files, next_number)}
