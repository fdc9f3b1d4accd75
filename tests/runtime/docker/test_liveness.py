"""An engine that takes requests and never answers."""

import re
import socket
import tempfile
import time

import pytest

from ci_lib.runtime.docker.engine import connect
from ci_lib.system.cancellation import Deadline
from tests.support.machine import our_containers, started
from tests.support.project import statuses, wait_until
from tests.support.proxy import engine_proxy


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("ci_lib.runtime.docker.liveness._ALIVE_PING_SECONDS", 0.2)
    monkeypatch.setattr("ci_lib.runtime.docker.engine._OPTIONAL_PING_SECONDS", 0.2)
    monkeypatch.setattr("ci_lib.runtime.docker.engine._LAST_TRY_SECONDS", 0.2)


@pytest.fixture
def proxy(docker, monkeypatch):
    with engine_proxy() as proxy:
        monkeypatch.setenv("DOCKER_HOST", proxy.host)
        yield proxy
    for container in our_containers(docker):
        docker.api.remove_container(container["Id"], force=True)


def freeze_at(proxy, pattern):
    """Freeze the engine when it is sent something that matches."""

    def look(request):
        if re.search(pattern, request):
            proxy.frozen = True
        return request

    proxy.rewrite = look


def assert_node_fault(result, words):
    stage = result.stages["a"]
    assert (stage.status, stage.blame) == ("fault", "node"), stage.reason
    assert words in stage.reason


def test_an_engine_that_is_frozen_from_the_start_is_a_fault_and_no_timeout(project, monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as silent:
        silent.bind(f"{folder}/engine.sock")
        silent.listen()
        monkeypatch.setattr("ci_lib.runtime.docker.engine._PROMPT_ANSWER_SECONDS", 0.2)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/engine.sock")
        result = project.configure({"a": {"image": "any", "timeout": "1s", "run": "true"}}).run()
    assert_node_fault(result, "does not answer")


def run_until_engine_freezes_in_step(project, image, proxy, **keys):
    def freeze_at_the_line_that_starts_the_step(request):
        if b"endless-step" in request:
            freeze_at(proxy, rb"^[0-9a-f]{32}\n")
        return request

    proxy.rewrite = freeze_at_the_line_that_starts_the_step
    return project.configure({"a": {"image": image, "env": {"MARK": "endless-step"}, "run": "true", **keys}}).run()


def test_an_engine_that_freezes_during_a_step_is_a_fault_and_no_timeout(project, image, proxy):
    assert_node_fault(run_until_engine_freezes_in_step(project, image, proxy, timeout="3s"), "stopped answering")


def test_an_engine_that_freezes_ends_a_stage_that_has_no_timeout(project, image, proxy, monkeypatch):
    monkeypatch.setattr("ci_lib.runtime.docker.liveness._WATCH_INTERVAL_SECONDS", 0.5)
    monkeypatch.setattr("ci_lib.runtime.docker.liveness._WATCH_PING_SECONDS", 3)
    assert_node_fault(run_until_engine_freezes_in_step(project, image, proxy), "stopped answering")


def test_an_engine_that_freezes_while_it_starts_a_container_is_a_fault(project, image, proxy, monkeypatch):
    monkeypatch.setattr("ci_lib.runtime.docker.client._REQUEST_SECONDS", 4)
    freeze_at(proxy, b"/attach")
    assert_node_fault(project.configure({"a": {"image": image, "run": "true"}}).run(), "stopped answering")


def test_an_engine_that_is_slow_to_answer_does_not_use_up_the_stages_time(proxy):
    def delay_first_answer(request):
        if b"/version" in request:
            time.sleep(3)
            proxy.rewrite = lambda request: request
        return request

    proxy.rewrite = delay_first_answer
    deadline = Deadline(seconds=2)
    with connect(deadline):
        deadline.check()


def test_a_signal_ends_a_run_whose_engine_answers_all_but_one_request(project, image, proxy):
    swallowed = []

    def swallow_creation(request):
        if b"/containers/create" in request or b"Entrypoint" in request:
            swallowed.append(request)
            return b""
        return request

    proxy.rewrite = swallow_creation
    with started(project.configure({"a": {"image": image, "run": "true"}}), "run") as process:
        wait_until(lambda: swallowed)
        process.terminate()
        assert process.wait(60) == 143
    assert statuses(project.result()) == {"a": "aborted"}
