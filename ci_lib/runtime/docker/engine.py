"""The connection to the Docker engine, with its errors told apart by who is to blame."""

import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from weakref import WeakSet

import docker
import docker.errors
import requests
import urllib3
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.types import Mount

from ci_lib.errors import MissingGpu, NodeFault, PermissionDenied, TimedOut
from ci_lib.runtime import ownership
from ci_lib.system.background import call_in_background, iterate_in_background
from ci_lib.system.cancellation import Deadline, StopSignal

OWNER_LABEL = "ci-lib.owner"

_MISSING_GPU_PHRASES = (
    "could not select device driver",
    "error gathering device information",
    "failed to discover GPU vendor",
)
_CONNECTION_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)
_REQUEST_SECONDS = 120
_ALIVE_PING_SECONDS = 10
_OPTIONAL_CONNECT_SECONDS = 3
# A run stops within five seconds of a signal. It waits for a request this long before it pings the engine,
# and then this long for the ping's answer.
_STOPPING_WAIT_SECONDS = 1
_STOPPING_PING_SECONDS = 3

_CONTAINERD_DRIVER_STATUS = ["driver-type", "io.containerd.snapshotter.v1"]
_CONTAINERD_FOLDER = Path("/var/lib/containerd")
_RESTORE_OWNERSHIP_SCRIPT = 'chown -hR "$(stat -c %u:%g /stage)" /stage/workspace'


def address() -> str:
    """Return the engine's address, for messages."""
    return os.environ.get("DOCKER_HOST") or "the default socket"


@contextmanager
def connect(deadline: Deadline | None = None, *, stop: StopSignal | None = None) -> Iterator["Engine"]:
    """Connect to the engine, and turn the SDK's errors inside the block into faults.

    `deadline` limits the wait for the connection. Code that clears up must go on after a signal, so it passes
    the run's signal as `stop` instead. It then gives up only if the engine hangs.
    """
    deadline = deadline or Deadline()
    stop = stop or deadline.stop
    hang_detector = _HangDetector(stop)

    def check() -> None:
        deadline.check()
        hang_detector.check()

    try:
        engine = call_in_background(partial(Engine, stop), check)
    except _CONNECTION_ERRORS as error:
        raise _connection_fault(error) from error
    try:
        with engine_errors():
            yield engine
    finally:
        engine.api.close()


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the SDK's errors into faults of this machine."""
    try:
        yield
    except docker.errors.APIError as error:
        explanation = str(error.explanation or error)
        if any(phrase in explanation for phrase in _MISSING_GPU_PHRASES):
            raise MissingGpu(f"Docker cannot pass the GPU in: {explanation}", hint="See: ci-lib doctor") from error
        raise NodeFault(f"the Docker engine refused: {explanation}") from error
    except _CONNECTION_ERRORS as error:
        raise NodeFault(f"the Docker engine at {address()} stopped answering: {_describe_cause(error)}") from error


def remove_orphans_if_reachable(stop: StopSignal | None = None) -> None:
    """Remove the containers of killed runs. On a machine without an engine, do nothing."""
    with suppress(NodeFault, TimedOut), connect(Deadline(seconds=_OPTIONAL_CONNECT_SECONDS), stop=stop) as engine:
        engine.remove_orphans()


class Engine:
    """A connected engine. `api` is the SDK's client, whose requests cannot hold up a run that is stopping."""

    def __init__(self, stop: StopSignal) -> None:
        self.api = docker.from_env(timeout=_REQUEST_SECONDS).api
        blocking_send = self.api.send

        def send(request: requests.PreparedRequest, **options: Any) -> requests.Response:
            return call_in_background(partial(blocking_send, request, **options), _HangDetector(stop).check)

        self.api.send = send  # type: ignore[method-assign]

    def require_alive(self) -> None:
        if not _answers_ping(_ALIVE_PING_SECONDS):
            raise NodeFault(f"the Docker engine at {address()} stopped answering")

    def data_folder(self) -> Path:
        """Return the folder in which the engine keeps images and the layers of containers."""
        info = self.api.info()
        driver_status = info.get("DriverStatus") or ()
        if _CONTAINERD_DRIVER_STATUS in driver_status and _CONTAINERD_FOLDER.exists():
            return _CONTAINERD_FOLDER
        return Path(info.get("DockerRootDir", "/"))

    def follow(self, start: Callable[[], Iterator[Any]], deadline: Deadline) -> Iterator[Mapping[str, Any]]:
        """Yield the events of the pull, push or build that `start` begins. Leaving early cancels it."""
        responses: list[requests.Response] = []

        def record(response: requests.Response, **_: object) -> None:
            responses.append(response)

        self.api.hooks["response"].append(record)
        try:
            yield from iterate_in_background(start, deadline.check)
        finally:
            self.api.hooks["response"].pop()
            # The engine has no request that cancels. It cancels when its client hangs up.
            for response in responses:
                _hang_up(response)

    def remove(self, container: str) -> None:
        try:
            self.api.remove_container(container, force=True, v=True)
        except docker.errors.APIError as error:
            # With these two, the container is gone already, or another run is removing it.
            if error.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def remove_orphans(self) -> None:
        """Remove ci-lib's containers whose owner was killed, and no others."""
        for container in self.api.containers(all=True, filters={"label": OWNER_LABEL}):
            if ownership.is_dead(container["Labels"][OWNER_LABEL]):
                self.remove(container["Id"])

    def restore_ownership(self, stage_folder: Path, image: str, owner_name: str) -> None:
        """Give a stage's workspace back to the user who owns the stage's folder. Only root in a container can."""
        mounts = [Mount("/stage", str(stage_folder), type="bind")]
        container = self.api.create_container(
            image,
            entrypoint=["/bin/sh", "-c", _RESTORE_OWNERSHIP_SCRIPT],
            user="0:0",
            labels={OWNER_LABEL: owner_name},
            host_config=self.api.create_host_config(mounts=mounts, network_mode="none"),
        )["Id"]
        try:
            self.api.start(container)
            self.api.wait(container)
        finally:
            self.remove(container)


class _HangDetector:
    """Keeps a hung engine from holding up a run that is stopping. One that is merely slow may finish clearing up."""

    # All detectors share this, so that a run spends the time to find out only once.
    _runs_with_hung_engine: "WeakSet[StopSignal]" = WeakSet()

    def __init__(self, stop: StopSignal) -> None:
        self._stop = stop
        self._waiting_since = time.monotonic()

    def check(self) -> None:
        """Raise ConnectionError if the run is stopping and the engine does not even answer a ping."""
        if self._is_ping_due():
            if not _answers_ping(_STOPPING_PING_SECONDS):
                self._runs_with_hung_engine.add(self._stop)
            self._waiting_since = time.monotonic()
        if self._stop in self._runs_with_hung_engine:
            raise ConnectionError("it hangs")

    def _is_ping_due(self) -> bool:
        if not self._stop.signal or self._stop in self._runs_with_hung_engine:
            return False
        return time.monotonic() - self._waiting_since > _STOPPING_WAIT_SECONDS


def _answers_ping(seconds: float) -> bool:
    # The ping takes a new connection, since an engine that is shutting down still serves the old ones.
    try:
        with closing(docker.from_env(version=MINIMUM_DOCKER_API_VERSION)) as client:
            client.api.get(f"{client.api.base_url}/_ping", timeout=seconds)
    except _CONNECTION_ERRORS:
        return False
    return True


def _hang_up(response: requests.Response) -> None:
    # Any of these errors means that the connection is closed already.
    with suppress(OSError, ValueError, AttributeError):
        descriptor = os.dup(response.raw.fileno())
        with socket.socket(fileno=descriptor) as connection:
            connection.shutdown(socket.SHUT_RDWR)


def _connection_fault(error: BaseException) -> NodeFault:
    problem = f"no Docker engine answers at {address()}: {_describe_cause(error)}"
    hint = "Start one, or run without containers: --runtime host. See: ci-lib doctor"
    if isinstance(_root_cause(error), PermissionError):
        return PermissionDenied(problem, hint=hint)
    return NodeFault(problem, hint=hint)


def _root_cause(error: BaseException) -> BaseException:
    """Return the system's own error, which the SDK, requests and urllib3 each wrap in one of theirs."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _describe_cause(error: BaseException) -> str:
    cause = _root_cause(error)
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    return str(cause) or type(cause).__name__
