"""The history of builds behaves the same on every real database."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from ci_lib.costs import packing, pruning, tables
from ci_lib.costs.access import add_builds
from ci_lib.database import schema
from ci_lib.database.settings import default_database
from ci_lib.errors import ServiceFault
from ci_lib.perf.history import open_engine, open_history
from ci_lib.testing.history.access import add_to_history
from tests.costs.records import STAGE, START, builds_in, latest_times, read_stage, record, times_of
from tests.perf.history.test_databases import execute
from tests.testing.history.test_databases import AWKWARD_IDS


def row_counts(database):
    with open_engine(database) as engine, engine.connect() as session:
        return {
            name.removeprefix("ci_lib_build_"): session.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }


def test_migrations_make_the_tables_and_finish_what_stopped_half_way(database):
    add_builds(database, [])
    execute(database, "DELETE FROM ci_lib_build_version", "DROP TABLE ci_lib_build_files")
    add_builds(database, [])

    with open_engine(database) as engine, engine.connect() as session:
        context = MigrationContext.configure(session, opts={"version_table": schema.BUILDS.version_table})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == ScriptDirectory(str(schema.BUILDS.scripts)).get_current_head()


def test_a_newer_format_is_refused_but_leaves_the_other_histories_usable(database):
    add_builds(database, [])
    execute(database, "UPDATE ci_lib_build_version SET version_num = '9999'")

    with pytest.raises(ServiceFault, match="a newer ci-lib wrote it"):
        add_builds(database, [record(1, lib=1)])
    add_to_history(database, [])
    with open_history(database) as history:
        assert history.findings("project") == []


def test_any_name_stays_text_and_a_large_size_stays_whole(database):
    name = STAGE._replace(pipeline="it's 🚀", split="A='\0'")
    times = {source: float(seconds) for seconds, source in enumerate(AWKWARD_IDS)}

    add_builds(database, [record(1, times, name=name, lib=2**40)])

    assert latest_times(database, name) == times
    assert builds_in(database, name)[0].package_sizes == {"lib": 2**40}


def test_a_further_build_of_8000_files_takes_two_rows_and_under_4_bytes_a_file(database):
    numbers = random.Random(1)
    builds = [{f"src/kernel{n}.cpp": numbers.randrange(600_000) / 1000 for n in range(8_000)} for _ in range(2)]

    add_builds(database, [record(day, times) for day, times in enumerate(builds)])

    assert row_counts(database) == {"stages": 1, "runs": 2, "times": 2, "files": 4}
    with open_engine(database) as engine, engine.connect() as session:
        assert max(map(len, session.scalars(sa.select(tables.times.c.content)))) < 4 * 8_000
    assert latest_times(database) == builds[1]


def test_a_run_is_recorded_once_however_many_write_at_a_time(database):
    add_builds(database, [])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: add_builds(database, [record(day, {"a": day, f"b{day}": 9})]), [1, 2, 1, 3, 2, 1]))

    assert times_of(database, "a") == {"3": 3, "2": 2, "1": 1}
    assert times_of(database, "b2") == {"2": 9}


def test_pruning_keeps_the_latest_runs_whole_and_no_name_for_ever(database, monkeypatch):
    monkeypatch.setattr(pruning, "MOST_RUNS", 4)
    monkeypatch.setattr(packing, "FILES_IN_PAGE", 2)
    numbers = random.Random(2)
    sources = "abcdefghij"
    times_by_day = {day: dict.fromkeys(numbers.sample(sources, numbers.randrange(4)), day) for day in range(20)}
    # Builds of the main branch need not end in the order in which they began.
    days = sorted(times_by_day, key=lambda day: day + 3 * numbers.random())

    add_builds(database, [record(day, times_by_day[day]) for day in days])

    for source in sources:
        assert times_of(database, source) == {str(day): day for day in range(16, 20) if source in times_by_day[day]}

    add_builds(database, [record(day, {"new": 1}) for day in range(20, 24)])
    assert row_counts(database) == {"stages": 1, "runs": 4, "times": 4, "files": 1}


def test_old_runs_go_and_so_do_the_stages_that_only_they_had(database):
    names = [STAGE, STAGE._replace(stage="renamed"), STAGE._replace(pipeline="another")]
    add_builds(database, [record(1, {"a": 1}, name=name) for name in names])

    add_builds(database, [record(2 + pruning.OLDEST.days, {"a": 2})])

    assert [len(builds_in(database, name)) for name in names] == [1, 0, 1]
    assert row_counts(database) == {"stages": 2, "runs": 2, "times": 2, "files": 2}


def test_a_cache_hit_has_no_time_but_keeps_its_file_among_the_latest():
    database = default_database()
    builds = [record(1, {"hit": 5, "changed": 6, "deleted": 7}), record(2, {"hit": None, "changed": 8}), record(3)]

    add_builds(database, builds)

    assert times_of(database, "hit") == {"1": 5}
    assert latest_times(database) == {"hit": 5, "changed": 8}


def test_a_size_is_that_of_the_latest_earlier_build_that_made_the_package():
    database = default_database()
    add_builds(database, [record(1, lib=1, profiler=10), record(2, lib=2), record(3, lib=3)])

    sizes = read_stage(database, lambda reader, stage_id: reader.sizes_before(stage_id, START + timedelta(days=3)))

    assert sizes == {"lib": 2, "profiler": 10}


def test_damage_is_a_fault_of_the_database():
    database = default_database()
    add_builds(database, [record(1, {"a": 1})])
    execute(database, "UPDATE ci_lib_build_times SET content = x'00'")

    with pytest.raises(ServiceFault, match="its history of builds is damaged"):
        latest_times(database)
