"""A real image registry on loopback, which lets in one user."""

import os
import uuid
from dataclasses import dataclass

import bcrypt
import pytest

from ci_lib.config.services import registry_login
from tests.support.databases import program, serving

USER = "pusher"
PASSWORD = "s3cret p@ss:word"
# The registry hashes the password for every request, so the cheapest setting saves time.
_BCRYPT_ROUNDS = 4


@dataclass(frozen=True)
class Registry:
    address: str
    user: str = USER
    password: str = PASSWORD

    def repository(self):
        """Return the name of a repository that no other test uses."""
        return f"{self.address}/test/r{uuid.uuid4().hex}"

    def login(self, image):
        """Return the variables that let ci-lib in for a pipeline's image."""
        password_variable, user_variable = registry_login(image)
        return {password_variable: self.password, user_variable: self.user}


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    password_hash = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(_BCRYPT_ROUNDS))
    (folder / "users").write_text(f"{USER}:{password_hash.decode()}")

    def command_for(port):
        settings = [
            "version: 0.1",
            f"storage: {{filesystem: {{rootdirectory: '{folder}/data'}}}}",
            f"auth: {{htpasswd: {{realm: test, path: '{folder}/users'}}}}",
            f"http: {{addr: '127.0.0.1:{port}'}}",
        ]
        (folder / "config.yml").write_text("\n".join(settings))
        return [program("docker-registry"), "serve", str(folder / "config.yml")]

    with serving(command_for, folder / "log", "listening on", env={"PATH": os.environ["PATH"]}) as port:
        yield Registry(f"127.0.0.1:{port}")
