"""Real MariaDB and PostgreSQL servers on loopback, and the means to start any other server program."""

import glob
import os
import pwd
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
from tests.support.parts import require_program

USER = "tester"
PASSWORD = "pä55 w@rd/€"
# Another process may take a free port before the server does.
START_ATTEMPTS = 3


def program(name):
    """Return the path of a server's program, which Debian often keeps outside a user's PATH."""
    postgresql_folders = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    folders = [os.environ["PATH"], "/usr/sbin", *postgresql_folders]
    return require_program(name, os.pathsep.join(folders))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command_for, log, ready, stop=signal.SIGKILL, **options):
    """Start a server, and yield its port once the file `log` holds the text `ready`.

    `command_for` returns the command for a given port. The signal `stop` ends the server. `options` go to Popen.
    """
    for _ in range(START_ATTEMPTS):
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
def _unprivileged_folder():
    """Yield a new folder, and Popen's options to work in it as a user who is not root, as the servers demand."""
    with tempfile.TemporaryDirectory(prefix="ci-lib-database-") as folder:
        environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C", "TMPDIR": folder}
        options = {"cwd": folder, "env": environment}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(folder), options


def _run_setup(command, options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr


def _make_certificate(options):
    """Write `key.pem` and `certificate.pem`, which is for the name localhost alone, into the server's folder."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    _run_setup([program("openssl"), "req", "-x509", *key, *names, "-out", "certificate.pem"], options)


@dataclass(frozen=True)
class Server:
    """A running database server."""

    scheme: str
    port: int
    admin_url: str
    certificate: Path

    def administer(self, *statements):
        """Run SQL statements as the server's administrator."""
        engine = sa.create_engine(self.admin_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    def database(self):
        """Create an empty database, and return ci-lib's settings for it."""
        name = f"test_{uuid.uuid4().hex}"
        self.administer(f"CREATE DATABASE {name}")
        return Database(f"{self.scheme}://127.0.0.1:{self.port}/{name}", USER, PASSWORD)


@pytest.fixture(scope="session")
def mariadb():
    """MariaDB with the defaults of an old server: Latin-1, blind to case, and tables without transactions."""
    with _unprivileged_folder() as (folder, options):
        common_flags = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
        setup_flags = ["--skip-test-db", "--auth-root-authentication-method=normal"]
        _run_setup([program("mariadb-install-db"), *common_flags, *setup_flags], options)
        _make_certificate(options)

        def command_for(port):
            return [
                program("mariadbd"),
                *common_flags,
                f"--socket={folder}/socket",
                "--bind-address=127.0.0.1",
                "--character-set-server=latin1",
                "--default-storage-engine=MyISAM",
                "--innodb-flush-log-at-trx-commit=0",
                f"--ssl-cert={folder}/certificate.pem",
                f"--ssl-key={folder}/key.pem",
                f"--port={port}",
            ]

        with serving(command_for, folder / "log", "ready for connections", **options) as port:
            admin_url = f"mysql+pymysql://root@localhost/?unix_socket={folder}/socket"
            server = Server("mysql", port, admin_url, folder / "certificate.pem")
            server.administer(f"GRANT ALL ON *.* TO {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
            yield server


@pytest.fixture(scope="session")
def postgresql():
    with _unprivileged_folder() as (folder, options):
        login_flags = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        _run_setup([program("initdb"), "--no-sync", "--encoding=UTF8", *login_flags, "data"], options)
        _make_certificate(options)
        tls_flags = ["--ssl=on", f"--ssl-cert-file={folder}/certificate.pem", f"--ssl-key-file={folder}/key.pem"]

        def command_for(port):
            address_flags = ["-h", "127.0.0.1", "-k", str(folder), "-p", str(port)]
            return [program("postgres"), "-D", "data", "-F", *address_flags, *tls_flags]

        with serving(command_for, folder / "log", "ready to accept connections", signal.SIGQUIT, **options) as port:
            admin_url = f"postgresql+psycopg://admin@/postgres?host={folder}&port={port}"
            server = Server("postgresql", port, admin_url, folder / "certificate.pem")
            server.administer(f"CREATE ROLE {USER} LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
            yield server


@pytest.fixture(params=["sqlite", "mariadb", "postgresql"])
def database(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return Database(f"sqlite:///{tmp_path}/history.sqlite")
    return request.getfixturevalue(request.param).database()
