"""The fixtures that every test can use."""

import os
import re
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

from tests.support import engine
from tests.support.project import Project

pytest_plugins = [
    "tests.support.apt",
    "tests.support.databases",
    "tests.support.fast",
    "tests.support.github",
    "tests.support.redis",
    "tests.support.registry",
    "tests.support.rest",
    "tests.support.s3",
    "tests.support.sshd",
]

# Every run tries the same examples, and a busy machine fails none of them.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

# These variables come from the user's shell or from a real Jenkins build, and would change what ci-lib does.
_INHERITED_VARIABLE = re.compile(r"CI_LIB_|GIT_|CHANGE_|JENKINS_|BUILD_|(NODE|BRANCH|TAG)_NAME$|\w+_VISIBLE_DEVICES$")


def pytest_configure():
    """Undo what `nohup` and a shell's `&` do. Every process of the tests would otherwise ignore these signals too."""
    handlers = {
        signal.SIGHUP: signal.SIG_DFL,
        signal.SIGINT: signal.default_int_handler,
        signal.SIGQUIT: signal.SIG_DFL,
    }
    for number, handler in handlers.items():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.fixture(autouse=True)
def own_machine(tmp_path, monkeypatch):
    """Give each test its own locks and cache, and hide the user's settings and any real Jenkins build from it."""
    for name in list(os.environ):
        if _INHERITED_VARIABLE.match(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CI_LIB_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.setenv("CI_LIB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CI_LIB_MIN_FREE_DISK", "10m")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    # The command `ci-lib` is installed beside this Python.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def project(tmp_path):
    """An empty git repository."""
    return Project(tmp_path / "project")


@pytest.fixture
def docker():
    """A client of the real engine."""
    client = engine.connect()
    yield client
    client.close()


@pytest.fixture
def image(docker):
    """The name of an image of Debian with g++, CMake, git and GoogleTest's sources."""
    return engine.require_image(docker, "ci-lib-test/base")


@pytest.fixture
def rocm_image(docker):
    """The name of an image of Debian with hipcc and rocminfo."""
    return engine.require_image(docker, "ci-lib-test/rocm")
