"""Addresses, logins and the tunnel."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import paramiko
import pytest

from ci_lib.config.services import Perf
from ci_lib.database import connection
from ci_lib.database.model import Database, Tunnel
from ci_lib.database.settings import configured_database, default_database
from ci_lib.database.tunnel import forwarded
from ci_lib.errors import ServiceFault, UsageError
from ci_lib.perf.history import open_history
from tests.support.databases import free_port, program
from tests.support.sshd import HOST_KEY_TYPES, make_key

URL = "mysql://127.0.0.1:1/perf"


@pytest.fixture(autouse=True)
def dot_ssh(tmp_path, monkeypatch):
    """An empty ~/.ssh, in place of the user's own keys and SSH agent."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh"


@pytest.fixture
def server(request):
    return request.getfixturevalue("sshd")


def findings(database):
    """Open the history and ask it one question, which is enough to show whether it can be used."""
    with open_history(database) as history:
        return history.findings("ck")


def carries_data(tunnel):
    """Open the tunnel to a listener on loopback, and return whether a byte gets through."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        forwarded(tunnel, *listener.getsockname()) as port,
        socket.create_connection(("127.0.0.1", port)) as near,
        listener.accept()[0] as far,
    ):
        near.sendall(b"x")
        return far.recv(1) == b"x"


def test_the_default_history_is_a_file_in_the_data_folder_whatever_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_LIB_HOME", str(tmp_path / "a b?%41#@ü"))
    assert findings(configured_database(Perf())) == []
    assert (tmp_path / "a b?%41#@ü/history.sqlite").is_file()


def test_addresses_and_logins_come_from_variables(monkeypatch):
    names = ["DATABASE_USER", "DATABASE_PASSWORD", "SSH_USER", "SSH_PASSWORD", "SSH_KEY"]
    for name, value in {"DB": URL, "PORT": "2222", **{f"CI_LIB_{name}": name for name in names}}.items():
        monkeypatch.setenv(name, value)
    ssh = {"host": "gate.invalid", "port": {"env": "PORT"}, "credentials": "gate", "host_key": "key"}
    database = configured_database(Perf(database={"env": "DB"}, credentials="db", ssh=ssh))
    assert database == Database(URL, *names[:2], Tunnel("gate.invalid", 2222, *names[2:], "key"))
    assert "PASSWORD" not in repr(database)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"database": {"env": "NOT_SET"}}, "perf.database: the variable NOT_SET"),
        ({"credentials": "db"}, "CI_LIB_DATABASE_USER"),
        ({"ssh": {"host": {"env": "NOT_SET"}}}, "perf.ssh.host: the variable NOT_SET"),
        ({"ssh": {"host": "gate.invalid", "port": "70000"}}, "not a port"),
        ({"ssh": {"host": "gate.invalid", "credentials": "gate"}}, "CI_LIB_SSH_KEY"),
    ],
)
def test_a_missing_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        configured_database(Perf(**{"database": URL, **settings}))


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "oracle://me:hunter2@127.0.0.1:1/perf",
        "mysql://me:x@hunter2@127.0.0.1:1/perf",
        "mysql://me:hunter2/perf",
        "mysql://me:hunter2@127.0.0.1:1",
        "mysql+absent://me:hunter2@127.0.0.1:1/perf",
        "mysql://me:hunter2@127.0.0.1:1/perf?read_timeout=soon",
        "sqlite://",
    ],
)
def test_a_wrong_url_is_refused_without_being_shown(url):
    with pytest.raises(UsageError) as caught:
        findings(Database(url))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("module", "scheme", "extra"),
    [("pymysql", "mariadb", "mysql"), ("psycopg", "postgres", "postgresql"), ("paramiko", "mysql", "ssh")],
)
def test_a_missing_extra_is_named(monkeypatch, module, scheme, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"ci-lib\[{extra}\]"):
        findings(Database(f"{scheme}://127.0.0.1:1/perf", tunnel=Tunnel("127.0.0.1", 1)))


def test_a_file_that_is_no_database_is_a_fault_and_is_left_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("notes\n" * 100)
    with pytest.raises(ServiceFault, match="notes: file is not a database"):
        findings(Database(f"sqlite:///{tmp_path}/notes"))
    monkeypatch.setenv("CI_LIB_HOME", str(tmp_path / "notes"))
    with pytest.raises(ServiceFault, match="cannot make its folder"):
        findings(default_database())
    assert (tmp_path / "notes").read_text() == "notes\n" * 100


@pytest.mark.parametrize("scheme", ["mysql", "postgresql", "ssh"])
def test_a_server_that_never_answers_is_a_fault(monkeypatch, scheme):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 1)
    monkeypatch.setattr(connection, "STATEMENT_TIMEOUT", 1)
    monkeypatch.setattr("ci_lib.database.tunnel.CONNECT_TIMEOUT", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ServiceFault, match=r"127\.0\.0\.1"):
        port = silent.getsockname()[1]
        tunnelled = Database(URL, tunnel=Tunnel("127.0.0.1", port))
        findings(tunnelled if scheme == "ssh" else Database(f"{scheme}://127.0.0.1:{port}/perf"))


@pytest.mark.parametrize("kind", HOST_KEY_TYPES)
def test_the_host_key_may_be_of_any_type_as_a_line_or_a_fingerprint(server, kind):
    printed = subprocess.check_output([program("ssh-keygen"), "-lf", server.folder / f"{kind}.pub"], text=True)
    assert carries_data(server.tunnel(host_key=server.host_key(kind)))
    assert carries_data(server.tunnel(host_key=printed.split()[1]))


@pytest.mark.parametrize("hashed", [False, True])
def test_without_a_host_key_known_hosts_decides(server, dot_ssh, hashed):
    tunnel = server.tunnel(host_key=None)
    known = dot_ssh / "known_hosts"
    known.write_text(f"other.invalid {server.host_key()}\n")
    with pytest.raises(ServiceFault, match=r"host key, SHA256:\S+, is not in ~/.ssh/known_hosts"):
        carries_data(tunnel)
    known.write_text(f"# hosts\n[127.0.0.1]:{server.port} {server.host_key()}\n")
    if hashed:
        subprocess.run([program("ssh-keygen"), "-Hf", known], check=True, capture_output=True)
    assert carries_data(tunnel)
    known.write_text(f"{known.read_text()}@revoked * {server.host_key()}\n")
    with pytest.raises(ServiceFault, match="host key"):
        carries_data(tunnel)


def test_a_wrong_host_key_is_refused_even_if_known_hosts_has_the_right_one(server, dot_ssh):
    (dot_ssh / "known_hosts").write_text(f"[127.0.0.1]:{server.port} {server.host_key()}\n")
    with pytest.raises(ServiceFault, match=r"host key, SHA256:\S+, is not in perf.ssh.host_key"):
        findings(Database(URL, tunnel=server.tunnel(host_key=make_key(dot_ssh / "other"))))
    with pytest.raises(UsageError, match="neither a public key"):
        findings(Database(URL, tunnel=server.tunnel(host_key="")))


@pytest.mark.parametrize("kind", HOST_KEY_TYPES)
def test_the_password_opens_a_key_that_has_a_passphrase(server, tmp_path, kind):
    server.authorize(make_key(tmp_path / "key", kind, "hunter2"))
    tunnel = server.tunnel(key_file=str(tmp_path / "key"), password="hunter2")
    assert carries_data(tunnel)
    with pytest.raises(ServiceFault, match="passphrase"):
        carries_data(replace(tunnel, password=None))
    with pytest.raises(ServiceFault, match="passphrase"):
        carries_data(replace(tunnel, password="wrong"))


@pytest.mark.parametrize("kind", HOST_KEY_TYPES)
def test_a_key_without_a_passphrase_works_although_there_is_a_password(server, tmp_path, kind):
    server.authorize(make_key(tmp_path / "key", kind))
    assert carries_data(server.tunnel(key_file=str(tmp_path / "key"), password="hunter2"))


@pytest.mark.parametrize("passphrase", ["", "hünter2"])
def test_a_key_may_be_in_the_older_pem_format(server, tmp_path, passphrase):
    key_file = tmp_path / "key"
    server.authorize(make_key(key_file, "ecdsa"))
    convert = [program("ssh-keygen"), "-p", "-m", "PEM", "-P", "", "-N", passphrase, "-f", key_file]
    subprocess.run(convert, check=True, capture_output=True)
    assert carries_data(server.tunnel(key_file=str(key_file), password="hünter2"))


def test_a_key_may_be_encrypted_with_another_cipher_than_the_default(server, tmp_path):
    key_file = tmp_path / "key"
    server.authorize(make_key(key_file))
    encrypt = [program("ssh-keygen"), "-p", "-Z", "aes128-ctr", "-a", "1", "-P", "", "-N", "hunter2", "-f", key_file]
    subprocess.run(encrypt, check=True, capture_output=True)
    assert carries_data(server.tunnel(key_file=str(key_file), password="hunter2"))


def test_a_certificate_beside_the_key_does_not_take_its_place(server, tmp_path):
    server.authorize(make_key(tmp_path / "key"))
    make_key(tmp_path / "authority")
    sign = [program("ssh-keygen"), "-s", tmp_path / "authority", "-I", "unknown to the server", tmp_path / "key.pub"]
    subprocess.run(sign, check=True, capture_output=True)
    assert carries_data(server.tunnel(key_file=str(tmp_path / "key")))


def test_without_a_login_the_users_own_key_is_used(server, dot_ssh):
    server.authorize(make_key(dot_ssh / "id_ed25519"))
    assert carries_data(server.tunnel(key_file=None))


def test_a_tunnel_that_cannot_be_opened_says_why(server, tmp_path):
    make_key(tmp_path / "stranger")
    for changes, reason in [
        ({"key_file": str(tmp_path / "stranger")}, "Authentication failed"),
        ({"key_file": str(tmp_path / "absent")}, "CI_LIB_SSH_KEY names: No such file"),
        ({"key_file": "~no-such-user/key"}, "CI_LIB_SSH_KEY names: No such file"),
        ({"key_file": str(tmp_path / "stranger.pub")}, "is not a private key"),
        ({"key_file": None, "password": "hunter2"}, "allowed types"),
        ({"port": free_port()}, "refused"),
    ]:
        with pytest.raises(ServiceFault, match=reason):
            carries_data(server.tunnel(**changes))


class PasswordServer(paramiko.ServerInterface):
    """Stands in for sshd, which takes a password only for a real account."""

    def check_auth_password(self, username, password):
        if username == "me" and password == "hunter2":
            return paramiko.AUTH_SUCCESSFUL
        return paramiko.AUTH_FAILED


@pytest.mark.parametrize(("password", "reason"), [("hunter2", "it cannot reach"), ("wrong", "Authentication failed")])
def test_only_the_right_password_gets_as_far_as_asking_for_the_database(password, reason):
    key = paramiko.ECDSAKey.generate()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        tunnel = Tunnel(*listener.getsockname(), "me", password, host_key=key.fingerprint)
        opening = pool.submit(findings, Database(URL, tunnel=tunnel))
        with paramiko.Transport(listener.accept()[0]) as transport, pytest.raises(ServiceFault, match=reason):
            transport.add_server_key(key)
            transport.start_server(server=PasswordServer())
            opening.result()
