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

USER, TOKEN, PASSWORD = "maintainer", "11fa4e70c0ffee5ec2e7", "a-pa55word"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def form(self):
        is_form = self.headers.get("Content-Type") == "application/x-www-form-urlencoded"
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True)) if is_form else {}


@dataclass
class _Fault:
    text: str
    act: object
    times: int
    after: int


class FakeJenkins(Api):
    def __init__(self, context="/jenkins/"):
        super().__init__()
        self.requests = []
        self.public = False  # whether anyone may read
        self.read_only = False  # whether the user may do no more than that
        self.crumbs = {}  # by session; None: it issues none
        self._context = context
        self._faults = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.jenkins = self
        self.url = f"http://127.0.0.1:{self._http.server_port}{context}"
        self.variables = {"JENKINS_URL": self.url, "JENKINS_USER": USER, "JENKINS_TOKEN": TOKEN, **LOCAL_GIT}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def job(self, path, config=None):
        """The job, made with its folders if need be. A branch's is like `project/feature%2Fx`."""
        names = tuple(path.split("/"))
        for end in range(1, len(names)):
            self.jobs.setdefault(names[:end], Job(f"<{MULTIBRANCH if '%' in names[end] else FOLDER}/>"))
        job = self.jobs.setdefault(names, Job(f"<{PIPELINE}/>"))
        job.config = config or job.config
        return job

    def add(self, job_path, run):
        """Serve a Run, and return its URL."""
        self.job(job_path).add(run)
        return self.url + "".join(f"job/{quote(name)}/" for name in job_path.split("/")) + f"{run.number}/"

    def publish(self, job_path, build):
        """Serve a build of the simulator, and return its URL."""
        files = filter(lambda path: path.is_file(), build.artifacts.rglob("*"))
        artifacts = {str(path.relative_to(build.artifacts)): path for path in files}
        return self.add(job_path, Run(build.result, build.log, artifacts, number=build.number))

    def inject(self, text, act, times=1, after=0):
        """Answer requests whose path holds `text` with a status, or with what `act` makes of the right reply."""
        self._faults.append(_Fault(text, act, times, after))

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in (fault for fault in self._faults if fault.text in request.path):
                fault.after -= 1
                if -fault.times <= fault.after < 0:
                    return error(fault.act) if isinstance(fault.act, int) else fault.act(self._answer(request))
            return self._answer(request)

    def _answer(self, request):
        if not request.path.startswith(self._context):
            return error(404)
        if refusal := self._refusal(request):
            return refusal
        parts = request.path.removeprefix(self._context).split("/")
        if parts == ["crumbIssuer", "api", "json"] and self.crumbs is not None:
            session, crumb = f"JSESSIONID={uuid.uuid4().hex}", uuid.uuid4().hex
            self.crumbs[session] = crumb
            reply = as_json(request, {"crumb": crumb, "crumbRequestField": "Jenkins-Crumb"})
            reply.headers["Set-Cookie"] = f"{session}; Path={self._context}"
            return reply
        return self.route(request, parts)

    def _refusal(self, request):
        header = request.headers.get("Authorization")
        login = header and base64.b64decode(header.removeprefix("Basic ")).decode()
        if login not in (None, f"{USER}:{TOKEN}", f"{USER}:{PASSWORD}"):
            return error(401, "Invalid password/token")
        if not login and not (self.public and request.method == "GET"):
            return error(403, "Authentication required")
        if request.method == "GET" or "/pipeline-model-converter/" in request.path:
            return None
        sent = request.headers.get("Cookie"), request.headers.get("Jenkins-Crumb")
        if login.endswith(PASSWORD) and self.crumbs is not None and sent not in self.crumbs.items():
            return error(403, "No valid crumb was included in the request")
        return error(403, f"{USER} is missing the Job/Build permission") if self.read_only else None


class _Handler(BaseHTTPRequestHandler):
    server_version = "FakeJenkins"

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.jenkins.answer(Request(self.command, path, dict(parse_qsl(query)), self.headers, body))
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut])

    do_POST = do_GET

    def log_message(self, *_):
        pass
