"""The same behaviour on every real database."""

import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from ci_lib.database import connection, schema
from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.errors import ServiceFault
from ci_lib.perf.history import open_engine, open_history, tables
from tests.perf.history.recordings import START, measured, recording, stored_series
from tests.support.databases import PASSWORD, free_port

# The writers are forked from a process that has no threads, and has paid for the imports once.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "alembic.command", "paramiko", "psycopg", "pymysql"])
on_servers = pytest.mark.parametrize("database", ["mariadb", "postgresql", "mariadb+ssh"], indirect=True)


@pytest.fixture(params=["sqlite", "mariadb", "postgresql", "mariadb+ssh"])
def database(request, tmp_path):
    """An empty database of each kind."""
    server, _, ssh = request.param.partition("+")
    if server == "sqlite":
        return Database(f"sqlite:///{tmp_path}/history.sqlite")
    database = request.getfixturevalue(server).database()
    tunnel = request.getfixturevalue("sshd").tunnel() if ssh else None
    return replace(database, tunnel=tunnel)


def execute(database, *statements):
    with open_engine(database) as engine, engine.begin() as session:
        for statement in statements:
            session.execute(sa.text(statement))


def test_migrations_make_the_tables_and_leave_others_alone(database):
    execute(database, "CREATE TABLE alembic_version (version_num VARCHAR(32))")
    with open_history(database), open_engine(database) as engine, engine.connect() as session:
        context = MigrationContext.configure(session, opts={"version_table": schema.BENCHMARKS.version_table})
        differences = compare_metadata(context, tables.metadata)
        assert [(kind, table.name) for kind, table in differences] == [("remove_table", "alembic_version")]
        assert context.get_current_revision() == ScriptDirectory(str(schema.BENCHMARKS.scripts)).get_current_head()


def test_a_migration_that_stopped_half_way_is_finished(database):
    with open_history(database):
        execute(database, "DELETE FROM ci_lib_version", "DROP TABLE ci_lib_series", "DROP TABLE ci_lib_acceptances")
    with open_history(database) as history:
        assert history.record(recording(1, measured(1)))


def test_a_newer_format_is_refused(database):
    with open_history(database):
        execute(database, "UPDATE ci_lib_version SET version_num = '9999'")
    with pytest.raises(ServiceFault, match=r"a newer ci-lib wrote it.*Upgrade"), open_history(database):
        pass


def test_a_run_is_recorded_once_and_the_last_thirty_values_come_back_exactly(database):
    with open_history(database) as history:
        assert history.record_all(recording(number, measured(1 / number)) for number in [*range(1, 41), 7]) == 40
        assert not history.record(recording(40, measured(5)))
        assert stored_series(history)[0].values == tuple(1 / number for number in range(11, 41))


def test_every_part_of_the_key_keeps_series_apart(database):
    texts = ["a", "A", "a ", "ä", "😀", "😁", "\0", "'; --%s:x\\", "x" * 70000 + "1", "x" * 70000 + "2"]
    fields = ["case", "name", "metric", "unit"]
    cases = [measured(1, **{field: text}) for field in fields for text in texts]
    others = [{"gpu": "GFX90A"}, {"stage": "Perf"}, {"split": "a"}, {"pipeline": "CK"}]
    with open_history(database) as history:
        history.record(recording(0, *cases))
        history.record_all(recording(number, measured(2, case="a"), **other) for number, other in enumerate(others, 1))
        expected = {(case.key, "gfx90a", (1,)) for case in cases} | {(cases[0].key, "GFX90A", (2,))}
        assert {(series.key, series.gpu, series.values) for series in stored_series(history)} == expected
        assert [series.values for series in history.baseline("ck", ["perf"], "a").series["perf"]] == [(2,)]
        assert history.baseline("ck", []).series == {}


def test_an_acceptance_survives_an_import_of_older_runs(database):
    slow = [measured(2, case=case, status="regressed", baseline=1) for case in "ab"]
    with open_history(database) as history:
        history.record(recording(20, *slow, commit="ü😀", url="https://ci.invalid/20"))
        (accepted,) = history.accept("ck", lambda finding: finding.case == "a", "it's 😀")
        assert (accepted.commit, accepted.url, accepted.slowdown) == ("ü😀", "https://ci.invalid/20", 1)
        history.record_all(recording(number, measured(1, case="a"), measured(1, case="b")) for number in range(10))
        assert [finding.case for finding in history.findings("ck")] == ["b"]
        assert [series.values for series in stored_series(history)] == [(2,) * 11] * 2


def test_runs_of_the_same_time_have_one_order(database):
    runs = [recording(number, measured(number), time=START) for number in range(1, 8)]
    with open_history(database) as history:
        history.record_all(runs)
        forwards = stored_series(history)
        execute(database, *(f"DELETE FROM {table}" for table in tables.metadata.tables))
        assert all(map(history.record, reversed(runs)))
        assert stored_series(history) == forwards


def write_three_runs(database, writer_number, start_barrier):
    """Record two runs of this writer's own, and between them run 9, which all the writers try to record."""
    start_barrier.wait()
    with open_history(database) as history:
        for number in (writer_number, 9, writer_number + 9):
            history.record(recording(number, measured(number, case="a"), measured(number, case="b")))


def die_while_writing(database, start_barrier):
    def die_after_updating_series(_connection, _cursor, statement, *_):
        if statement.startswith("UPDATE ci_lib_series"):
            os.kill(os.getpid(), signal.SIGKILL)

    sa.event.listen(sa.Engine, "after_cursor_execute", die_after_updating_series)
    write_three_runs(database, 99, start_barrier)


def test_eight_writers_meet_an_empty_database_and_a_ninth_is_killed_mid_write(database):
    start = PROCESSES.Barrier(9, timeout=600)
    writers = [PROCESSES.Process(target=write_three_runs, args=(database, number, start)) for number in range(1, 9)]
    writers.append(PROCESSES.Process(target=die_while_writing, args=(database, start)))
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8 + [-signal.SIGKILL]
    with open_history(database) as history:
        assert [series.values for series in stored_series(history)] == [tuple(range(1, 18))] * 2
        assert history.record(recording(99, measured(1)))


def test_an_import_that_fails_leaves_nothing(database):
    def runs():
        yield recording(1, measured(1))
        raise KeyError

    with open_history(database) as history:
        with pytest.raises(KeyError):
            history.record_all(runs())
        assert history.record(recording(1, measured(1)))


def test_a_writer_gives_up_on_a_lock_that_stays_taken_and_a_reader_needs_none(database, monkeypatch):
    with open_history(database), connection.connect(database, create=False) as other_writer, other_writer.writing():
        monkeypatch.setattr(connection, "LOCK_TIMEOUT", 0)
        with open_history(database) as history:
            assert history.findings("ck") == []
            with pytest.raises(ServiceFault, match="locked"):
                history.record(recording(1, measured(1)))


def test_trouble_after_opening_is_a_service_fault(database):
    with open_history(database) as history:
        history.record(recording(1, measured(1)))
        execute(database, "UPDATE ci_lib_series SET state = '{'")
        with pytest.raises(ServiceFault, match="damaged"):
            history.findings("ck")
    with pytest.raises(ServiceFault, match="absent"):
        execute(database, "SELECT * FROM absent")


@on_servers
def test_a_wrong_login_or_a_server_that_is_down_is_a_fault_without_the_password(database):
    url = sa.make_url(database.url)
    for wrong, reason in [
        (replace(database, password="hunter2"), "denied|authentication failed"),
        (replace(database, url=str(url.set(port=free_port()))), "refused|cannot reach"),
        (replace(database, url=f"{url}?no_such_option=1"), "no_such_option"),
    ]:
        with pytest.raises(ServiceFault, match=reason) as caught, open_history(wrong):
            pass
        assert wrong.password not in str(caught.value)


@pytest.mark.parametrize("database", ["mariadb", "postgresql"], indirect=True)
def test_reading_needs_no_right_to_write(database, request):
    url = sa.make_url(database.url)
    with open_history(database) as history:
        history.record(recording(1, measured(1)))
    if url.drivername == "mysql":
        grant = f"GRANT SELECT ON {url.database}.* TO reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'"
        request.getfixturevalue("mariadb").administer(grant)
    else:
        execute(database, f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    alias = {"mysql": "mariadb", "postgresql": "postgres"}[url.drivername]
    with open_history(Database(str(url.set(alias)), "reader", PASSWORD)) as history:
        assert len(stored_series(history)) == 1
        with pytest.raises(ServiceFault, match="denied"):
            history.record(recording(2, measured(1)))


def test_slow_imports_wait_until_they_are_needed():
    script = """
import sys
from ci_lib.database.settings import default_database
from ci_lib.perf.history import open_history
assert "sqlalchemy" not in sys.modules
with open_history(default_database()) as history:
    history.findings("ck")
assert not {"alembic", "paramiko"} & set(sys.modules)
"""
    with open_history(default_database()):
        assert subprocess.run([sys.executable, "-c", script]).returncode == 0
