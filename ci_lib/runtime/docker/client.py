"""The SDK's client, changed so that every request has a time limit and none holds up a run that is stopping."""

from contextlib import suppress
from functools import partial
from typing import Any

import docker
import docker.errors
import requests
from docker.utils import kwargs_from_env

from ci_lib.runtime.docker.endpoint import Endpoint
from ci_lib.runtime.docker.liveness import HangDetector
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import StopSignal

_REQUEST_SECONDS = 120
# After a signal, a request that starts a stage's work may take this long to be answered.
_STARTING_GRACE_SECONDS = 3


class Client(docker.APIClient):
    def __init__(self, endpoint: Endpoint, stop: StopSignal, *, is_clearing_up: bool) -> None:
        self._endpoint = endpoint
        self._stop = stop
        self._is_clearing_up = is_clearing_up
        self._engine_version: dict[str, Any] | None = None
        # While this is set, answers may take any time. Whoever sets it must limit the wait.
        self.is_following = False
        super().__init__(timeout=_REQUEST_SECONDS, **kwargs_from_env(endpoint.environment()))

    def version(self, api_version: bool = True) -> dict[str, Any]:
        """Return the engine's version. The SDK asks for it on connecting, and Podman is slow to answer again."""
        if self._engine_version is None:
            self._engine_version = super().version(api_version)
        return self._engine_version

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if options.get("timeout") is None and not self.is_following:
            options["timeout"] = self.timeout
        hang_detector = HangDetector(self._endpoint, self._stop)
        # A request that begins after the signal is part of clearing up.
        must_finish = self._is_clearing_up or self._stop.signal is not None or request.method == "DELETE"

        def check() -> None:
            if not must_finish:
                self._stop.check(_STARTING_GRACE_SECONDS)
            hang_detector.check()

        response = call_in_background(partial(super().send, request, **options), check)
        _raise_podmans_error(response)
        return response

    def _set_auth_headers(self, headers: dict[str, str]) -> None:
        """Send no logins with a build. The SDK would ask every credential helper, and fail if any one of them does."""


def _raise_podmans_error(response: requests.Response) -> None:
    """Raise the error of a transfer that failed at once, which Podman words in a form that the SDK cannot read."""
    if response.ok:
        return
    with suppress(ValueError, KeyError, TypeError):
        explanation = response.json()["error"]
        raise docker.errors.APIError(response.reason, response, explanation)
