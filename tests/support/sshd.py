"""A real sshd on loopback, which lets the current user forward ports to loopback and nothing else."""

import getpass
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import paramiko
import pytest

from ci_lib.database.model import Tunnel
from tests.support.databases import program, serving
from tests.support.parts import missing

HOST_KEY_TYPES = ("ed25519", "ecdsa", "rsa")


def make_key(path, kind="ed25519", passphrase=""):
    """Write a new private key to `path`, and return the line of its public key."""
    # One round of key derivation and a short RSA key are the quickest to make.
    command = [program("ssh-keygen"), "-q", "-t", kind, "-a", "1", "-N", passphrase, "-f", path]
    if kind == "rsa":
        command += ["-b", "2048"]
    subprocess.run(command, check=True)
    return Path(f"{path}.pub").read_text().strip()


@dataclass(frozen=True)
class Sshd:
    port: int
    folder: Path

    def host_key(self, kind="ed25519"):
        return (self.folder / f"{kind}.pub").read_text().strip()

    def authorize(self, public_key):
        with (self.folder / "authorized_keys").open("a") as file:
            print(public_key, file=file)

    def tunnel(self, **changes):
        """Return ci-lib's settings for a tunnel through this server. They work, unless `changes` spoil them."""
        settings = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": getpass.getuser(),
            "key_file": str(self.folder / "login"),
            "host_key": self.host_key(),
        }
        return Tunnel(**settings | changes)


def _require_login(server):
    """Check that this user can log in. sshd turns away a locked account, such as nobody, whatever key it has."""
    with paramiko.Transport(("127.0.0.1", server.port)) as transport:
        try:
            transport.connect(username=getpass.getuser(), pkey=paramiko.PKey.from_path(server.folder / "login"))
        except paramiko.AuthenticationException:
            missing(f"sshd does not let this user in: {(server.folder / 'log').read_text()}")


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    for kind in HOST_KEY_TYPES:
        make_key(folder / kind, kind)
    settings = [
        *(f"HostKey {folder / kind}" for kind in HOST_KEY_TYPES),
        f"AuthorizedKeysFile {folder}/authorized_keys",
        "ListenAddress 127.0.0.1",
        "PermitOpen 127.0.0.1:* localhost:*",
        "MaxSessions 0",
        "MaxStartups 100",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "PidFile none",
        "StrictModes no",
    ]
    (folder / "config").write_text("\n".join(settings) + "\n")
    if os.geteuid() == 0:
        # As root, sshd insists on this empty folder.
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)

    def command_for(port):
        return [program("sshd"), "-D", "-e", "-f", str(folder / "config"), "-p", str(port)]

    with serving(command_for, folder / "log", "Server listening") as port:
        server = Sshd(port, folder)
        server.authorize(make_key(folder / "login"))
        _require_login(server)
        yield server
