"""A stand-in for GitHub's commit statuses and for a chat webhook, on loopback. It follows GitHub's REST reference."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from email.utils import formatdate
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

TOKEN = "not-a-real-github-token"

_WEBHOOK_PATH = "/hook/secret-part"
_STATUS_PATH = re.compile("/repos/owner/project/statuses/(?P<commit>[0-9a-f]{40})")
_COMBINED_STATUS_PATH = re.compile("/repos/owner/project/commits/(?P<commit>[0-9a-f]{40})/status")
_STATUS_KEYS = {"state", "context", "description", "target_url"}
_STATES = ("error", "failure", "pending", "success")
_MAX_DESCRIPTION_LENGTH = 140
# GitHub refuses the characters that take four bytes in UTF-8.
_HIGHEST_CHARACTER = "\uffff"
_MOST_STATUSES_PER_CONTEXT = 1000
_MOST_POSTS_PER_MINUTE = 80
_DEFAULT_PAGE_SIZE = 30
_LARGEST_PAGE_SIZE = 100


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


def secondary_limit(status=HTTPStatus.FORBIDDEN, headers=None):
    return Reply(status, {"message": "You have exceeded a secondary rate limit."}, headers or {})


def _invalid(problem):
    errors = [{"resource": "Status", "code": "custom", "message": problem}]
    return Reply(HTTPStatus.UNPROCESSABLE_ENTITY, {"message": "Validation Failed", "errors": errors})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(None)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        self._answer(json.loads(self.rfile.read(length)))

    def _answer(self, body):
        with self.server.lock:
            reply = self.server.receive(self.path, self.headers, body)
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply.body).encode())

    def date_time_string(self, _timestamp=None):
        return formatdate(self.server.now(), usegmt=True)

    def log_message(self, *_):
        pass


class GitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        # Each accepted status is a tuple of its commit, its context and its state.
        self.statuses = []
        # These are the texts that the webhook received.
        self.messages = []
        # A test puts replies or HTTP statuses here. They answer the next posts, the last one first.
        self.outages = []
        # A test that skips its pauses adds them here, so that they pass for the server.
        self.clock_offset = 0
        # Until this time the hourly limit is used up.
        self.limited_until = 0
        # This counts the requests that a rate limit has refused.
        self.limited_requests = 0
        self._bodies = {}
        self._post_times = []

    def now(self):
        return time.time() + self.clock_offset

    def receive(self, path, headers, body):
        """Return the reply to a request. It is a POST if it has a body."""
        if self.outages and body is not None:
            outage = self.outages.pop()
            return outage if isinstance(outage, Reply) else Reply(outage)
        if path == _WEBHOOK_PATH and body is not None:
            self.messages.append(body["text"])
            return Reply(HTTPStatus.OK)
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(HTTPStatus.UNAUTHORIZED, {"message": "Bad credentials"})
        limit = self._rate_limit(is_post=body is not None)
        if limit:
            self.limited_requests += 1
            return limit

        url = urlsplit(path)
        if body is None and (match := _COMBINED_STATUS_PATH.fullmatch(url.path)):
            return self._combined_status(match["commit"], parse_qs(url.query))
        if body is not None and (match := _STATUS_PATH.fullmatch(path)):
            return self._create_status(match["commit"], body)
        return Reply(HTTPStatus.NOT_FOUND, {"message": "Not Found"})

    def _rate_limit(self, is_post):
        if self.now() < self.limited_until:
            headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(self.limited_until))}
            return Reply(HTTPStatus.FORBIDDEN, {"message": "API rate limit exceeded"}, headers)
        recent_posts = [posted for posted in self._post_times if posted > self.now() - 60]
        if is_post and len(recent_posts) >= _MOST_POSTS_PER_MINUTE:
            return secondary_limit()
        return None

    def _create_status(self, commit, body):
        if not _is_valid_status(body):
            return _invalid("The status is not valid.")
        if sum(status[:2] == (commit, body["context"]) for status in self.statuses) >= _MOST_STATUSES_PER_CONTEXT:
            return _invalid("This SHA and context has reached the maximum number of statuses.")
        self._post_times.append(self.now())
        self.statuses.append((commit, body["context"], body["state"]))
        self._bodies[commit, body["context"]] = {"id": len(self.statuses), "target_url": None, **body}
        return Reply(HTTPStatus.CREATED, self._bodies[commit, body["context"]])

    def _combined_status(self, commit, query):
        keys = [(commit, context) for context in self.latest(commit)]
        statuses = [self._bodies[key] for key in keys if key in self._bodies]
        page_size = min(int(query.get("per_page", [_DEFAULT_PAGE_SIZE])[0]), _LARGEST_PAGE_SIZE)
        start = (int(query.get("page", [1])[0]) - 1) * page_size
        return Reply(HTTPStatus.OK, {"total_count": len(statuses), "statuses": statuses[start : start + page_size]})

    def description(self, commit, context):
        return self._bodies[commit, context]["description"]

    def latest(self, commit):
        """Return the last state of each context of a commit."""
        return {context: state for sha, context, state in self.statuses if sha == commit}


def _is_valid_status(body):
    description = body.get("description", "")
    return (
        body.keys() <= _STATUS_KEYS
        and body.get("state") in _STATES
        and len(description) <= _MAX_DESCRIPTION_LENGTH
        and all(character <= _HIGHEST_CHARACTER for character in description)
        and re.match("https?://", body.get("target_url", "https://")) is not None
    )


@pytest.fixture
def github():
    with GitHub() as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        yield server
        server.shutdown()
        thread.join()
