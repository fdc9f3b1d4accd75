"""The history of tests behaves the same on every real database."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from ci_lib.database import schema
from ci_lib.database.settings import default_database
from ci_lib.errors import ServiceFault
from ci_lib.perf.history import open_engine, open_history
from ci_lib.testing.history import pruning, tables
from ci_lib.testing.history.access import add_to_history, read_history
from tests.perf.history.test_databases import execute
from tests.testing.history.records import START, SUITE, past_verdicts, read_suite, record, runs_of, times, verdict

AWKWARD_IDS = [
    'it\'s "x"; DROP TABLE t; --',
    "a\nb",
    "nul\0",
    "nul",
    "x" * 10_000,
    "🚀",
    "🛰",
    "Case",
    "case",
    "case ",
    "%_\\",
    "",
]


def row_counts(database):
    with open_engine(database) as engine, engine.connect() as session:
        return {
            name.removeprefix("ci_lib_test_"): session.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }


def test_migrations_make_the_tables_and_no_others(database):
    add_to_history(database, [])
    with open_engine(database) as engine, engine.connect() as session:
        context = MigrationContext.configure(session, opts={"version_table": schema.TESTS.version_table})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == ScriptDirectory(str(schema.TESTS.scripts)).get_current_head()


def test_a_migration_that_stopped_half_way_is_finished(database):
    add_to_history(database, [])
    execute(database, "DELETE FROM ci_lib_test_version", "DROP TABLE ci_lib_test_flakes")
    add_to_history(database, [record(1, verdict("a", "flaky"))])
    assert runs_of(database, "a") == [1]


def test_reading_makes_no_tables(database):
    execute(database, "CREATE TABLE other (id INTEGER)")
    assert read_history(database, lambda reader: reader.suite_ids("project")) is None
    with open_engine(database) as engine:
        assert sa.inspect(engine).get_table_names() == ["other"]


def test_a_newer_format_is_refused_but_leaves_the_benchmarks_usable(database):
    add_to_history(database, [])
    execute(database, "UPDATE ci_lib_test_version SET version_num = '9999'")
    with pytest.raises(ServiceFault, match="a newer ci-lib wrote it"):
        add_to_history(database, [record(1, verdict("a"))])
    with open_history(database) as history:
        assert history.findings("project") == []


def test_any_id_and_any_name_stay_text(database):
    name = SUITE._replace(pipeline="it's 🚀", split="A='\0'")
    verdicts = [
        verdict(test_id, "flaky", seconds)._replace(message=test_id) for seconds, test_id in enumerate(AWKWARD_IDS)
    ]
    add_to_history(database, [record(1, *verdicts, name=name, branch="ветка'\0", parameters={"A": "🚀" * 20_000})])

    for expected in verdicts:
        (past,) = past_verdicts(database, expected.id, name)
        assert (past.verdict, past.origin.branch) == (expected, "ветка'\0")
    flakes = read_suite(database, lambda reader, suite_id: reader.flakes_since(name, suite_id, START), name)
    assert sorted(flake.verdict for flake in flakes) == sorted(verdicts)


def test_a_large_suite_takes_few_rows_and_each_test_is_found(database):
    add_to_history(database, [record(1, *(verdict(f"case{number}", seconds=number) for number in range(20_000)))])

    assert sum(row_counts(database).values()) < 20
    for number in range(0, 20_000, 2_000):
        assert [past.verdict.seconds for past in past_verdicts(database, f"case{number}")] == [number]


def test_a_run_is_recorded_once_however_many_write_at_a_time(database):
    add_to_history(database, [])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: add_to_history(database, [record(number, verdict("a"))]), [1, 2, 1, 3, 2, 1]))
    assert runs_of(database, "a") == [1, 2, 3]


def test_branches_push_out_neither_the_main_branch_nor_a_flake(database, monkeypatch):
    monkeypatch.setattr(pruning, "MOST_OTHER_RUNS", 2)
    branch_runs = [
        record(number, verdict("a", "flaky" if number in (2, 6) else "passed"), is_main=False) for number in range(2, 7)
    ]
    add_to_history(database, [record(1, verdict("a")), *branch_runs])

    assert runs_of(database, "a") == [1, 2, 5, 6]
    assert row_counts(database) == {"suites": 1, "runs": 3, "verdicts": 3, "durations": 1, "flakes": 2}


def test_verdicts_and_flakes_are_bounded_but_the_latest_whole_run_stays(database, monkeypatch):
    monkeypatch.setattr(pruning, "MOST_VERDICTS", 5)
    monkeypatch.setattr(pruning, "MOST_FLAKES", 3)
    verdicts = [verdict("a"), verdict("b", "flaky")]
    add_to_history(database, [record(number, *verdicts, is_whole=number <= 2) for number in range(1, 8)])

    assert runs_of(database, "a") == [2, 6, 7]
    assert runs_of(database, "b") == [2, 5, 6, 7]


def test_old_runs_go_and_so_do_the_suites_that_only_they_had(database):
    renamed = SUITE._replace(suite="renamed")
    elsewhere = SUITE._replace(pipeline="another")
    add_to_history(database, [record(1, verdict("a", "flaky"), name=name) for name in (SUITE, renamed, elsewhere)])
    add_to_history(database, [record(2 + pruning.OLDEST // timedelta(days=1), verdict("a"))])

    assert runs_of(database, "a") == [182]
    assert row_counts(database) == {"suites": 2, "runs": 2, "verdicts": 2, "durations": 2, "flakes": 1}


def test_only_whole_runs_of_the_main_branch_decide_times():
    database = default_database()
    add_to_history(database, [record(1, verdict("a", seconds=9))])
    add_to_history(database, [record(2, verdict("a"), is_main=False), record(3, verdict("a"), is_whole=False)])
    assert times(database).of("a") == 9


def test_damage_is_a_fault_of_the_database():
    database = default_database()
    add_to_history(database, [record(1, verdict("a"))])
    execute(database, "UPDATE ci_lib_test_suites SET estimates = x'00'")
    with pytest.raises(ServiceFault, match="its history of tests is damaged"):
        times(database)


def test_alembic_is_imported_only_to_migrate():
    add_to_history(default_database(), [])
    script = """if True:
        import sys
        from ci_lib.database.settings import default_database
        from ci_lib.testing.history.access import add_to_history

        add_to_history(default_database(), [])
        print("alembic" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
