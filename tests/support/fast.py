"""The option `pytest --fast`, which `make test-fast` uses.

It leaves out the tests that need Docker, Groovy, a browser or a server program, and a few slow paths. Tests need
no marker for that. Most are deselected by their fixtures, and the rest skip when they ask `parts` for a heavy part.
"""

import pytest

from tests.support import parts

_HEAVY_FIXTURES = frozenset({"docker", "mariadb", "postgresql", "redis", "registry", "s3", "sshd"})
# The tests here run whole pipelines or wait for real time limits, and nearly all take seconds each.
_SLOW_PATHS = (
    "tests/acceptance/",
    "tests/apt/test_concurrency.py",
    "tests/docs/test_examples.py",
    "tests/jenkins/agent/test_supervision.py",
    "tests/scenarios/",
    "tests/simulator/",
    "tests/templates/",
)
_ABSENT_ENGINE = "unix:///nonexistent/docker.sock"


def pytest_addoption(parser):
    parser.addoption(
        "--fast",
        action="store_true",
        help="leave out the slowest tests, and those that need Docker, Groovy, a browser or a server",
    )


def pytest_configure(config):
    parts.is_fast_run = config.getoption("fast")


def pytest_collection_modifyitems(config, items):
    if not parts.is_fast_run:
        return
    config.hook.pytest_deselected(items=[item for item in items if not _is_fast(item)])
    items[:] = [item for item in items if _is_fast(item)]


def _is_fast(item):
    if item.nodeid.startswith(_SLOW_PATHS):
        return False
    return _HEAVY_FIXTURES.isdisjoint(item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def hide_engine_if_fast():
    """Make a fast run behave alike with and without Docker, since ci-lib itself looks for an engine."""
    with pytest.MonkeyPatch.context() as patch:
        if parts.is_fast_run:
            patch.setenv("DOCKER_HOST", _ABSENT_ENGINE)
        yield
