"""Finding a pipeline's job, starting a build of it, and waiting for that to leave the queue."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import requests
from pydantic import Field

from ci_lib.config.fields import as_boolean
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.errors import Interrupted, ServiceFault, UsageError
from ci_lib.jenkins.client import scans
from ci_lib.jenkins.client.builds import Build, State
from ci_lib.jenkins.client.connection import Connection, NotFound, printable
from ci_lib.jenkins.client.links import branch_job_name, job_path
from ci_lib.jenkins.client.polling import Poller
from ci_lib.results.base import Record
from ci_lib.system.git import Repository

_ITEM_FIELDS = (
    "buildable,inQueue,lastBuild[number,building],jobs[name],property[parameterDefinitions[name,type,choices]]"
)
_NOT_ALLOWED_IN_NAMES = re.compile(r"[?*\\%!@#$^&|<>\[\]:;\x00-\x1f]")


class _ParameterDefinition(Record):
    name: str
    type: str = ""
    choices: tuple[str, ...] = ()

    def read(self, value: str) -> str:
        """Return the value as Jenkins must be sent it. Raises ValueError for one that it would misread."""
        if self.type == "BooleanParameterDefinition":
            # Jenkins takes all but "true" for false.
            return str(as_boolean(value)).lower()
        if self.type == "ChoiceParameterDefinition" and value not in self.choices:
            raise ValueError(f"{value!r} is not one of the choices: {printable(', '.join(self.choices))}")
        return value


class _Property(Record):
    parameterDefinitions: tuple[_ParameterDefinition, ...] = ()


class _Child(Record):
    name: str = ""


class Item(Record):
    """A job, or something that holds jobs."""

    kind: str = Field(default="", alias="_class")
    buildable: bool = True
    inQueue: bool = False
    lastBuild: State | None = None
    jobs: tuple[_Child, ...] | None = None
    properties: tuple[_Property, ...] = Field(default=(), alias="property")

    @property
    def is_multibranch(self) -> bool:
        return self.kind.endswith("MultiBranchProject")

    @property
    def is_plain_folder(self) -> bool:
        """Whether it holds jobs that people make, and not those that a scan makes."""
        is_scanned = self.is_multibranch or self.kind.endswith("OrganizationFolder")
        return self.jobs is not None and not is_scanned

    @property
    def parameters(self) -> dict[str, _ParameterDefinition]:
        definitions = {}
        for job_property in self.properties:
            for definition in job_property.parameterDefinitions:
                definitions[definition.name] = definition
        return definitions


class _StartedBuild(Record):
    number: int
    queueId: int | None = None


class _Builds(Record):
    builds: tuple[_StartedBuild, ...]


class _QueueState(Record):
    why: str | None = None
    cancelled: bool = False
    executable: _StartedBuild | None = None


@dataclass(frozen=True)
class QueueItem:
    """A place in the queue."""

    number: int
    # Whether the same build was waiting already.
    shared: bool


@dataclass(frozen=True)
class Job:
    connection: Connection
    names: tuple[str, ...]
    item: Item

    @property
    def path(self) -> str:
        return job_path(self.names)

    @property
    def url(self) -> str:
        return self.connection.root + self.path

    def check(self, parameters: Mapping[str, str]) -> dict[str, str]:
        """Return the form that starts a build with these parameters. Raise if Jenkins would not do as asked."""
        if not self.item.buildable:
            raise UsageError(f"{self.url} is disabled, or its branch is gone")
        return {name: self._checked_value(name, value) for name, value in parameters.items()}

    def start(self, form: Mapping[str, str]) -> QueueItem:
        response = self._trigger(form)
        match = re.search(r"/queue/item/([0-9]{1,19})/?$", response.headers.get("Location", ""))
        if match is None:
            raise ServiceFault("the server did not say where it queued the build")
        return QueueItem(int(match[1]), shared=response.status_code == 303)

    def _trigger(self, form: Mapping[str, str]) -> requests.Response:
        """Post to the endpoint for jobs with or without parameters. Each refuses the other's kind of job."""
        if not self.item.parameters:
            try:
                return self.connection.post(f"{self.path}build?delay=0sec", form)
            except UsageError:
                # The branch's first build may have given the job its parameters since it was looked up.
                if not self._current().parameters:
                    raise
        return self.connection.post(f"{self.path}buildWithParameters?delay=0sec", form)

    def _current(self) -> Item:
        return look_up(self.connection, self.names) or self.item

    def wait_for_first_build(self, note: Callable[[str], None]) -> None:
        """Wait until the job has a build, if one is in the queue."""
        scans.wait_while_busy(
            is_done=lambda: self._current().lastBuild is not None,
            is_busy=lambda: self._current().inQueue,
            subject=f"the first build of {self.url} to start",
            note=note,
        )

    def with_parameters(self, note: Callable[[str], None]) -> "Job":
        """Wait for the job's first build to define its parameters, if that build is on its way."""

        def is_first_build_coming() -> bool:
            item = self._current()
            if item.lastBuild:
                return item.lastBuild.number == 1 and item.lastBuild.building
            return item.inQueue

        if self.item.parameters:
            return self
        subject = f"the first build of {self.url} to define its parameters"
        scans.wait_while_busy(lambda: bool(self._current().parameters), is_first_build_coming, subject, note)
        return replace(self, item=self._current())

    def _checked_value(self, name: str, value: str) -> str:
        definitions = self.item.parameters
        if name not in definitions:
            hint = suggestion(name, definitions) or f" It has: {', '.join(definitions) or 'none'}."
            raise UsageError(
                f"{self.url} has no parameter {name!r}, and Jenkins would ignore it.{printable(hint)} "
                "A new parameter reaches a job with its next build."
            )
        try:
            # This refuses a command line's bytes that are not UTF-8.
            value.encode()
            return definitions[name].read(value)
        except ValueError as error:
            raise UsageError(f"parameter {name}: {error}") from None

    def wait_for_start(self, queue_item: QueueItem, note: Callable[[str], None]) -> Build:
        """Wait until the build has left the queue, and note each new reason why it has not."""
        poller = Poller(note)
        last_reason = ""
        while True:
            state = poller.ask(lambda: self._queue_state(queue_item))
            if state.executable:
                return Build(self.connection, self.names, state.executable.number)
            if state.cancelled:
                raise Interrupted(f"the build was cancelled while it waited in the queue of {self.url}")
            # A reason may count down, and is no new one for that.
            reason = re.sub(r"[0-9]", "", state.why or "")
            if state.why and reason != last_reason:
                note(f"Waiting: {printable(state.why)}")
                last_reason = reason
            poller.rest()

    def _queue_state(self, queue_item: QueueItem) -> _QueueState:
        try:
            return self.connection.read(
                _QueueState, f"queue/item/{queue_item.number}/", "why,cancelled,executable[number]"
            )
        except NotFound:
            # Jenkins forgets an item five minutes after it has left the queue.
            for build in self.connection.read(_Builds, self.path, "builds[number,queueId]").builds:
                if build.queueId == queue_item.number:
                    return _QueueState(executable=build)
        raise ServiceFault(
            f"the server has forgotten queue item {queue_item.number}, and no build of {self.url} came of it. "
            "It was cancelled, or lost in a restart."
        )


def job_names(pipeline: Pipeline) -> tuple[str, ...]:
    """Return the job's folders, and then its name."""
    path = pipeline.jenkins.job or pipeline.name
    names = tuple(name.strip() for name in path.strip("/").split("/"))
    if _NOT_ALLOWED_IN_NAMES.search(path) or any(not name or name.endswith(".") for name in names):
        raise UsageError(f"Jenkins does not allow {path!r} as a job's path. Set jenkins.job to one like team/library.")
    return names


def look_up(connection: Connection, names: tuple[str, ...]) -> Item | None:
    try:
        return connection.read(Item, job_path(names), _ITEM_FIELDS)
    except NotFound:
        return None


def find_job(
    connection: Connection, pipeline: Pipeline, branch: str | None, note: Callable[[str], None] | None = None
) -> Job:
    """Return the job of `branch`, by default the checkout's. Given `note`, wait for a scan that may yet make it."""
    names = job_names(pipeline)
    url = connection.root + job_path(names)
    item = look_up(connection, names)
    if item is None:
        raise connection.not_found(f"there is no job {url}: `ci-lib jenkins sync` has not made it yet")
    if not item.is_multibranch:
        if item.jobs is not None:
            raise UsageError(f"{url} is a folder. Set jenkins.job to the path of a job in it.")
        if branch not in (None, pipeline.main_branch):
            raise UsageError(f"{url} is not a multibranch job, so --branch cannot choose what it builds")
        return Job(connection, names, item)
    branch = branch or Repository(pipeline.origin.checkout).branch()
    if not branch:
        raise UsageError("the checkout is on no branch. Name one with --branch.")
    return _find_branch_job(connection, names, branch, note)


def _find_branch_job(
    connection: Connection, parent: tuple[str, ...], branch: str, note: Callable[[str], None] | None
) -> Job:
    names = (*parent, branch_job_name(branch))
    scan_log = scans.scan_log_url(connection, parent)
    if branch not in (".", ".."):
        if note:
            scans.wait_while_busy(
                is_done=lambda: look_up(connection, names) is not None,
                is_busy=lambda: scans.is_scanning(connection, parent),
                subject=f"the scan of the repository ({scan_log})",
                note=note,
            )
        if item := look_up(connection, names):
            return Job(connection, names, item)
    raise NotFound(
        f"{connection.root}{job_path(parent)} has no branch {branch!r}. Push it with its Jenkinsfile, and let the "
        f"job scan the repository. A pull request is named like --branch PR-12, and a tag from before the first "
        f"sync has no job. The last scan's log is {scan_log}"
    )
