"""The job in `jenkins.on_fault`, which a build starts with the name of a sick node."""

import posixpath
from collections.abc import Iterator

from ci_lib.config.model import Pipeline
from ci_lib.config.services import OnFault
from ci_lib.jenkins.client.connection import Connection, NotFound, Refused
from ci_lib.jenkins.client.doctor.findings import Check, State, could_not_check
from ci_lib.jenkins.client.jobs import Item, look_up
from ci_lib.results.base import Record


def examine(connection: Connection, pipeline: Pipeline, job: tuple[str, ...], *, plain: bool) -> Iterator[Check]:
    if not (on_fault := pipeline.jenkins.on_fault):
        return
    # A branch's job lies inside the multibranch job, which is therefore where a relative path starts.
    folder = job[:-1] if plain else job
    try:
        for path in _candidates(on_fault.job, folder):
            if item := look_up(connection, path):
                yield _judge(on_fault, item, "/".join(path))
                return
    except Refused as error:
        yield Check("on_fault", on_fault.job, "unknown", could_not_check(error))
        return
    yield _not_found(connection, on_fault, job)


def _candidates(name: str, folder: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the paths that the `build` step tries: from the building job's folder, then from the top."""
    for start in (folder, ()):
        path = posixpath.normpath(posixpath.join("/", *start, name)).strip("/")
        if path:
            yield tuple(path.split("/"))


def _judge(on_fault: OnFault, item: Item, path: str) -> Check:
    def finding(state: State, detail: str, remedy: str = "") -> Check:
        return Check("on_fault", on_fault.job, state, detail, remedy)

    if item.jobs is not None:
        return finding("problem", f"{path} holds jobs, and is not one", "Set jenkins.on_fault to a job in it.")
    if not item.buildable:
        return finding("problem", f"{path} is disabled", "Enable it on its page.")
    if on_fault.parameter not in item.parameters:
        detail = f"{path} has no parameter {on_fault.parameter}, so it may not learn which node is sick"
        return finding("warning", detail, "Give it that string parameter, or set jenkins.on_fault.parameter.")
    return finding("ok", f"{path} takes {on_fault.parameter}")


def _not_found(connection: Connection, on_fault: OnFault, job: tuple[str, ...]) -> Check:
    example = "/".join(["", *job[:-1], posixpath.basename(on_fault.job)])
    remedy = f"Create the job, or set jenkins.on_fault to its full path, such as {example}."
    if _sees_every_job(connection):
        return Check("on_fault", on_fault.job, "problem", "there is no such job", remedy)
    detail = could_not_check("either there is no such job, or it is hidden from this login")
    return Check("on_fault", on_fault.job, "unknown", detail, remedy)


def _sees_every_job(connection: Connection) -> bool:
    """Jenkins answers 404 for a hidden job too. A login that may list plugins is taken for an administrator's."""
    try:
        connection.read(Record, "pluginManager/", "plugins[shortName]")
    except (NotFound, Refused):
        return False
    return True
