"""The connection to the Docker engine, with its errors told apart by who is to blame."""

import math
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import docker.errors
import requests

from ci_lib.errors import NodeFault, PermissionDenied, SetupFault, TimedOut
from ci_lib.runtime import ownership
from ci_lib.runtime.docker import liveness, mounts
from ci_lib.runtime.docker.client import Client
from ci_lib.runtime.docker.endpoint import Endpoint, chosen_endpoint, config_folder
from ci_lib.runtime.docker.features import Features, read_features
from ci_lib.runtime.docker.liveness import CONNECTION_ERRORS
from ci_lib.system.background import BackgroundCall, iterate_in_background
from ci_lib.system.cancellation import Deadline, StopSignal, format_seconds

OWNER_LABEL = "ci-lib.owner"

_PROMPT_ANSWER_SECONDS = 5
_OPTIONAL_PING_SECONDS = 3
# Once the engine has failed to answer, clearing up waits only this long for each request.
_LAST_TRY_SECONDS = 5
_RECENT_EVENT_SECONDS = 60 * 60
_RESTORE_OWNERSHIP_SECONDS = 30 * 60
_RESTORE_OWNERSHIP_SCRIPT = 'chown -hR "$(stat -c %u:%g /stage)" /stage/workspace'
# These say that the address, or its TLS settings, lead to no engine at all.
_WRONG_ADDRESS_ERRORS = (
    FileNotFoundError,
    NotADirectoryError,
    socket.gaierror,
    ssl.SSLError,
    docker.errors.DockerException,
)


@contextmanager
def connect(deadline: Deadline | None = None, *, stop: StopSignal | None = None) -> Iterator["Engine"]:
    """Connect to the engine, and turn the SDK's errors inside the block into faults.

    The wait for the connection does not count toward `deadline`, but its signal ends the wait. Code that clears up
    must go on after a signal, so it passes the run's signal as `stop` instead, and gives up only if the engine hangs.
    """
    endpoint = chosen_endpoint()
    is_clearing_up = deadline is None
    deadline = deadline or Deadline()
    stop = stop or deadline.stop
    try:
        with deadline.paused() as connecting:
            api = _open_client(endpoint, stop, connecting, is_clearing_up=is_clearing_up)
    except CONNECTION_ERRORS as error:
        raise _connection_fault(endpoint, error) from error
    except ValueError as error:
        problem = f"the address {endpoint}, or a login in {config_folder() / 'config.json'}, is malformed: {error}"
        raise SetupFault(problem, hint="Correct it, or run without containers: --runtime host.") from error
    engine = Engine(api, endpoint, stop)
    with closing(api), engine.watchdog.running(), engine.errors():
        yield engine


def _open_client(endpoint: Endpoint, stop: StopSignal, deadline: Deadline, *, is_clearing_up: bool) -> Client:
    """Wait for the engine's first answer. If that is late, a ping tells whether to wait on."""
    opening = BackgroundCall(partial(Client, endpoint, stop, is_clearing_up=is_clearing_up))
    hang_detector = liveness.HangDetector(endpoint, stop)

    def check(limit: Deadline) -> None:
        limit.check()
        hang_detector.check()

    if not is_clearing_up:
        with suppress(TimedOut):
            return opening.result(partial(check, Deadline(stop, _PROMPT_ANSWER_SECONDS)))
        if not liveness.is_alive(endpoint, stop):
            problem = f"the Docker engine at {endpoint} takes connections but does not answer"
            raise NodeFault(problem, hint="Restart it. See: ci-lib doctor")
    return opening.result(partial(check, deadline))


def remove_orphans_if_reachable(stop: StopSignal | None = None) -> None:
    """Remove the containers of killed runs. On a machine without an engine, do nothing."""
    with suppress(NodeFault):
        if liveness.answers_ping(chosen_endpoint(), _OPTIONAL_PING_SECONDS):
            with connect(stop=stop) as engine:
                engine.remove_orphans()


class Engine:
    """A connected engine. `api` is the SDK's client."""

    def __init__(self, api: Client, endpoint: Endpoint, stop: StopSignal) -> None:
        self.api = api
        self.endpoint = endpoint
        self.watchdog = liveness.Watchdog(endpoint)
        self._stop = stop

    @cached_property
    def features(self) -> Features:
        return read_features(self.api.version(), self.api.info())

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the SDK's errors into faults of this machine, and a timeout too if the engine has frozen."""
        try:
            yield
        except docker.errors.APIError as error:
            fault_class = SetupFault if error.is_client_error() else NodeFault
            raise fault_class(f"the Docker engine refused: {error.explanation or error}") from error
        except CONNECTION_ERRORS as error:
            raise self._give_up(_describe_cause(error)) from error
        except TimedOut:
            self.require_alive()
            raise

    def require_alive(self) -> None:
        if not liveness.is_alive(self.endpoint, self._stop):
            raise self._give_up("a ping got no answer")

    def _give_up(self, cause: str) -> NodeFault:
        self.api.timeout = _LAST_TRY_SECONDS
        return NodeFault(f"the Docker engine at {self.endpoint} stopped answering: {cause}")

    def has_network(self, name: str) -> bool:
        return any(network["Name"] == name for network in self.api.networks(names=[name]))

    def has_signalled(self, container: str) -> bool:
        """Return whether the engine has just sent the container a signal, as for `docker stop` or its own shutdown."""
        # The engine ends its answer at this time, which it takes in whole seconds.
        until = math.ceil(time.time())
        filters = {"container": container, "event": "kill"}
        with closing(self.api.events(since=until - _RECENT_EVENT_SECONDS, until=until, filters=filters)) as events:
            return any(events)

    def follow(
        self, start: Callable[[], Iterator[Any]], deadline: Deadline, *, longest_silence: float | None = None
    ) -> Iterator[Mapping[str, Any]]:
        """Yield the events of the pull, push or build that `start` begins. Leaving early cancels it.

        Raise TimedOut if no event comes for `longest_silence` seconds.
        """
        responses: list[requests.Response] = []
        silent_since = time.monotonic()

        def record(response: requests.Response, **_: object) -> None:
            responses.append(response)

        def check() -> None:
            deadline.check()
            self.watchdog.check()
            if longest_silence and time.monotonic() - silent_since > longest_silence:
                raise TimedOut(f"nothing has moved for {format_seconds(longest_silence)}")

        self.api.hooks["response"].append(record)
        self.api.is_following = True
        try:
            for event in iterate_in_background(start, check):
                yield event
                silent_since = time.monotonic()
        finally:
            self.api.is_following = False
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
        stage_mount = mounts.bind(stage_folder, "/stage")
        with mounts.as_engine_takes_them([stage_mount], is_podman=self.features.is_podman) as api_mounts:
            container = self.api.create_container(
                image,
                entrypoint=["/bin/sh", "-c", _RESTORE_OWNERSHIP_SCRIPT],
                user="0:0",
                labels={OWNER_LABEL: owner_name},
                host_config=self.api.create_host_config(mounts=api_mounts, network_mode="none"),
            )["Id"]
            try:
                self.api.start(container)
                self.api.wait(container, timeout=_RESTORE_OWNERSHIP_SECONDS)
            finally:
                self.remove(container)


def _hang_up(response: requests.Response) -> None:
    # Any of these errors means that the connection is closed already.
    with suppress(OSError, ValueError, AttributeError):
        descriptor = os.dup(response.raw.fileno())
        with socket.socket(fileno=descriptor) as connection:
            connection.shutdown(socket.SHUT_RDWR)


def _connection_fault(endpoint: Endpoint, error: BaseException) -> NodeFault:
    problem = f"no Docker engine answers at {endpoint}: {_describe_cause(error)}"
    hint = "Start one, or run without containers: --runtime host. See: ci-lib doctor"
    cause = _root_cause(error)
    if isinstance(cause, PermissionError):
        return PermissionDenied(problem, hint=hint)
    # An engine that was stopped takes its socket with it.
    has_stopped = isinstance(cause, FileNotFoundError) and endpoint.is_socket_of_installed_engine()
    is_address_wrong = isinstance(cause, _WRONG_ADDRESS_ERRORS) or endpoint.is_other_file_than_socket()
    if is_address_wrong and not has_stopped:
        return SetupFault(problem, hint=hint)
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
