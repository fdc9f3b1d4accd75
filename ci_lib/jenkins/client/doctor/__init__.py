"""What a server has and lacks for one pipeline, each problem with its remedy. Nothing here changes the server."""

from collections.abc import Iterator

from ci_lib.config.model import Pipeline
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.doctor import credentials, fault_job, labels, plugins
from ci_lib.jenkins.client.doctor.findings import Check
from ci_lib.jenkins.client.jobs import job_names, look_up
from ci_lib.results.base import Record

__all__ = ["Check", "examine"]


def examine(connection: Connection, pipeline: Pipeline, *, plain: bool | None = None) -> Iterator[Check]:
    """Check the server. `plain` tells the kind of job; by default it is that of the job there, or else multibranch."""
    # A wrong address or login is an error, and not a list of things that could not be checked.
    connection.read(Record, "", "mode")
    names = job_names(pipeline)
    if plain is None:
        job = look_up(connection, names)
        plain = job is not None and not job.is_multibranch

    yield from plugins.examine(connection, pipeline, plain=plain)
    yield from labels.examine(connection, pipeline)
    yield from credentials.examine(connection, pipeline, names)
    yield from fault_job.examine(connection, pipeline, names, plain=plain)
