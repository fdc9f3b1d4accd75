"""A FAKE Jenkins on loopback. It follows the documented REST API, and refuses what that does not describe."""

import pytest

from ci_lib.cli import main
from ci_lib.jenkins.client import connection, polling
from tests.support.rest.server import FakeJenkins
from tests.support.rest.site import open_sandbox

__all__ = ["FakeJenkins"]


@pytest.fixture
def jenkins_server():
    """A running fake Jenkins."""
    with FakeJenkins() as server:
        yield server


@pytest.fixture
def fake_jenkins(jenkins_server, monkeypatch):
    """The fake Jenkins, with this process logged in to it and not pausing between tries."""
    for name, value in jenkins_server.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(connection, "PAUSES", (0,) * len(connection.PAUSES))
    monkeypatch.setattr(polling, "pause", lambda _: None)
    return jenkins_server


@pytest.fixture
def any_jenkins(jenkins_server, monkeypatch):
    """A folder on the fake Jenkins or on a real one, for tests that inject no fault."""
    with open_sandbox(jenkins_server, monkeypatch) as sandbox:
        yield sandbox


@pytest.fixture
def jenkins_command(project, monkeypatch, capfd):
    """A function that runs `ci-lib jenkins` in this process, and returns the exit status, output and errors."""
    monkeypatch.chdir(project.root)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main(["jenkins", *map(str, arguments)])
        output, errors = capfd.readouterr()
        assert "a bug in ci-lib" not in errors, errors
        return exit_info.value.code, output, errors

    return run
