"""One build on a server: its state and its artifacts."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import quote

from ci_lib.errors import UsageError
from ci_lib.jenkins.client.connection import Connection, NotFound, printable
from ci_lib.jenkins.client.downloads import Download
from ci_lib.jenkins.client.links import job_path, parse_link
from ci_lib.jenkins.client.login import Login
from ci_lib.results.base import Record
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline


class MissingArtifact(NotFound):
    """The build is there, but the file is not."""


class State(Record):
    number: int
    building: bool
    # It can be set while the build still runs.
    result: str | None = None


class _Artifact(Record):
    relativePath: str


class _Artifacts(Record):
    artifacts: tuple[_Artifact, ...]


@dataclass(frozen=True)
class Build:
    """One build. Its addresses are made from names and numbers, never taken from the server's replies."""

    connection: Connection
    job: tuple[str, ...]
    number: int

    @classmethod
    def named(cls, connection: Connection, job: tuple[str, ...], name: str) -> "Build":
        """Find a build by its number, or by a permalink, which is resolved once so that it cannot move."""
        if name.isdigit():
            return cls(connection, job, int(name))
        permalink_path = f"{job_path(job)}{name}/"
        try:
            state = connection.read(State, permalink_path, "number,building")
        except NotFound:
            # `not_found` adds the last of these alternatives, with its "or".
            raise connection.not_found(
                f"{connection.root}{job_path(job)} has no {name}: it has none yet, it is a folder or a "
                "multibranch job and the branch is missing from the link, the name is wrong"
            ) from None
        return cls(connection, job, state.number)

    @property
    def path(self) -> str:
        return f"{job_path(self.job)}{self.number}/"

    @property
    def url(self) -> str:
        return self.connection.root + self.path

    def missing(self) -> NotFound:
        return self.connection.not_found(f"there is no build {self.url}: it was discarded, the link is wrong")

    def state(self) -> State:
        try:
            return self.connection.read(State, self.path, "number,building,result")
        except NotFound:
            raise self.missing() from None

    def artifacts(self) -> list[str]:
        try:
            listed = self.connection.read(_Artifacts, self.path, "artifacts[relativePath]")
        except NotFound:
            raise self.missing() from None
        return sorted(artifact.relativePath for artifact in listed.artifacts)

    def read_artifact(self, path: str, limit: int) -> bytes:
        """Return the content of a small file. One of over `limit` bytes is an error."""
        buffer = io.BytesIO()
        self.copy_artifact(path, buffer, Deadline(), limit=limit)
        return buffer.getvalue()

    def download_artifact(
        self,
        path: str,
        target: Path,
        deadline: Deadline,
        progress: Callable[[int], None] | None = None,
        size: int | None = None,
    ) -> None:
        """Write `target` whole or not at all. `progress` gets the bytes so far, which fall if it starts again."""
        with files.replacing(target) as file:
            self.copy_artifact(path, file, deadline, progress, limit=size, exact=size is not None)

    def copy_artifact(
        self,
        path: str,
        file: IO[bytes],
        deadline: Deadline,
        progress: Callable[[int], None] | None = None,
        *,
        limit: int | None = None,
        exact: bool = False,
    ) -> None:
        check_artifact_path(path)
        address = f"{self.path}artifact/{quote(path, errors='replace')}"
        try:
            Download(self.connection, address, file, deadline, progress, limit, exact).run()
        except NotFound:
            if self.state().building:
                reason = "The build is still running."
            else:
                reason = "Either the build never archived it, or it is gone: old artifacts get discarded."
            raise MissingArtifact(f"{self.url} has no artifact {printable(path)}. {reason}") from None


def check_artifact_path(path: str) -> None:
    if "\0" in path or any(segment in ("", ".", "..") for segment in path.split("/")):
        raise UsageError(f"{path!r} is not a path inside a build's artifacts")


def open_build(link: str) -> Build:
    """Return the build behind any link to it or to one of its pages. A job's link stands for its last build."""
    login = Login.from_environment()
    parts = parse_link(link, login.server)
    return Build.named(Connection(parts.root, login), parts.job, parts.build)
