"""The connection to the Docker engine, with its errors told apart by who is to blame."""

import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

import docker
import docker.errors
import requests
import urllib3
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.types import Mount

from ci_lib.errors import MissingGpu, NodeFault, PermissionDenied, TimedOut
from ci_lib.runtime import ownership
from ci_lib.system.cancellation import POLL_SECONDS, Deadline, StopSignal

_T = TypeVar("_T")

OWNER_LABEL = "ci-lib.owner"
_NO_GPU = ("could not select device driver", "error gathering device information", "failed to discover GPU vendor")
_LOST = (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
# Once a run is stopping, the seconds before the engine is pinged, and for its answer. Five in all is the limit.
_PATIENCE, _PING = 1, 3
_HAND_BACK = 'chown -hR "$(stat -c %u:%g /area)" /area/workspace'


def address() -> str:
    return os.environ.get("DOCKER_HOST") or "the default socket"


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        said = str(error.explanation or error)
        if any(phrase in said for phrase in _NO_GPU):
            raise MissingGpu(f"Docker cannot pass the GPU in: {said}", hint="See: ci-lib doctor") from error
        raise NodeFault(f"the Docker engine refused: {said}") from error
    except _LOST as error:
        raise NodeFault(f"the Docker engine at {address()} stopped answering: {_cause(error)}") from error


def _root_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _cause(error: BaseException) -> str:
    cause = _root_cause(error)
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__


@contextmanager
def connect(deadline: Deadline | None = None, *, stop: StopSignal | None = None) -> Iterator["Engine"]:
    """`watch` ends the wait for a connection. Clearing up, which a signal must not prevent, gives its `stop` apart."""
    limit = deadline or Deadline()
    vigil = _HangDetector(stop or limit.stop)

    def check() -> None:
        limit.check()
        vigil.check()

    try:
        engine = _call(lambda: Engine(stop or limit.stop), check)
    except _LOST as error:
        kind = PermissionDenied if isinstance(_root_cause(error), PermissionError) else NodeFault
        raise kind(
            f"no Docker engine answers at {address()}: {_cause(error)}",
            hint="Start one, or run without containers: --runtime host. See: ci-lib doctor",
        ) from error
    try:
        with engine_errors():
            yield engine
    finally:
        engine.api.close()


def remove_orphans_if_reachable(stop: StopSignal | None = None) -> None:
    with suppress(NodeFault, TimedOut), connect(Deadline(seconds=3), stop=stop) as engine:
        engine.remove_orphans()


def _in_background(start: Callable[[], Iterator[Any]], check: Callable[[], None]) -> Iterator[Any]:
    """Iterate over something that blocks, while staying ready to stop."""
    items: queue.SimpleQueue[tuple[bool, Any]] = queue.SimpleQueue()

    def produce() -> None:
        try:
            for item in start():
                items.put((True, item))
            items.put((False, None))
        except Exception as error:  # noqa: BLE001  # raised again below
            items.put((False, error))

    threading.Thread(target=produce, daemon=True).start()
    while True:
        check()
        with suppress(queue.Empty):
            is_item, item = items.get(timeout=POLL_SECONDS)
            if not is_item:
                break
            yield item
    if item:
        raise item


def _call(function: Callable[[], _T], check: Callable[[], None]) -> _T:
    result: _T = next(_in_background(lambda: iter([function()]), check))
    return result


def _answers(seconds: float) -> bool:
    """Asks on a new connection, since an engine that is shutting down still serves the old ones."""
    with suppress(*_LOST), closing(docker.from_env(version=MINIMUM_DOCKER_API_VERSION)) as client:
        client.api.get(f"{client.api.base_url}/_ping", timeout=seconds)
        return True
    return False


class _HangDetector:
    """Keeps a hung engine from holding up a run that is stopping. One that is merely slow may finish clearing up."""

    _hung: "WeakSet[StopSignal]" = WeakSet()  # so that a run finds out only once

    def __init__(self, stop: StopSignal) -> None:
        self._stop = stop
        self._heard = time.monotonic()

    def check(self) -> None:
        if self._stop.signal and self._stop not in self._hung and time.monotonic() - self._heard > _PATIENCE:
            if not _answers(_PING):
                self._hung.add(self._stop)
            self._heard = time.monotonic()
        if self._stop in self._hung:
            raise ConnectionError("it hangs")


def _hang_up(response: requests.Response) -> None:
    with socket.socket(fileno=os.dup(response.raw.fileno())) as connection:
        connection.shutdown(socket.SHUT_RDWR)


class Engine:
    def __init__(self, stop: StopSignal | None = None) -> None:
        self.api = docker.from_env(timeout=120).api
        if stop:
            send = self.api.send
            self.api.send = lambda request, **options: _call(  # type: ignore[method-assign]
                partial(send, request, **options), _HangDetector(stop).check
            )

    def require_alive(self) -> None:
        if not _answers(10):
            raise NodeFault(f"the Docker engine at {address()} stopped answering")

    def data_folder(self) -> Path:
        """Where images and containers' layers lie."""
        info = self.api.info()
        uses_containerd = ["driver-type", "io.containerd.snapshotter.v1"] in (info.get("DriverStatus") or ())
        if uses_containerd and (own := Path("/var/lib/containerd")).exists():
            return own
        return Path(info.get("DockerRootDir", "/"))

    def follow(self, start: Callable[[], Iterator[Any]], deadline: Deadline) -> Iterator[Mapping[str, Any]]:
        """The events of a pull or a build. Hanging up is what cancels either."""
        responses: list[requests.Response] = []
        self.api.hooks["response"].append(lambda response, **_: responses.append(response))
        try:
            yield from _in_background(start, deadline.check)
        finally:
            self.api.hooks["response"].pop()
            for response in responses:
                with suppress(OSError, ValueError, AttributeError):  # closed already
                    _hang_up(response)

    def remove(self, container: str) -> None:
        try:
            self.api.remove_container(container, force=True, v=True)
        except docker.errors.APIError as error:
            if error.status_code not in (404, 409):  # gone, or another run is removing it
                raise

    def remove_orphans(self) -> None:
        """Remove our containers whose owner was killed, and no others."""
        for container in self.api.containers(all=True, filters={"label": OWNER_LABEL}):
            if ownership.is_dead(container["Labels"][OWNER_LABEL]):
                self.remove(container["Id"])

    def restore_ownership(self, stage_folder: Path, image: str, owner_name: str) -> None:
        """Give the area's workspace back to the owner of the area. Only root in a container can."""
        mounts = [Mount("/area", str(stage_folder), type="bind")]
        container = self.api.create_container(
            image,
            entrypoint=["/bin/sh", "-c", _HAND_BACK],
            user="0:0",
            labels={OWNER_LABEL: owner_name},
            host_config=self.api.create_host_config(mounts=mounts, network_mode="none"),
        )["Id"]
        try:
            self.api.start(container)
            self.api.wait(container)
        finally:
            self.remove(container)
