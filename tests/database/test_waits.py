"""Every wait for the history has a limit, and ends at a signal."""

import os
import signal
import socket
import sqlite3
import threading
from contextlib import closing

import pytest
from sqlalchemy.exc import OperationalError

from ci_lib.database import connection
from ci_lib.database.model import Database, Tunnel
from ci_lib.database.settings import default_database
from ci_lib.errors import Interrupted, ServiceFault
from ci_lib.perf.history import open_engine, open_history
from ci_lib.system import user_dirs
from ci_lib.system.cancellation import StopSignal
from tests.perf.history.recordings import measured, recording
from tests.support.project import read_run, wait_until


def stop_soon():
    stop = StopSignal()
    threading.Timer(0.2, stop.request).start()
    return stop


@pytest.mark.parametrize("server", ["sqlite", "mariadb", "postgresql"])
def test_a_writer_that_waits_for_the_lock_stops_at_a_signal_and_never_writes(server, request):
    database = default_database() if server == "sqlite" else request.getfixturevalue(server).database()
    with open_history(database), connection.connect(database, create=False) as other_writer:
        threads_before = set(threading.enumerate())
        with other_writer.writing(), pytest.raises(Interrupted), open_history(database, stop_soon()) as history:
            history.record(recording(1, measured(1)))
        wait_until(lambda: set(threading.enumerate()) <= threads_before)
    with open_history(database) as history:
        assert history.record(recording(1, measured(1)))


@pytest.mark.parametrize("scheme", ["mysql", "postgresql", "ssh"])
def test_the_wait_for_a_silent_server_stops_at_a_signal(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        database = Database(f"{scheme}://127.0.0.1:{port}/perf")
        if scheme == "ssh":
            tunnel = Tunnel("127.0.0.1", port, "me", "password", host_key="SHA256:" + "a" * 43)
            database = Database("mysql://127.0.0.1:1/perf", tunnel=tunnel)
        with pytest.raises(Interrupted), open_history(database, stop_soon()):
            pass


def test_a_postgresql_that_freezes_after_the_login_is_a_fault(postgresql, monkeypatch):
    with open_engine(postgresql.database()) as engine, engine.connect() as session:
        backend = session.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        monkeypatch.setattr("ci_lib.database.postgresql._ANSWER_TIMEOUT", 0.2)
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(OperationalError, match="did not answer within"):
                session.exec_driver_sql("SELECT 1")
        finally:
            os.kill(backend, signal.SIGCONT)


def test_opening_the_tunnel_has_a_limit_whatever_it_waits_for(monkeypatch):
    never = threading.Event()
    monkeypatch.setattr("ci_lib.database.tunnel._log_in", lambda tunnel: never.wait())
    monkeypatch.setattr("ci_lib.database.opening.OPENING_TIMEOUT", 0.2)
    database = Database("mysql://127.0.0.1:1/perf", tunnel=Tunnel("127.0.0.1", 1))
    with pytest.raises(ServiceFault, match="cannot reach the history"), open_history(database):
        pass


def test_a_run_that_is_stopped_while_it_waits_to_record_is_aborted(project):
    metrics = {"speed": {"pattern": r"speed (\S+)", "better": "higher"}}
    project.configure({"perf": {"benchmarks": {"b": {"run": "echo speed 1", "format": "regex", "metrics": metrics}}}})
    project.commit()
    path = user_dirs.data_folder() / "history.sqlite"
    with open_history(default_database()), closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        process = project.start("run")
        wait_until((project.root / ".ci-lib/latest/run.json").exists)
        process.terminate()
        process.communicate()
    assert process.returncode == 143
    assert "benchmarks were not recorded" in read_run(project.root / ".ci-lib/latest")["reason"]
