"""A stand-in for GitHub's commit statuses and for a chat webhook, on loopback. It follows GitHub's REST reference."""

import json
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "not-a-real-github-token"

_WEBHOOK_PATH = "/hook/secret-part"
_STATUS_PATH = re.compile("/repos/owner/project/statuses/(?P<commit>[0-9a-f]{40})")
_STATUS_KEYS = {"state", "context", "description", "target_url"}
_STATES = ("error", "failure", "pending", "success")
_MAX_DESCRIPTION_LENGTH = 140
# GitHub refuses the characters that take four bytes in UTF-8.
_HIGHEST_CHARACTER = "\uffff"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = json.loads(self.rfile.read(length))
        status = self.server.receive(self.path, self.headers, body)
        self.send_response(status)
        if status == HTTPStatus.FORBIDDEN:
            self.send_header("Retry-After", "1")
        self.end_headers()

    def log_message(self, *_):
        pass


class GitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Each accepted status is a tuple of its commit, its context and its state.
        self.statuses = []
        # These are the texts that the webhook received.
        self.messages = []
        # A test puts HTTP statuses here. They answer the next requests, the last one first.
        self.outages = []

    def receive(self, path, headers, body):
        """Record a POST if it is valid, and return the HTTP status of the answer."""
        if self.outages:
            return self.outages.pop()
        if path == _WEBHOOK_PATH:
            self.messages.append(body["text"])
            return HTTPStatus.OK
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return HTTPStatus.UNAUTHORIZED
        match = _STATUS_PATH.fullmatch(path)
        if not match:
            return HTTPStatus.NOT_FOUND
        if not _is_valid_status(body):
            return HTTPStatus.UNPROCESSABLE_ENTITY
        self.statuses.append((match["commit"], body["context"], body["state"]))
        return HTTPStatus.CREATED

    def latest(self, commit):
        """Return the last state of each context of a commit."""
        return {context: state for sha, context, state in self.statuses if sha == commit}


def _is_valid_status(body):
    description = body.get("description", "")
    return (
        body.keys() <= _STATUS_KEYS
        and body["state"] in _STATES
        and len(description) <= _MAX_DESCRIPTION_LENGTH
        and all(character <= _HIGHEST_CHARACTER for character in description)
    )


@pytest.fixture
def github():
    with GitHub() as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        yield server
        server.shutdown()
        thread.join()
