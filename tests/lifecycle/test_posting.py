"""Which replies make a post try again, and after how long."""

import io

import pytest
import requests

from ci_lib.lifecycle.posting import PostFailed, post_json


@pytest.fixture
def pauses(monkeypatch):
    """Return a list that gets the length of each pause, in place of sleeping."""
    seconds = []
    monkeypatch.setattr("time.sleep", seconds.append)
    return seconds


def post_to_webhook(github):
    post_json(f"{github.url}/hook/secret-part", {"text": "hello"}, headers={})


@pytest.mark.parametrize(
    ("outages", "expected_pauses"),
    [
        ([], []),
        ([429], [1]),
        ([502, 502], [1, 4]),
        # The fake's 403 is a rate limit, which asks for a pause of one second.
        ([403, 403], [1, 1]),
    ],
)
def test_a_post_outlasts_a_short_outage(github, pauses, outages, expected_pauses):
    github.outages = list(outages)

    post_to_webhook(github)

    assert github.messages == ["hello"]
    assert pauses == expected_pauses


@pytest.mark.parametrize(("status", "expected_pauses"), [(503, [1, 4]), (404, [])])
def test_an_outage_gets_three_attempts_and_a_refusal_only_one(github, pauses, status, expected_pauses):
    github.outages = [status] * 3

    with pytest.raises(PostFailed, match=f"HTTP {status}"):
        post_to_webhook(github)

    assert github.messages == []
    assert pauses == expected_pauses


def test_no_answer_is_tried_again_and_reported_without_the_url(github, pauses, monkeypatch):
    def fail_to_connect(url, **_):
        raise requests.ConnectionError(url)

    monkeypatch.setattr(requests, "post", fail_to_connect)

    with pytest.raises(PostFailed, match="did not answer") as failure:
        post_to_webhook(github)

    assert "secret-part" not in str(failure.value)
    assert pauses == [1, 4]


@pytest.mark.parametrize("retry_after", ["9" * 5000, "Wed, 21 Oct 2026 07:28:00 GMT"], ids=["huge", "date"])
def test_a_pause_that_is_no_plain_number_of_seconds_is_replaced_by_the_usual_ones(
    github, pauses, monkeypatch, retry_after
):
    reply = requests.Response()
    reply.status_code = 503
    reply.raw = io.BytesIO()
    reply.headers["Retry-After"] = retry_after
    monkeypatch.setattr(requests, "post", lambda url, **_: reply)

    with pytest.raises(PostFailed, match="HTTP 503"):
        post_to_webhook(github)

    assert pauses == [1, 4]
