"""Which replies make a post try again, and after how long."""

import threading

import pytest
import requests

from ci_lib.lifecycle.posting import Patience, PostFailed, post_json
from tests.support.github import Reply, secondary_limit


def post_to_webhook(github):
    post_json(f"{github.url}/hook/secret-part", {"text": "hello"}, headers={}, patience=Patience(300))


@pytest.mark.parametrize(
    ("outages", "expected_pauses"),
    [
        ([], []),
        ([502, 502], [1, 4]),
        ([429], [60]),
        ([secondary_limit()] * 4, [60] * 4),
        ([secondary_limit(headers={"Retry-After": "200"})], [200]),
        ([Reply(429, headers={"Retry-After": "1.5"})], [1.5]),
        ([Reply(429, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "7"})], [7]),
        ([Reply(503, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"})], [1]),
        ([Reply(503, headers={"Retry-After": "9" * 5000})], [1]),
    ],
)
def test_a_post_outlasts_a_short_outage(github, pauses, outages, expected_pauses):
    github.outages = list(outages)

    post_to_webhook(github)

    assert github.messages == ["hello"]
    assert pauses == expected_pauses


@pytest.mark.parametrize(("status", "expected_pauses"), [(503, [1, 4]), (404, []), (403, [])])
def test_an_outage_gets_three_attempts_and_a_refusal_only_one(github, pauses, status, expected_pauses):
    github.outages = [status] * 3

    with pytest.raises(PostFailed, match=f"HTTP {status}"):
        post_to_webhook(github)

    assert github.messages == []
    assert pauses == expected_pauses


def test_no_answer_is_tried_again_and_reported_without_the_url(github, pauses, monkeypatch):
    def fail_to_connect(_method, url, **_):
        raise requests.ConnectionError(url)

    monkeypatch.setattr(requests, "request", fail_to_connect)

    with pytest.raises(PostFailed, match="did not answer") as failure:
        post_to_webhook(github)

    assert "secret-part" not in str(failure.value)
    assert pauses == [1, 4]


def test_a_rate_limit_that_never_ends_uses_up_the_patience(github, pauses):
    github.outages = [429] * 100

    with pytest.raises(PostFailed, match="takes no request for 1m"):
        post_to_webhook(github)

    assert sum(pauses) == 300


def test_a_reply_that_never_ends_is_given_up(github, pauses, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(requests, "request", lambda *_, **__: ended.wait())
    monkeypatch.setattr("ci_lib.lifecycle.posting._TIMEOUT_SECONDS", 0.01)

    with pytest.raises(PostFailed, match="did not answer"):
        post_to_webhook(github)
    ended.set()
