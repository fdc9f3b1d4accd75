"""The real parts that tests need, such as a compiler, a Docker engine or a database server.

A test asks for each part at the place where it uses it. If the part is missing, the test skips, or fails under
CI=true. Under `pytest --fast`, a test that asks for a heavy part skips even if the part is there.
"""

import os
import shutil

import pytest

# Each of these is Docker, Groovy, a browser or a server. sccache starts a server of its own.
_HEAVY_PROGRAMS = frozenset(
    {
        "chromedriver",
        "chromium",
        "docker-registry",
        "dockerd",
        "groovyc",
        "initdb",
        "java",
        "mariadb-install-db",
        "mariadbd",
        "postgres",
        "redis-server",
        "sccache",
        "sshd",
        "weed",
    }
)

# `tests.support.fast` sets this before any test runs.
is_fast_run = False


def missing(reason):
    """End the test because a part is missing: fail it under CI=true, and skip it elsewhere."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}; under CI=true every real part must be there", pytrace=False)
    pytest.skip(reason)


def skip_if_fast(part):
    """Skip the test under `pytest --fast`, which starts no heavy part."""
    if is_fast_run:
        pytest.skip(f"--fast leaves out the tests that need {part}")


def require_program(name, search_path=None):
    """Return the path of a program that the test needs. `search_path` takes the place of PATH."""
    if name in _HEAVY_PROGRAMS:
        skip_if_fast(name)
    path = shutil.which(name, path=search_path)
    if path is None:
        missing(f"{name} is not installed")
    return path
