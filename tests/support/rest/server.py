"""The fake Jenkins' HTTP side: logins, crumbs and injected faults."""

import base64
import contextlib
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote

from tests.support.rest.api import Api
from tests.support.rest.replies import as_json, error
from tests.support.rest.scanning import LOCAL_GIT
from tests.support.rest.state import FOLDER, MULTIBRANCH, PIPELINE, Job, Run

USER = "maintainer"
TOKEN = "11fa4e70c0ffee5ec2e7"
PASSWORD = "a-pa55word"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def form(self):
        if self.headers.get("Content-Type") != "application/x-www-form-urlencoded":
            return {}
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


@dataclass
class _Fault:
    """A fault that a test has injected. See `FakeJenkins.inject`."""

    text: str
    act: object
    times: int
    after: int
    matched_requests: int = 0

    def strikes(self, request):
        """Count the request if it matches, and return whether it is one of those to spoil."""
        if self.text not in request.path:
            return False
        self.matched_requests += 1
        return self.after < self.matched_requests <= self.after + self.times


class FakeJenkins(Api):
    """The server. It answers on a free port while it is used as a context manager, under the path `context`."""

    def __init__(self, context="/jenkins/"):
        super().__init__()
        self.requests = []
        # On a public server, anyone may read.
        self.public = False
        # On a read-only server, even the user may only read.
        self.read_only = False
        # Each session's cookie leads to its crumb. With None, the server issues no crumbs.
        self.crumbs = {}
        self._context = context
        self._faults = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.jenkins = self
        self.url = f"http://127.0.0.1:{self._http.server_port}{context}"
        self.variables = {"JENKINS_URL": self.url, "JENKINS_USER": USER, "JENKINS_TOKEN": TOKEN, **LOCAL_GIT}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def job(self, path, config=None):
        """Return the job, which is created with its folders if need be. A branch's path is like `a/feature%2Fx`."""
        names = tuple(path.split("/"))
        for depth in range(1, len(names)):
            holds_a_branch = "%" in names[depth]
            kind = MULTIBRANCH if holds_a_branch else FOLDER
            self.jobs.setdefault(names[:depth], Job(f"<{kind}/>"))
        job = self.jobs.setdefault(names, Job(f"<{PIPELINE}/>"))
        if config:
            job.config = config
        return job

    def add(self, job_path, run):
        """Serve a Run, and return its URL."""
        self.job(job_path).add(run)
        job_part = "".join(f"job/{quote(name)}/" for name in job_path.split("/"))
        return f"{self.url}{job_part}{run.number}/"

    def publish(self, job_path, build):
        """Serve a build of the simulator, and return its URL."""
        files = [path for path in build.artifacts.rglob("*") if path.is_file()]
        artifacts = {str(path.relative_to(build.artifacts)): path for path in files}
        return self.add(job_path, Run(build.result, build.log, artifacts, number=build.number))

    def inject(self, text, act, times=1, after=0):
        """Spoil `times` of the requests whose path holds `text`, once `after` of them have been answered.

        `act` is the HTTP status to answer with, or a function that turns the right reply into the one to send.
        """
        self._faults.append(_Fault(text, act, times, after))

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if not fault.strikes(request):
                    continue
                if isinstance(fault.act, int):
                    return error(fault.act)
                return fault.act(self._right_reply(request))
            return self._right_reply(request)

    def _right_reply(self, request):
        if not request.path.startswith(self._context):
            return error(404)
        if refusal := self._refusal(request):
            return refusal
        parts = request.path.removeprefix(self._context).split("/")
        if parts == ["crumbIssuer", "api", "json"] and self.crumbs is not None:
            return self._issue_crumb(request)
        return self.route(request, parts)

    def _issue_crumb(self, request):
        session = f"JSESSIONID={uuid.uuid4().hex}"
        crumb = uuid.uuid4().hex
        self.crumbs[session] = crumb
        reply = as_json(request, {"crumb": crumb, "crumbRequestField": "Jenkins-Crumb"})
        reply.headers["Set-Cookie"] = f"{session}; Path={self._context}"
        return reply

    def _refusal(self, request):
        """Return the reply that turns the request away, or None if it is allowed."""
        login = _login_in(request)
        if login not in (None, f"{USER}:{TOKEN}", f"{USER}:{PASSWORD}"):
            return error(401, "Invalid password/token")
        is_open_to_all = self.public and request.method == "GET"
        if login is None and not is_open_to_all:
            return error(403, "Authentication required")
        if request.method == "GET" or "/pipeline-model-converter/" in request.path:
            return None
        # A request with an API token needs no crumb.
        if login.endswith(PASSWORD) and self._lacks_crumb(request):
            return error(403, "No valid crumb was included in the request")
        if self.read_only:
            return error(403, f"{USER} is missing the Job/Build permission")
        return None

    def _lacks_crumb(self, request):
        if self.crumbs is None:
            return False
        session = request.headers.get("Cookie")
        crumb = request.headers.get("Jenkins-Crumb")
        return (session, crumb) not in self.crumbs.items()


def _login_in(request):
    """Return the request's `user:secret`, or None if it is anonymous."""
    header = request.headers.get("Authorization")
    if header is None:
        return None
    return base64.b64decode(header.removeprefix("Basic ")).decode()


class _Handler(BaseHTTPRequestHandler):
    server_version = "FakeJenkins"

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, path, dict(parse_qsl(query)), self.headers, body)
        reply = self.server.jenkins.answer(request)
        headers = {"Content-Length": len(reply.body), **reply.headers}
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in headers.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut])

    do_POST = do_GET

    def log_message(self, *_):
        pass
