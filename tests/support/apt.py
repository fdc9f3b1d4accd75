"""Signing keys from real gpg, debs from real dpkg, and a real apt that touches nothing of this machine."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.parts import require_program


def make_key(name="release", *, passphrase="", expiry="never", options=()):
    """Return a new secret key, armoured."""
    require_program("gpg")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        gpg = ["gpg", "--homedir", home, "--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase, *options]
        try:
            generate = ["--quick-generate-key", f"{name} <{name}@example.com>", "ed25519", "sign", expiry]
            subprocess.run([*gpg, *generate], check=True, capture_output=True)
            return subprocess.run([*gpg, "--armor", "--export-secret-keys"], check=True, capture_output=True).stdout
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture(scope="session")
def secret_key():
    return make_key()


@pytest.fixture
def apt_key(secret_key, tmp_path, monkeypatch):
    """The file of a signing key, which CI_LIB_APT_KEY names."""
    require_program("dpkg-deb")
    path = tmp_path / "signing-key.asc"
    path.write_bytes(secret_key)
    monkeypatch.setenv("CI_LIB_APT_KEY", str(path))
    return path


def make_deb(folder, package="gemm", version="1.0", *, architecture="all", content="", fields="", compression="gzip"):
    """Pack one file, /usr/share/PACKAGE/version, and return the deb's path. dpkg checks nothing of `fields`."""
    root = Path(tempfile.mkdtemp(dir=folder)) / "root"
    (root / "DEBIAN").mkdir(parents=True)
    identity = f"Package: {package}\nVersion: {version}\nArchitecture: {architecture}\n"
    (root / "DEBIAN/control").write_text(f"{identity}Maintainer: test\n{fields}Description: a test\n", encoding="utf-8")
    (root / "usr/share" / package).mkdir(parents=True)
    (root / "usr/share" / package / "version").write_text(f"{version}{content}\n")
    deb = root.with_name("package.deb")
    command = [require_program("dpkg-deb"), "--nocheck", f"-Z{compression}", "--build", root, deb]
    subprocess.run(command, check=True, capture_output=True)
    return deb


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Serve a folder on loopback, and yield its URL. Like any web server, this one dates files by the second."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class AptClient:
    """apt with a state of its own in `root`, whose only source is this text of a .sources file."""

    def __init__(self, root, sources):
        require_program("apt-get")
        self.root = root
        for folder in "etc/apt/sources.list.d", "etc/apt/preferences.d", "etc/apt/apt.conf.d", "var/lib/apt/lists":
            (root / folder).mkdir(parents=True)
        (root / "var/cache/apt/archives/partial").mkdir(parents=True)
        (root / "status").touch()
        (root / "etc/apt/sources.list.d/test.sources").write_text(sources)
        settings = {
            "Dir": root,
            "Dir::State::status": root / "status",
            "APT::Architecture": "amd64",
            "APT::Sandbox::User": "root",
            "Acquire::http::Proxy": "DIRECT",
            "Acquire::Retries": "0",
        }
        (root / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in settings.items()))

    def run(self, *command):
        environment = {**os.environ, "APT_CONFIG": str(self.root / "apt.conf"), "LC_ALL": "C"}
        return subprocess.run(
            command, cwd=self.root, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def try_update(self):
        return self.run("apt-get", "update", "--error-on=any")

    def update(self):
        process = self.try_update()
        assert process.returncode == 0, process.stdout
        assert not [line for line in process.stdout.splitlines() if line.startswith(("W:", "N:"))], process.stdout
        return self

    def versions(self, package):
        """Return the versions that apt knows, the highest first."""
        lines = self.run("apt-cache", "madison", package).stdout.splitlines()
        return list(dict.fromkeys(line.split("|")[1].strip() for line in lines if "|" in line))

    def try_download(self, *packages):
        for deb in self.root.glob("*.deb"):
            deb.unlink()
        return self.run("apt-get", "download", *packages)

    def download(self, package):
        """Return the bytes of a package's deb, which apt has checked against the signed index."""
        process = self.try_download(package)
        assert process.returncode == 0, process.stdout
        [deb] = self.root.glob("*.deb")
        return deb.read_bytes()


def client_of(repository, sources_file="stable.sources"):
    """Return an updated client of a repository in a folder."""
    root = Path(tempfile.mkdtemp(dir=repository.parent))
    return AptClient(root, (repository / sources_file).read_text()).update()


def files_in(folder):
    """Return the content of each file below a folder, by its relative path."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass(frozen=True)
class ServedRepository:
    """An empty repository: the keys of `publish.apt` that name it, and the address at which apt reads it."""

    keys: dict
    url: str
    # Given a path and some bytes, this replaces a file behind ci-lib's back.
    write: Callable

    def read(self, path):
        opener = build_opener(ProxyHandler({}))
        with opener.open(f"{self.url}/{path}") as response:
            return response.read()


@pytest.fixture(params=["folder", "s3"])
def served_repository(request, tmp_path, monkeypatch):
    """A repository in a folder behind a web server, and then one on the S3 server."""
    if request.param == "s3":
        s3 = request.getfixturevalue("public_s3")
        monkeypatch.setenv("CI_LIB_APT_USER", s3.access_key)
        monkeypatch.setenv("CI_LIB_APT_PASSWORD", s3.secret_key)
        yield ServedRepository(
            {"url": s3.url, "endpoint": s3.endpoint},
            f"{s3.endpoint}/{s3.bucket}/{s3.prefix}",
            lambda path, content: s3.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}/{path}", Body=content),
        )
        return
    folder = tmp_path / "repository"
    with serving(folder) as url:
        yield ServedRepository(
            {"url": str(folder), "public_url": url}, url, lambda path, content: (folder / path).write_bytes(content)
        )
