"""Asking a server again and again, for hours, through its restarts."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from ci_lib.jenkins.client.connection import Unavailable, pause

T = TypeVar("T")

OUTAGE_SECONDS = 600.0
_SHORTEST_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 3.0
_REST_GROWTH = 1.5


class Poller:
    """Paces a series of reads. The rests between them grow while the server has no news."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._rest_seconds = _SHORTEST_REST_SECONDS

    def ask(self, read: Callable[[], T]) -> T:
        """Return `read()`, trying again for `OUTAGE_SECONDS` while the server is unavailable."""
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            stop=tenacity.stop_after_delay(OUTAGE_SECONDS),
            after=self._warn_of_first_failure,
            sleep=lambda _: self.rest(),
            reraise=True,
        )
        return attempts(read)

    def rest(self, *, had_news: bool = False) -> None:
        if had_news:
            self._rest_seconds = _SHORTEST_REST_SECONDS
        else:
            self._rest_seconds = min(self._rest_seconds * _REST_GROWTH, _LONGEST_REST_SECONDS)
        pause(self._rest_seconds)

    def _warn_of_first_failure(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            self._note(f"Warning: {state.outcome.exception()}. Still trying.")
