"""Stores that take a request and never answer."""

import signal
import socket
import threading

import pytest

from ci_lib.config import services
from ci_lib.errors import Interrupted, ServiceFault
from ci_lib.store import s3 as s3_backend
from ci_lib.store import watched
from ci_lib.store.folder import FolderBackend
from ci_lib.system.cancellation import Deadline
from tests.store.places import StoreUnderTest


@pytest.fixture
def silent_server(bucket):
    """A socket that takes connections. `bucket` sets a login, and keeps boto3 from looking for another."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        yield server


def store_at(server):
    return {"url": "s3://ci", "endpoint": f"http://127.0.0.1:{server.getsockname()[1]}"}


@pytest.fixture
def hung_calls(monkeypatch):
    """Make a folder's `stat` block, as on a mount whose server is away. Each call is added to the list."""
    calls = []
    test_ended = threading.Event()

    def block(_backend, name, _deadline):
        calls.append(name)
        test_ended.wait()

    monkeypatch.setattr(FolderBackend, "stat", block)
    yield calls
    test_ended.set()


@pytest.mark.parametrize("limit", ["_READ_SECONDS", "_REQUEST_SECONDS"])
def test_a_silent_server_is_waited_for_only_once(silent_server, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(s3_backend, limit, 0.2)
    monkeypatch.setattr(s3_backend, "_ATTEMPTS", 1)
    place = StoreUnderTest(services.Store(**store_at(silent_server)), tmp_path)
    with pytest.raises(ServiceFault, match="does not answer"):
        place.find()

    monkeypatch.setattr(s3_backend, "BackgroundCall", lambda _request: pytest.fail("the server was asked again"))

    with pytest.raises(ServiceFault, match="does not answer"):
        place.save(b"deb")


def test_a_signal_ends_a_run_whose_store_is_silent(project, silent_server):
    project.configure({"a": {"run": "true", "cache": True}}, store=store_at(silent_server))

    with project.start("run") as process, silent_server.accept()[0]:
        process.send_signal(signal.SIGTERM)

        assert process.wait() == 128 + signal.SIGTERM
    assert project.result()["status"] == "aborted"


def test_a_share_that_hangs_is_a_fault_and_is_waited_for_only_once(folder, hung_calls, monkeypatch):
    monkeypatch.setattr(watched, "STALL_SECONDS", 0.5)

    for _ in range(2):
        with pytest.raises(ServiceFault, match="gave no answer"):
            folder.find()

    assert len(hung_calls) == 1


def test_a_signal_ends_the_wait_for_a_share_that_hangs(folder, hung_calls):
    deadline = Deadline()
    deadline.stop.request()

    with pytest.raises(Interrupted):
        folder.store.find("lib", "build", "k", ["shared"], deadline, pin_for=None)
