"""Two publishers at once, of which one is killed again and again, while real apt updates in a loop."""

import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from ci_lib.apt.publisher import REPOSITORY
from ci_lib.errors import ConfigurationFault
from ci_lib.store.factory import locate, open_backend
from ci_lib.store.s3 import S3Backend
from ci_lib.system.cancellation import Deadline
from tests.apt.publishing import apt_config, publish_debs
from tests.support.apt import AptClient, make_deb
from tests.support.project import ROOT

pytestmark = pytest.mark.usefixtures("apt_key")

VERSIONS = [str(number) for number in range(1, 21)]


def start_publisher(config, debs):
    command = [sys.executable, "-m", "tests.apt.publishing", config.model_dump_json(), *debs]
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def publish_between_kills(config, debs):
    """Publish the debs with processes that are killed at random moments. Return how many were."""
    dice = random.Random(1)
    pending = [str(deb) for deb in debs]
    kills = 0
    kills_in_a_row = 0
    while pending:
        with start_publisher(config, pending) as process:
            # A slow machine gets ever more time, until a publication is finished.
            with suppress(subprocess.TimeoutExpired):
                process.wait(dice.uniform(0, 3) * (1 + kills_in_a_row))
            process.kill()
            finished = process.stdout.read().splitlines()
        assert process.returncode in (0, -9)
        kills += process.returncode != 0
        kills_in_a_row = 0 if finished else kills_in_a_row + 1
        pending = pending[len(finished) :]
    return kills


def update_until(is_done, client):
    """Return the number of updates. Each must work, lose no version, and offer a deb that can be had."""
    known_versions = set()
    updates = 0
    while not is_done.wait(0.1):
        versions = set(client.update().versions("gemm"))
        assert versions >= known_versions
        for version in versions - known_versions:
            assert client.download(f"gemm={version}")
        known_versions = versions
        updates += 1
    return updates


def test_a_client_never_fails_and_no_package_is_lost(tmp_path, served_repository):
    config = apt_config(**served_repository.keys)
    publish_debs(config, make_deb(tmp_path, version="0"))
    client = AptClient(tmp_path / "client", served_repository.read("stable.sources").decode())
    debs = {version: make_deb(tmp_path, version=version) for version in VERSIONS}
    is_done = threading.Event()

    with ThreadPoolExecutor() as pool:
        updates = pool.submit(update_until, is_done, client)
        try:
            with start_publisher(config, list(debs.values())[::2]) as steady_publisher:
                kills = publish_between_kills(config, list(debs.values())[1::2])
                steady_publisher.stdout.read()
        finally:
            is_done.set()

    print(f"{updates.result()} updates, {kills} kills")
    assert (steady_publisher.returncode, kills > 0, updates.result() > 0) == (0, True, True)
    assert client.update().versions("gemm") == [*reversed(VERSIONS), "0"]
    assert [version for version, deb in debs.items() if client.download(f"gemm={version}") != deb.read_bytes()] == []


def test_of_many_writers_that_have_read_one_version_exactly_one_wins(tmp_path, served_repository):
    (tmp_path / "repository").mkdir()
    backend = open_backend(locate(apt_config(**served_repository.keys), REPOSITORY), REPOSITORY)

    def write(content, version):
        return backend.write_if_unchanged("dists/file", content.encode(), version, Deadline())

    version = None
    for turn in range(10):
        contents = [f"{turn} {writer}" for writer in range(8)]
        with ThreadPoolExecutor(len(contents)) as pool:
            wins = list(pool.map(write, contents, [version] * len(contents)))
        assert wins.count(True) == 1
        assert served_repository.read("dists/file").decode() == contents[wins.index(True)]
        version = backend.stat("dists/file", Deadline()).version


@pytest.mark.parametrize("served_repository", ["s3"], indirect=True)
def test_a_server_that_ignores_conditions_is_refused(tmp_path, served_repository, monkeypatch):
    def write_whatever_is_there(backend, name, content, version, deadline):
        backend.write(name, [content], len(content), deadline)
        return True

    monkeypatch.setattr(S3Backend, "write_if_unchanged", write_whatever_is_there)

    with pytest.raises(ConfigurationFault, match="ignores conditions on writes"):
        publish_debs(apt_config(**served_repository.keys), make_deb(tmp_path))
