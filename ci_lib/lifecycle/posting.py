"""Posts JSON to a web service, and tries again if the service is briefly down or limits the rate of requests.

requests and tenacity are imported on first use, because most runs post nothing.
"""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import requests
    import tenacity

_MAX_ATTEMPTS = 3
_TIMEOUT_SECONDS = 15
_FIRST_PAUSE_SECONDS = 1
_PAUSE_GROWTH = 4
_LONGEST_PAUSE_SECONDS = 60


class PostFailed(Exception):
    """The service did not accept the request. The message never holds the URL, which may be a secret."""


class _TransientFailure(PostFailed):
    """Another attempt may succeed. `retry_after` is the pause in seconds that the service asked for, if it did."""

    def __init__(self, problem: str, retry_after: int | None = None) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def post_json(url: str, body: Mapping[str, str], headers: Mapping[str, str]) -> None:
    """Post `body` to `url`. Raise PostFailed if the service refuses it, or if every attempt fails."""
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TransientFailure),
        wait=_seconds_until_next_attempt,
        stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
        reraise=True,
    )
    retrying(_post_once, url, body, headers)


def _seconds_until_next_attempt(state: "tenacity.RetryCallState") -> float:
    assert state.outcome
    failure = state.outcome.exception()
    if isinstance(failure, _TransientFailure) and failure.retry_after is not None:
        return min(failure.retry_after, _LONGEST_PAUSE_SECONDS)
    pauses_so_far = state.attempt_number - 1
    return float(_FIRST_PAUSE_SECONDS * _PAUSE_GROWTH**pauses_so_far)


def _post_once(url: str, body: Mapping[str, str], headers: Mapping[str, str]) -> None:
    import requests

    try:
        # Without an `auth` of its own, requests would put a login from ~/.netrc in place of the token.
        reply = requests.post(url, json=body, headers=headers, timeout=_TIMEOUT_SECONDS, auth=lambda request: request)
    except (requests.RequestException, ValueError) as error:
        raise _TransientFailure(f"the server did not answer ({type(error).__name__})") from None

    # After a 301, as for a renamed repository, the request has become a GET that sets nothing.
    is_accepted = reply.ok and reply.request.method == "POST"
    if not is_accepted:
        raise _failure_for(reply)


def _failure_for(reply: "requests.Response") -> PostFailed:
    if reply.ok:
        problem = "the address has moved, so the configuration needs the new one"
    else:
        problem = f"HTTP {reply.status_code} {reply.reason}"

    # The header is read whatever the status is, because a rate limit can also come as a 403.
    retry_after = reply.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]{1,9}", retry_after):
        return _TransientFailure(problem, int(retry_after))

    is_server_error = reply.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
    if is_server_error or reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        return _TransientFailure(problem)
    return PostFailed(problem)
