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
    connection: Connection
    names: tuple[str, ...]
    kind: str
    folders: tuple[str, ...]  # those that are missing, the outermost first
    before: str  # empty if the job is missing
    after: str

    @property
    def url(self) -> str:
        return self.connection.root + job_path(self.names)

    @property
    def diff(self) -> str:
        return config_xml.diff("/".join(self.names), self.before, self.after)

    def apply(self, note: Note) -> None:
        library = JobConfigClient(self.connection)
        with translate_errors():
            for folder in self.folders:  # `create_folder` cannot make one inside another
                library.create_job(folder, EMPTY_FOLDER)
                note(f"Created the folder {folder}")
            (library.reconfig_job if self.before else library.create_job)("/".join(self.names), self.after)
        note(f"{'Updated' if self.before else 'Created'} {self.url}")
        if self.kind == MULTIBRANCH:
            note(self._scan())

    def _scan(self) -> str:
        try:
            self.connection.post(f"{job_path(self.names)}build?delay=0sec")
        except CiLibError as error:
            return f"Warning: it is not scanning the repository; start that on its page. {error}"
        return "It is scanning the repository, and builds each new branch that has the Jenkinsfile."


def prepare(connection: Connection, pipeline: Pipeline, jenkinsfile: Path, note: Note, *, plain: bool) -> Change:
    """Check all that can be checked, and change nothing."""
    names, kind = job_names(pipeline), PLAIN if plain else MULTIBRANCH
    script, text = _script_path(pipeline, jenkinsfile), _current_text(pipeline, jenkinsfile)
    library = JobConfigClient(connection)
    job, before = definitions.empty(kind), ""
    if item := look_up(connection, names):
        with translate_errors():
            job = config_xml.parse(library.get_job_config("/".join(names)))
        before = config_xml.write(job)
    if job.tag != kind:
        raise UsageError(
            f"{connection.root}{job_path(names)} is {_OTHER_KIND.get(job.tag, 'no pipeline job')}. "
            "Jenkins cannot change a job's type; for a new job, set jenkins.job to another name."
        )
    earlier_remote = definitions.source_remote(job)
    definitions.update(job, pipeline, script, note)
    checkout_options.update(job, pipeline, note)
    missing = () if before else _missing_folders(connection, names)
    if (errors := library.syntax_errors(text)) is None:
        note("Warning: the syntax was not checked, since the server lacks the plugin Pipeline: Declarative.")
    elif errors:
        raise CiLibError("\n  ".join([f"the server cannot parse {jenkinsfile}:", *errors]))
    if kind == MULTIBRANCH:
        tags.update(job, _tag_setup(connection, pipeline, job, item, earlier_remote), note)
    return Change(connection, names, kind, missing, before, config_xml.write(job))


def _tag_setup(
    connection: Connection, pipeline: Pipeline, job: Element, item: Item | None, earlier_remote: str | None
) -> tags.TagSetup:
    children = item.jobs if item else None
    return tags.TagSetup(
        checkout=Repository(pipeline.origin.checkout),
        can_build_tags=tags.can_build_tags(connection),
        repository_changed=definitions.source_remote(job) != earlier_remote,
        job_names=frozenset(child.name for child in children or ()),
    )


def _script_path(pipeline: Pipeline, jenkinsfile: Path) -> str:
    path, checkout = jenkinsfile.parent.resolve() / jenkinsfile.name, pipeline.origin.checkout.resolve()
    if not path.is_relative_to(checkout):
        raise UsageError(f"{jenkinsfile} is outside the checkout, where Jenkins cannot read it")
    return str(path.relative_to(checkout))


def _current_text(pipeline: Pipeline, jenkinsfile: Path) -> str:
    text = jenkinsfile.read_text("utf-8-sig", "replace") if jenkinsfile.is_file() else None
    if text != render(pipeline):
        raise CiLibError(f"{jenkinsfile} is {'missing' if text is None else 'stale'}. Run: ci-lib generate")
    return text


def _missing_folders(connection: Connection, names: tuple[str, ...]) -> tuple[str, ...]:
    missing: list[str] = []
    for end in range(len(names) - 1, 0, -1):
        if item := look_up(connection, names[:end]):
            if item.jobs is None or item.is_multibranch or item.kind.endswith("OrganizationFolder"):
                raise UsageError(f"{'/'.join(names[:end])} is not a plain folder, so no job can be made in it")
            break
        missing.insert(0, "/".join(names[:end]))
    return tuple(missing)
