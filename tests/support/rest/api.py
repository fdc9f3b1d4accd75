"""The fake Jenkins' answers."""

import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from tests.support.rest import scanning
from tests.support.rest.installation import TAG_PLUGIN, Installation
from tests.support.rest.replies import Reply, as_json, error
from tests.support.rest.state import CLASSES, FOLDER, MULTIBRANCH, PIPELINE, Job, Queued, Run

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"


class Api:
    url: str

    def __init__(self):
        self.jobs = {}  # by the tuple of their names
        self.queue = {}
        self.queue_polls = 1  # how often an item is seen waiting
        self.forgets_queue = False
        self.syntax_errors = []  # None: the linter's plugin is not installed
        self.installation = Installation()
        self.scan_polls = 4  # how often the queue is read before a scan has ended
        self._scanning = {}  # from a multibranch job's names to the reads that are left

    def route(self, request, parts):
        names = ()
        while len(parts) > 2 and parts[0] == "job":
            names, parts = (*names, unquote(parts[1])), parts[2:]
        if names and names not in self.jobs:
            return error(404)
        is_folder = not names or self.jobs[names].xml.tag in (FOLDER, MULTIBRANCH)
        if request.method == "GET" and (reply := self.installation.answer(request, names, parts, is_folder)):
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
                source = request.form["jenkinsfile"]
                errors = self.syntax_errors or [f"Jenkinsfile content '{source}' did not contain the 'pipeline' step"]
                return as_json(request, {"status": "ok", "data": {"result": "failure", "errors": [{"error": errors}]}})
        return self._job(request, names, parts) if names else error(404)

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
                self.jobs = {key: value for key, value in self.jobs.items() if key[: len(names)] != names}
                return Reply(302, headers={"Location": self.url})
            case "POST", ["build" | "buildWithParameters" as endpoint]:
                return self._trigger(request, names, endpoint)
            case "GET", ["indexing", "logText", "progressiveText"] if job.xml.tag == MULTIBRANCH:
                is_running = 0 < self._scanning.get(names, 0) <= self.scan_polls / 2
                return Reply(headers={"X-Text-Size": 0, "X-More-Data": "true" if is_running else None})
            case "GET", [name, *rest] if run := job.find(name):
                return self._run(request, run, rest)
        return error(404)

    def _advance_scans(self):
        """Return the queue's items. A scan spends the first half of its time there, and the second half running."""
        for names in list(self._scanning):
            self._scanning[names] -= 1
            if self._scanning[names] <= 0:
                del self._scanning[names]
                scanning.scan(self.jobs, names, self.installation.runs(TAG_PLUGIN))
        queued = [names for names, left in self._scanning.items() if left > self.scan_polls / 2]
        return [{"task": {"fullName": "/".join(names)}} for names in queued]

    def _describe(self, names):
        job = self.jobs[names]
        data = {"_class": CLASSES.get(job.xml.tag, job.xml.tag), "name": names[-1]}
        if job.xml.tag in (FOLDER, MULTIBRANCH):
            return data | {"jobs": [{"name": key[-1]} for key in self.jobs if key[:-1] == names]}
        last = job.find("lastBuild")
        return data | {
            "inQueue": any(item.job is job and not item.run and not item.cancelled for item in self.queue.values()),
            "lastBuild": last and {"number": last.number, "building": last.building},
            "buildable": job.xml.findtext("disabled") != "true",
            "property": [{}, *([{"parameterDefinitions": job.definitions()}] if job.definitions() else [])],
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
            self._scanning[names] = self.scan_polls
            return Reply(302, headers={"Location": "."})
        if job.xml.tag != PIPELINE:
            return error(404)
        if job.xml.findtext("disabled") == "true":
            return error(409, "is not buildable")
        known = {definition["name"]: definition for definition in job.definitions()}
        if bool(known) != (endpoint == "buildWithParameters"):
            return error(400, "Nothing is submitted" if known else "The job is not parameterized")
        given = {name: value for name, value in (request.query | request.form).items() if name in known}
        if any(value not in known[name].get("choices", [value]) for name, value in given.items()):
            return error(500, "Illegal choice for parameter")
        for number, item in self.queue.items():
            if item.job is job and item.parameters == given and not item.run and not item.cancelled:
                return Reply(303 if known else 201, headers={"Location": f"{self.url}queue/item/{number}/"})
        self.queue[number := len(self.queue) + 101] = Queued(job, given)
        return Reply(201, headers={"Location": f"{self.url}queue/item/{number}/"})

    def _queue_item(self, request, number):
        if not (item := self.queue.get(number)):
            return error(404)
        item.polls += 1
        if item.polls > self.queue_polls and not item.run and not item.cancelled:
            item.run = item.job.add(item.job.script(item.parameters) if item.job.script else Run())
            item.run.queue_id, item.run.parameters = number, item.parameters
        if not item.run and not item.cancelled:
            return as_json(request, {"why": "Waiting for next available executor"})
        if self.forgets_queue:
            return error(404)
        # Behind a proxy, the server's idea of its own address is often wrong.
        executable = item.run and {"number": item.run.number, "url": f"{self.url}wrong/{item.run.number}/"}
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
                run.advance()
                # Unlike consoleText, this page has the notes.
                log, start = run.stored_log(), int(request.query.get("start", 0))
                body = log[start if start <= len(log) else 0 :].replace(b"\n", b"\r\n")
                return Reply(200, body, {"X-Text-Size": len(log)} | ({"X-More-Data": "true"} if run.building else {}))
            case ["artifact", *path] if (content := run.artifacts.get(unquote("/".join(path)))) is not None:
                return _file(request, content.read_bytes() if isinstance(content, Path) else content)
        return error(404)


def _without_notes(log):
    return re.sub(rb"\x1b\[8mha:.*?\x1b\[0m", b"", log)


def _file(request, content):
    headers = {"Content-Type": "text/plain", "Last-Modified": MODIFIED}
    wanted = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
    if not wanted or request.headers.get("If-Range", MODIFIED) != MODIFIED:
        return Reply(200, content, headers)
    if (start := int(wanted[1])) >= len(content):
        return error(416)
    return Reply(206, content[start:], headers | {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"})
