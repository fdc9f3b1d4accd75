"""Reads and sets the statuses of one commit, through GitHub's REST API."""

import time
from contextlib import suppress
from http import HTTPStatus

from pydantic import BaseModel, ValidationError

from ci_lib.lifecycle.posting import Patience, PostFailed, Refused, post_json, request_once

_STATUSES_PER_PAGE = 100
_MOST_PAGES = 20
# GitHub allows about 80 posts a minute, and other builds post too.
_MOST_POSTS_PER_MINUTE = 60
_MINUTE = 60
_LONGEST_EXPLANATION = 300


class StatusRejected(PostFailed):
    """GitHub has refused this one status, as it does after 1,000 of one context. It may well take the others."""


class CommitStatus(BaseModel, frozen=True):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _CombinedStatus(BaseModel):
    statuses: list[CommitStatus]


class _ErrorDetail(BaseModel):
    message: str = ""


class _ErrorReply(BaseModel):
    message: str = ""
    errors: list[_ErrorDetail | str] | str = []

    def explanation(self) -> str:
        details = [self.errors] if isinstance(self.errors, str) else self.errors
        texts = [detail if isinstance(detail, str) else detail.message for detail in details]
        return ": ".join(text for text in [self.message, *texts] if text)


class CommitStatuses:
    """The statuses of a commit. `repository_url` is the repository's address in the API."""

    def __init__(self, repository_url: str, commit: str, token: str, patience: Patience) -> None:
        self._repository_url = repository_url
        self._commit = commit
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        self._patience = patience
        self._post_times: list[float] = []

    def latest(self) -> dict[str, CommitStatus]:
        """Return the latest status of each context, as far as GitHub tells them at the first try."""
        url = f"{self._repository_url}/commits/{self._commit}/status?per_page={_STATUSES_PER_PAGE}"
        statuses: dict[str, CommitStatus] = {}
        with suppress(PostFailed, ValidationError):
            for number in range(1, _MOST_PAGES + 1):
                reply = request_once("GET", f"{url}&page={number}", self._headers)
                page = _CombinedStatus.model_validate_json(reply.content).statuses
                statuses |= {status.context: status for status in page}
                if len(page) < _STATUSES_PER_PAGE:
                    break
        return statuses

    def set(self, status: CommitStatus) -> None:
        """Set a status, or raise PostFailed with GitHub's reason."""
        self._keep_below_rate_limit()
        url = f"{self._repository_url}/statuses/{self._commit}"
        try:
            post_json(url, status.model_dump(exclude_none=True), self._headers, self._patience)
        except Refused as refusal:
            raise _explained(refusal) from None

    def _keep_below_rate_limit(self) -> None:
        if len(self._post_times) == _MOST_POSTS_PER_MINUTE:
            seconds_since_first = time.monotonic() - self._post_times[0]
            time.sleep(max(0, _MINUTE - seconds_since_first))
            del self._post_times[0]
        self._post_times.append(time.monotonic())


def _explained(refusal: Refused) -> PostFailed:
    problem = str(refusal)
    with suppress(ValidationError):
        explanation = _ErrorReply.model_validate_json(refusal.reply.content).explanation()
        if explanation:
            problem += f" ({' '.join(explanation.split())[:_LONGEST_EXPLANATION]})"
    if refusal.reply.status_code == HTTPStatus.UNPROCESSABLE_ENTITY:
        return StatusRejected(problem)
    if refusal.reply.status_code == HTTPStatus.UNAUTHORIZED:
        problem += ". The token is wrong, or has expired, as that of a GitHub App does after an hour"
    return PostFailed(problem)
