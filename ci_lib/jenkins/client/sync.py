"""Bringing a pipeline's job, and its folders, in line with the configuration."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from ci_lib.config.model import Pipeline
from ci_lib.errors import CiLibError, UsageError
from ci_lib.jenkins.client import checkout_options, config_xml, definitions, tags
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.definitions import MULTIBRANCH, PLAIN
from ci_lib.jenkins.client.job_config import EMPTY_FOLDER, JobConfigClient, translate_errors
from ci_lib.jenkins.client.jobs import Item, job_names, look_up
from ci_lib.jenkins.client.links import job_path
from ci_lib.jenkins.jenkinsfile.render import render
from ci_lib.system.git import Repository

Note = Callable[[str], None]

_OTHER_KIND = {MULTIBRANCH: "a multibranch job: leave out --pipeline", PLAIN: "a plain pipeline job: pass --pipeline"}


@dataclass(frozen=True)
class Change:
    """What `sync` will do to a job. `prepare` works it out, and `apply` does it."""

    connection: Connection
    names: tuple[str, ...]
    kind: str
    # The job's folders that are missing, the outermost first.
    folders: tuple[str, ...]
    # The job's config.xml, which is empty before a job is made.
    before: str
    after: str

    @property
    def url(self) -> str:
        return self.connection.root + job_path(self.names)

    @property
    def diff(self) -> str:
        return config_xml.diff("/".join(self.names), self.before, self.after)

    def apply(self, note: Note) -> None:
        client = JobConfigClient(self.connection)
        path = "/".join(self.names)
        with translate_errors():
            for folder in self.folders:
                # The library's `create_folder` cannot make one inside another.
                client.create_job(folder, EMPTY_FOLDER)
                note(f"Created the folder {folder}")
            if self.before:
                client.reconfig_job(path, self.after)
                note(f"Updated {self.url}")
            else:
                client.create_job(path, self.after)
                note(f"Created {self.url}")
        if self.kind == MULTIBRANCH:
            note(self._start_scan())

    def _start_scan(self) -> str:
        """Start a scan of the repository, and return a sentence on how that went."""
        try:
            self.connection.post(f"{job_path(self.names)}build?delay=0sec")
        except CiLibError as error:
            return f"Warning: it is not scanning the repository; start that on its page. {error}"
        return "It is scanning the repository, and builds each new branch that has the Jenkinsfile."


def prepare(connection: Connection, pipeline: Pipeline, jenkinsfile: Path, note: Note, *, plain: bool) -> Change:
    """Check all that can be checked, and change nothing."""
    names = job_names(pipeline)
    kind = PLAIN if plain else MULTIBRANCH
    script_path = _script_path(pipeline, jenkinsfile)
    script = _up_to_date_text(pipeline, jenkinsfile)
    client = JobConfigClient(connection)

    item = look_up(connection, names)
    if item:
        with translate_errors():
            job = config_xml.parse(client.get_job_config("/".join(names)))
        before = config_xml.write(job)
    else:
        job = definitions.empty(kind)
        before = ""
    if job.tag != kind:
        raise UsageError(
            f"{connection.root}{job_path(names)} is {_OTHER_KIND.get(job.tag, 'no pipeline job')}",
            hint="Jenkins cannot change a job's type; for a new job, set jenkins.job to another name.",
        )

    _refuse_job_of_another_project(job, pipeline, script_path, connection.root + job_path(names))
    earlier_remote = definitions.source_remote(job)
    definitions.update(job, pipeline, script_path, note)
    checkout_options.update(job, pipeline, note)
    missing_folders = () if item else _missing_folders(connection, names)
    _check_syntax(client, jenkinsfile, script, note)
    if kind == MULTIBRANCH:
        tags.update(job, _tag_setup(connection, pipeline, job, item, earlier_remote), note)
    return Change(connection, names, kind, missing_folders, before, config_xml.write(job))


def _refuse_job_of_another_project(job: Element, pipeline: Pipeline, script_path: str, url: str) -> None:
    """Two projects of a monorepo that have one name would take the job from each other at every sync."""
    present_path = job.findtext(".//scriptPath")
    if not pipeline.root or not present_path:
        return
    checkout = pipeline.origin.checkout
    present_folder = (checkout / present_path).parent
    if present_folder != (checkout / script_path).parent and (present_folder / "ci.yaml").is_file():
        raise UsageError(
            f"{url} builds {present_path}, which belongs to another project of this repository",
            hint="Give this project a name of its own in ci.yaml, or set jenkins.job.",
        )


def _check_syntax(client: JobConfigClient, jenkinsfile: Path, script: str, note: Note) -> None:
    errors = client.syntax_errors(script)
    if errors is None:
        note("Warning: the syntax was not checked, since the server lacks the plugin Pipeline: Declarative.")
    elif errors:
        raise CiLibError("\n  ".join([f"the server cannot parse {jenkinsfile}:", *errors]))


def _tag_setup(
    connection: Connection, pipeline: Pipeline, job: Element, item: Item | None, earlier_remote: str | None
) -> tags.TagSetup:
    """Return the facts that decide how the job's tags are set up.

    `job` is the job's new XML. `item` is the job as the server has it, or None if it is yet to be created.
    """
    job_names: frozenset[str] = frozenset()
    if item and item.jobs:
        job_names = frozenset(child.name for child in item.jobs)
    return tags.TagSetup(
        checkout=Repository(pipeline.origin.checkout),
        can_build_tags=tags.can_build_tags(connection),
        repository_changed=definitions.source_remote(job) != earlier_remote,
        job_names=job_names,
    )


def _script_path(pipeline: Pipeline, jenkinsfile: Path) -> str:
    path = jenkinsfile.parent.resolve() / jenkinsfile.name
    checkout = pipeline.origin.checkout.resolve()
    if not path.is_relative_to(checkout):
        raise UsageError(f"{jenkinsfile} is outside the checkout, where Jenkins cannot read it")
    return str(path.relative_to(checkout))


def _up_to_date_text(pipeline: Pipeline, jenkinsfile: Path) -> str:
    if not jenkinsfile.is_file():
        raise CiLibError(f"{jenkinsfile} is missing", hint="Run: ci-lib generate")
    text = jenkinsfile.read_text("utf-8-sig", "replace")
    if text != render(pipeline):
        raise CiLibError(f"{jenkinsfile} is stale", hint="Run: ci-lib generate")
    return text


def _missing_folders(connection: Connection, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the paths of the job's folders that do not exist, the outermost first."""
    missing: list[str] = []
    folder = names[:-1]
    while folder:
        item = look_up(connection, folder)
        if item:
            if not item.is_plain_folder:
                raise UsageError(f"{'/'.join(folder)} is not a plain folder, so no job can be made in it")
            break
        missing.insert(0, "/".join(folder))
        folder = folder[:-1]
    return tuple(missing)
