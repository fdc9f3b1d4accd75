"""Posts JSON to a web service, and tries again if the service is briefly down or limits the rate of requests.

requests and tenacity are imported on first use, because most runs post nothing.
"""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING

from ci_lib.errors import TimedOut
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline, format_seconds

if TYPE_CHECKING:
    import requests

_MAX_ATTEMPTS = 3
_TIMEOUT_SECONDS = 15
_FIRST_PAUSE_SECONDS = 1
_PAUSE_GROWTH = 4
# GitHub asks for a minute where it names no time.
_UNSTATED_LIMIT_SECONDS = 60
_SECONDS = re.compile(r"[0-9]{1,10}(\.[0-9]{1,9})?")
# A larger number of seconds is no duration, but a time since 1970.
_LONGEST_DURATION = 10**9


class PostFailed(Exception):
    """The service did not accept the request. The message never holds the URL, which may be a secret."""


class Refused(PostFailed):
    """The service has refused the request, and would do so again. Its `reply` may repeat the URL."""

    def __init__(self, reply: "requests.Response") -> None:
        super().__init__(_status_line(reply))
        self.reply = reply


class Outage(PostFailed):
    """The service is down, so another attempt may succeed."""


class RateLimited(PostFailed):
    """The service takes no request for so many `seconds`."""

    def __init__(self, reply: "requests.Response", seconds: float) -> None:
        super().__init__(f"{_status_line(reply)}, and it takes no request for {format_seconds(seconds)}")
        self.seconds = seconds


@dataclass
class Patience:
    """How many more `seconds` a series of posts may wait for rate limits. `on_wait` is told of each wait."""

    seconds: float
    on_wait: Callable[[RateLimited], None] = lambda _: None

    def wait_out(self, limit: RateLimited) -> None:
        """Wait until the limit has passed, or raise it at once if that would take too long."""
        if limit.seconds > self.seconds:
            raise limit
        self.on_wait(limit)
        self.seconds -= limit.seconds
        time.sleep(limit.seconds)


def post_json(url: str, body: Mapping[str, str], headers: Mapping[str, str], patience: Patience) -> None:
    """Post `body` to `url`. Raise PostFailed if the service refuses it, or if every attempt fails."""
    import tenacity

    outlasting_outage = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Outage),
        wait=tenacity.wait_exponential(multiplier=_FIRST_PAUSE_SECONDS, exp_base=_PAUSE_GROWTH),
        stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
        reraise=True,
    )
    while True:
        try:
            outlasting_outage(request_once, "POST", url, headers, body)
        except RateLimited as limit:
            patience.wait_out(limit)
        else:
            return


def request_once(
    method: str, url: str, headers: Mapping[str, str], body: Mapping[str, str] | None = None
) -> "requests.Response":
    """Return the reply to one request, or raise PostFailed unless the service has accepted it."""
    import requests

    def send() -> requests.Response:
        # Without an `auth` of its own, requests would put a login from ~/.netrc in place of the token.
        return requests.request(
            method, url, json=body, headers=headers, timeout=_TIMEOUT_SECONDS, auth=lambda request: request
        )

    try:
        # The timeout of requests is for each read, so it does not end a reply that trickles in.
        reply = call_in_background(send, Deadline(seconds=2 * _TIMEOUT_SECONDS).check)
    except (requests.RequestException, ValueError, TimedOut) as error:
        raise Outage(f"the server did not answer ({type(error).__name__})") from None
    if not reply.ok:
        raise _failure_for(reply)
    # After a 301, as for a renamed repository, a POST has become a GET that sets nothing.
    if reply.request.method != method:
        raise PostFailed("the address has moved, so the configuration needs the new one")
    return reply


def _failure_for(reply: "requests.Response") -> PostFailed:
    stated_seconds = _stated_wait(reply)
    if stated_seconds is not None:
        # A time that has just passed must not make the requests follow each other at once.
        return RateLimited(reply, max(stated_seconds, _FIRST_PAUSE_SECONDS))
    # Only its text tells a rate limit that comes as a 403 from a missing permission.
    is_forbidden_by_limit = reply.status_code == HTTPStatus.FORBIDDEN and "rate limit" in reply.text.lower()
    if is_forbidden_by_limit or reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        return RateLimited(reply, _UNSTATED_LIMIT_SECONDS)
    if reply.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Outage(_status_line(reply))
    return Refused(reply)


def _stated_wait(reply: "requests.Response") -> float | None:
    """Return the seconds for which the reply's headers ask to be left alone, if they do."""
    if reply.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        return None
    # A time counts by the server's clock, from which an agent's may differ.
    now = _timestamp(reply.headers.get("Date", "")) or time.time()
    retry_after = reply.headers.get("Retry-After", "")
    if _SECONDS.fullmatch(retry_after):
        return float(retry_after)
    retry_time = _timestamp(retry_after)
    if retry_time is not None:
        return retry_time - now

    reset = reply.headers.get("X-RateLimit-Reset", "")
    if reply.headers.get("X-RateLimit-Remaining") != "0" or not _SECONDS.fullmatch(reset):
        return None
    # GitHub gives the time of the reset, and other services the seconds until then.
    if float(reset) < _LONGEST_DURATION:
        return float(reset)
    # Both times are cut to whole seconds.
    return float(reset) - now + 1


def _timestamp(http_date: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(http_date).timestamp()
    except ValueError:
        return None


def _status_line(reply: "requests.Response") -> str:
    return f"HTTP {reply.status_code} {reply.reason}"
