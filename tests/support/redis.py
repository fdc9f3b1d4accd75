"""A real Redis on loopback, with a password. Each test gets an empty server."""

from dataclasses import dataclass

import pytest

from tests.support.databases import program, serving


@dataclass(frozen=True)
class Redis:
    address: str
    password: str = "open$esame-41"

    @property
    def url(self):
        return f"redis://:{self.password}@{self.address}"


@pytest.fixture
def redis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    server = program("redis-server")

    def command_for(port):
        return [server, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", Redis.password]

    with serving(command_for, folder / "log", "Ready to accept", cwd=folder) as port:
        yield Redis(f"127.0.0.1:{port}")
