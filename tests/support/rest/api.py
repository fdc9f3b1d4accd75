"""The fake Jenkins' answers."""

import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from tests.support.rest import scanning
from tests.support.rest.installation import TAG_PLUGIN, Installation
from tests.support.rest.replies import Reply, as_json, error
from tests.support.rest.state import CLASSES, FOLDER, MULTIBRANCH, PIPELINE, Job, Queued

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
_FIRST_QUEUE_NUMBER = 101


class Api:
    """The jobs and the queue, and the pages that show and change them. `FakeJenkins` adds the HTTP side."""

    url: str

    def __init__(self):
        # A job's key is the tuple of its folders' names and its own. The methods below call that `names`.
        self.jobs = {}
        self.queue = {}
        # A queue item is seen waiting this many times before its build starts.
        self.queue_polls = 1
        # Jenkins forgets an item some minutes after it has left the queue. With this, the fake does so at once.
        self.forgets_queue = False
        # None means that the linter's plugin is not installed.
        self.syntax_errors = []
        self.installation = Installation()
        # A scan ends once the queue has been read this many times.
        self.scan_polls = 4
        self._scan_polls_left = {}

    def route(self, request, parts):
        """Return the reply to a request, given the parts of its path."""
        names, parts = _split_job_path(parts)
        if names and names not in self.jobs:
            return error(404)
        is_folder = not names or self.jobs[names].is_folder
        if request.method == "GET":
            reply = self.installation.answer(request, names, parts, is_folder)
            if reply:
                return reply
        return self._route_to_jobs(request, names, parts)

    def _route_to_jobs(self, request, names, parts):
        match request.method, bool(names), parts:
            case "GET", False, ["api", "json"]:
                return as_json(request, {"_class": "hudson.model.Hudson", "mode": "NORMAL"})
            case "GET", False, ["queue", "api", "json"]:
                return as_json(request, {"items": self._advance_scans()})
            case "POST", _, ["createItem"]:
                return self._create(request, names)
            case "GET", False, ["queue", "item", number, "api", "json"]:
                return self._queue_item(request, int(number))
            case "POST", False, ["pipeline-model-converter", "validateJenkinsfile"] if self.syntax_errors is not None:
                return self._lint(request)
        if not names:
            return error(404)
        return self._job(request, names, parts)

    def _lint(self, request):
        """Answer as the linter of declarative pipelines does, which finds fault with any scripted one."""
        source = request.form["jenkinsfile"]
        errors = self.syntax_errors or [f"Jenkinsfile content '{source}' did not contain the 'pipeline' step"]
        return as_json(request, {"status": "ok", "data": {"result": "failure", "errors": [{"error": errors}]}})

    def _job(self, request, names, parts):
        job = self.jobs[names]
        match request.method, parts:
            case "GET", ["api", "json"]:
                return as_json(request, self._describe(names))
            case "GET", ["config.xml"]:
                return Reply(body=job.config.encode(), headers={"Content-Type": "application/xml"})
            case "POST", ["config.xml"]:
                return self._configure(request, names, job.xml.tag)
            case "POST", ["doDelete"]:
                return self._delete(names)
            case "POST", ["build" | "buildWithParameters" as endpoint]:
                return self._trigger(request, names, endpoint)
            case "GET", ["indexing", "logText", "progressiveText"] if job.xml.tag == MULTIBRANCH:
                return self._scan_log(names)
            case "GET", [build_name, *page]:
                if run := job.find(build_name):
                    return self._run(request, run, page)
        return error(404)

    def _delete(self, names):
        """Delete the job and whatever it holds."""
        self.jobs = {path: job for path, job in self.jobs.items() if path[: len(names)] != names}
        return Reply(302, headers={"Location": self.url})

    def _scan_log(self, names):
        headers = {"X-Text-Size": 0}
        if 0 < self._scan_polls_left.get(names, 0) <= self.scan_polls / 2:
            headers["X-More-Data"] = "true"
        return Reply(headers=headers)

    def _advance_scans(self):
        """Return the queue's items. A scan spends the first half of its time there, and the second half running."""
        items = []
        for names in list(self._scan_polls_left):
            self._scan_polls_left[names] -= 1
            if self._scan_polls_left[names] <= 0:
                del self._scan_polls_left[names]
                scanning.scan(self.jobs, names, self.installation.runs(TAG_PLUGIN))
            elif self._scan_polls_left[names] > self.scan_polls / 2:
                items.append({"task": {"fullName": "/".join(names)}})
        return items

    def _describe(self, names):
        job = self.jobs[names]
        data = {"_class": CLASSES.get(job.xml.tag, job.xml.tag), "name": names[-1]}
        if job.is_folder:
            children = [{"name": path[-1]} for path in self.jobs if path[:-1] == names]
            return data | {"jobs": children}
        last_build = None
        if last_run := job.find("lastBuild"):
            last_build = {"number": last_run.number, "building": last_run.building}
        # A real job has other properties too, which show as empty objects.
        properties = [{}]
        if definitions := job.definitions():
            properties.append({"parameterDefinitions": definitions})
        return data | {
            "inQueue": any(item.job is job and item.is_waiting for item in self.queue.values()),
            "lastBuild": last_build,
            "buildable": not job.is_disabled,
            "property": properties,
            "builds": [{"number": run.number, "queueId": run.queue_id} for run in reversed(job.runs.values())],
        }

    def _create(self, request, parent):
        name = request.query.get("name", "")
        if parent and self.jobs[parent].xml.tag != FOLDER:
            return error(404)
        if not name or re.search(r"[?*/\\%!@#$^&|<>\[\]:;]", name):
            return Reply(400, headers={"X-Error": "the name has an unsafe character"})
        if (*parent, name) in self.jobs:
            return Reply(400, headers={"X-Error": "A job already exists with that name"})
        return self._configure(request, (*parent, name), None)

    def _configure(self, request, names, kind):
        """Store the request's config.xml. `kind` is the root tag that it must keep, or None for a new job."""
        if not re.fullmatch(r"(text|application)/xml; ?charset=utf-8", request.headers.get("Content-Type", "")):
            return error(400, "No mode given")
        try:
            tag = Job(request.body.decode()).xml.tag
        except ElementTree.ParseError:
            return error(500, "Unable to read the XML")
        if tag not in CLASSES or kind not in (None, tag):
            return error(500, "Expecting another type")
        self.jobs.setdefault(names, Job("")).config = request.body.decode()
        return Reply()

    def _trigger(self, request, names, endpoint):
        job = self.jobs[names]
        if job.xml.tag == MULTIBRANCH and endpoint == "build":
            job.scans += 1
            self._scan_polls_left[names] = self.scan_polls
            return Reply(302, headers={"Location": "."})
        if job.xml.tag != PIPELINE:
            return error(404)
        if job.is_disabled:
            return error(409, "is not buildable")
        return self._enqueue(request, job, endpoint)

    def _enqueue(self, request, job, endpoint):
        definitions = {definition["name"]: definition for definition in job.definitions()}
        if definitions and endpoint == "build":
            return error(400, "Nothing is submitted")
        if not definitions and endpoint == "buildWithParameters":
            return error(400, "The job is not parameterized")
        submitted = request.query | request.form
        parameters = {name: value for name, value in submitted.items() if name in definitions}
        for name, value in parameters.items():
            choices = definitions[name].get("choices")
            if choices and value not in choices:
                return error(500, "Illegal choice for parameter")
        # Jenkins merges the request with an equal one that is still waiting.
        for number, item in self.queue.items():
            if item.job is job and item.parameters == parameters and item.is_waiting:
                status = 303 if definitions else 201
                return self._point_to_queue_item(status, number)
        number = _FIRST_QUEUE_NUMBER + len(self.queue)
        self.queue[number] = Queued(job, parameters)
        return self._point_to_queue_item(201, number)

    def _point_to_queue_item(self, status, number):
        return Reply(status, headers={"Location": f"{self.url}queue/item/{number}/"})

    def _queue_item(self, request, number):
        item = self.queue.get(number)
        if item is None:
            return error(404)
        item.polls += 1
        if item.is_waiting and item.polls > self.queue_polls:
            item.run = item.job.start_run(item.parameters)
            item.run.queue_id = number
            item.run.parameters = item.parameters
        if item.is_waiting:
            return as_json(request, {"why": "Waiting for next available executor"})
        if self.forgets_queue:
            return error(404)
        executable = None
        if item.run:
            # Behind a proxy, the server's idea of its own address is often wrong.
            executable = {"number": item.run.number, "url": f"{self.url}wrong/{item.run.number}/"}
        return as_json(request, {"why": None, "cancelled": item.cancelled, "executable": executable})

    def _run(self, request, run, parts):
        match parts:
            case ["api", "json"]:
                artifacts = [{"relativePath": path, "fileName": path.split("/")[-1]} for path in run.artifacts]
                state = {"number": run.number, "building": run.building, "result": run.result}
                return as_json(request, state | {"artifacts": artifacts})
            case ["consoleText"]:
                return Reply(body=_without_notes(run.stored_log()))
            case ["logText", "progressiveText"]:
                return _progressive_log(request, run)
            case ["artifact", *path]:
                return _artifact(request, run, unquote("/".join(path)))
        return error(404)


def _split_job_path(parts):
    """Split the parts of a path like job/a/job/b/api/json into the job's names and the parts that follow."""
    names = []
    while len(parts) > 2 and parts[0] == "job":
        _, name, *parts = parts
        names.append(unquote(name))
    return tuple(names), parts


def _without_notes(log):
    return re.sub(rb"\x1b\[8mha:.*?\x1b\[0m", b"", log)


def _progressive_log(request, run):
    run.advance()
    # Unlike consoleText, this page has the notes.
    log = run.stored_log()
    start = int(request.query.get("start", 0))
    if start > len(log):
        start = 0
    headers = {"X-Text-Size": len(log)}
    if run.building:
        headers["X-More-Data"] = "true"
    return Reply(200, log[start:].replace(b"\n", b"\r\n"), headers)


def _artifact(request, run, path):
    """Return an artifact, or the rest of it if the request resumes a download."""
    content = run.artifacts.get(path)
    if content is None:
        return error(404)
    if isinstance(content, Path):
        content = content.read_bytes()
    headers = {"Content-Type": "text/plain", "Last-Modified": MODIFIED}
    byte_range = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
    is_unchanged = request.headers.get("If-Range", MODIFIED) == MODIFIED
    if not byte_range or not is_unchanged:
        return Reply(200, content, headers)
    start = int(byte_range[1])
    if start >= len(content):
        return error(416)
    headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
    return Reply(206, content[start:], headers)
