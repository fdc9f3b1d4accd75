"""Tells an engine that is frozen from one that is merely slow, so that no wait on it is endless."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from weakref import WeakSet

import docker
import docker.errors
import requests
import urllib3
from docker.constants import MINIMUM_DOCKER_API_VERSION

from ci_lib.runtime.docker.endpoint import Endpoint
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline, StopSignal

CONNECTION_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)

# After work has failed or timed out, an engine counts as frozen if it does not answer a ping in this time.
_ALIVE_PING_SECONDS = 20
# A run stops within five seconds of a signal. It waits for a request this long before it pings the engine,
# and then this long for the ping's answer.
_STOPPING_WAIT_SECONDS = 1
_STOPPING_PING_SECONDS = 3
# An engine that answers pings may still hang in one request. A run that is stopping gives it this long.
_STOPPING_REQUEST_SECONDS = 20
# A stage's own load can make the engine very slow, and a wrong verdict would throw hours of work away.
_WATCH_INTERVAL_SECONDS = 60
_WATCH_PING_SECONDS = 300


def is_alive(endpoint: Endpoint, stop: StopSignal) -> bool:
    return call_in_background(partial(answers_ping, endpoint, _ALIVE_PING_SECONDS), stop.check)


def answers_ping(endpoint: Endpoint, seconds: float) -> bool:
    return _ping_error(endpoint, seconds) is None


def _ping_error(endpoint: Endpoint, seconds: float) -> Exception | None:
    # The ping takes a new connection, since an engine that is shutting down still serves the old ones.
    try:
        client = docker.from_env(version=MINIMUM_DOCKER_API_VERSION, environment=endpoint.environment())
        with closing(client):
            client.api.get(f"{client.api.base_url}/_ping", timeout=seconds)
    except (*CONNECTION_ERRORS, ValueError) as error:
        return error
    return None


class HangDetector:
    """Keeps a hung engine from holding up a run that is stopping. One that is merely slow may finish clearing up."""

    # All detectors share this, so that a run spends the time to find out only once.
    _runs_with_hung_engine: "WeakSet[StopSignal]" = WeakSet()

    def __init__(self, endpoint: Endpoint, stop: StopSignal) -> None:
        self._endpoint = endpoint
        self._stop = stop
        self._started_at = time.monotonic()
        self._pinged_at = self._started_at

    def check(self) -> None:
        """Raise ConnectionError if the run is stopping and the engine hangs."""
        if self._is_ping_due():
            if self._has_waited_too_long() or not answers_ping(self._endpoint, _STOPPING_PING_SECONDS):
                self._runs_with_hung_engine.add(self._stop)
            self._pinged_at = time.monotonic()
        if self._stop in self._runs_with_hung_engine:
            raise ConnectionError("it hangs")

    def _is_ping_due(self) -> bool:
        if not self._stop.signal or self._stop in self._runs_with_hung_engine:
            return False
        return time.monotonic() - self._pinged_at > _STOPPING_WAIT_SECONDS

    def _has_waited_too_long(self) -> bool:
        waited_since_signal = min(self._stop.age, time.monotonic() - self._started_at)
        return waited_since_signal > _STOPPING_REQUEST_SECONDS


class Watchdog:
    """Pings the engine now and then. Work that is silent for hours looks just like an engine that has frozen."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._has_ended = threading.Event()
        self._is_engine_frozen = False

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield
        finally:
            self._has_ended.set()

    def guard(self, deadline: Deadline) -> Deadline:
        """Return a deadline that also raises ConnectionError once the engine has frozen."""
        return _GuardedDeadline(deadline, self)

    def check(self) -> None:
        if self._is_engine_frozen:
            raise ConnectionError("it hangs")

    def _watch(self) -> None:
        while not self._has_ended.wait(_WATCH_INTERVAL_SECONDS):
            # An engine that refuses connections has closed the old ones too, which ends every wait by itself.
            if isinstance(_ping_error(self._endpoint, _WATCH_PING_SECONDS), requests.Timeout):
                self._is_engine_frozen = True
                return


class _GuardedDeadline(Deadline):
    def __init__(self, deadline: Deadline, watchdog: Watchdog) -> None:
        super().__init__(deadline.stop)
        self._deadline = deadline
        self._watchdog = watchdog

    def check(self) -> None:
        self._deadline.check()
        self._watchdog.check()

    def paused(self, seconds: float | None = None) -> AbstractContextManager[Deadline]:  # type: ignore[override]
        return self._deadline.paused(seconds)
