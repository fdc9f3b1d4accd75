"""A stand-in for GitHub's commit statuses and for a chat webhook, on loopback. It follows GitHub's REST reference."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "not-a-real-github-token"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(status := self.server.package_input(self.path, self.headers, body))
        if status == 403:
            self.send_header("Retry-After", "1")
        self.end_headers()

    def log_message(self, *_):
        pass


class GitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.statuses, self.messages, self.outages = [], [], []

    def package_input(self, path, headers, body):
        if self.outages:
            return self.outages.pop()
        if path == "/hook/secret-part":
            self.messages.append(body["text"])
            return 200
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401
        if not (found := re.fullmatch("/repos/owner/project/statuses/([0-9a-f]{40})", path)):
            return 404
        description = body.get("description", "")
        if body["state"] not in ("error", "failure", "pending", "success") or len(description) > 140:
            return 422
        if max(description, default="") > "\uffff" or body.keys() - {"state", "context", "description", "target_url"}:
            return 422
        self.statuses.append((found[1], body["context"], body["state"]))
        return 201

    def latest(self, commit):
        return {context: state for sha, context, state in self.statuses if sha == commit}


@pytest.fixture
def github():
    with GitHub() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
