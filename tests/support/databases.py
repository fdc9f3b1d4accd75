"""Real MariaDB and PostgreSQL servers on loopback. `server.database()` is a new one."""

import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

from ci_lib.database.model import Database
from tests.support.parts import missing

USER, PASSWORD = "tester", "pä55 w@rd/€"


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command_for, log, ready, stop=signal.SIGKILL, **options):
    """The port of a server whose log has said `ready`. Another process may take a port first, so it has three tries."""
    for _ in range(3):
        port = free_port()
        with log.open("w") as output:
            process = subprocess.Popen(command_for(port), stdout=output, stderr=output, **options)
        try:
            while process.poll() is None and ready not in log.read_text():
                time.sleep(0.05)
            if process.poll() is None:
                yield port
                return
        finally:
            process.send_signal(stop)
            process.wait()
    pytest.fail(f"the server did not start:\n{log.read_text()}")


@contextmanager
def _unprivileged():
    """A folder, and Popen's options to work in it. The servers refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix="ci-lib-database-") as folder:
        options = {"cwd": folder, "env": {"PATH": f"{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C", "TMPDIR": folder}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(folder), options


def _prepare(command, options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@dataclass(frozen=True)
class Server:
    scheme: str
    port: int
    admin_url: str

    def administer(self, *statements):
        engine = sa.create_engine(self.admin_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    def database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.administer(f"CREATE DATABASE {name}")
        return Database(f"{self.scheme}://127.0.0.1:{self.port}/{name}", USER, PASSWORD)


@pytest.fixture(scope="session")
def mariadb():
    """With the defaults of an old server: Latin-1, blind to case, and tables without transactions."""
    with _unprivileged() as (folder, options):
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
        _prepare(
            [program("mariadb-install-db"), *common, "--skip-test-db", "--auth-root-authentication-method=normal"],
            options,
        )
        command = [program("mariadbd"), *common, f"--socket={folder}/socket", "--bind-address=127.0.0.1"]
        command += ["--character-set-server=latin1", "--default-storage-engine=MyISAM"]
        command += ["--innodb-flush-log-at-trx-commit=0"]
        with serving(lambda p: [*command, f"--port={p}"], folder / "log", "ready for connections", **options) as port:
            server = Server("mysql", port, f"mysql+pymysql://root@localhost/?unix_socket={folder}/socket")
            server.administer(f"GRANT ALL ON *.* TO {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
            yield server


@pytest.fixture(scope="session")
def postgresql():
    with _unprivileged() as (folder, options):
        login = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        _prepare([program("initdb"), "--no-sync", "--encoding=UTF8", *login, "data"], options)
        command = [program("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", "-k", str(folder), "-p"]
        ready = "ready to accept connections"
        with serving(lambda port: [*command, str(port)], folder / "log", ready, signal.SIGQUIT, **options) as port:
            server = Server("postgresql", port, f"postgresql+psycopg://admin@/postgres?host={folder}&port={port}")
            server.administer(f"CREATE ROLE {USER} LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
            yield server
