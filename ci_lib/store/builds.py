"""The builds of the main branch by their commits, each with all that it takes to run one of its stages again.

    ci-lib-records-v1/<pipeline id>/commits/<start>-<run id>-<commit>.json.gz

The commit is in the name, so one listing tells which commits have a build.
"""

import re
from collections.abc import Iterator

from ci_lib.plan.model import Job, Plan
from ci_lib.results.base import Record
from ci_lib.results.run import StageResult
from ci_lib.store import record_files
from ci_lib.store.backend import Backend
from ci_lib.system.cancellation import Deadline

_FORMAT = 1
_KEPT_BUILDS = 1000
_COMMIT_IN_NAME = re.compile(r"-(?P<commit>[0-9a-f]{40}|[0-9a-f]{64})\.json\.gz$")


class RecordedBuild(Record):
    """One build of the main branch. Pruning may have removed its files since."""

    format: int = _FORMAT
    commit: str
    plan: Plan
    # Each stage's status, with its packages and outputs, which are marked as being in the store, and its benchmarks.
    stages: dict[str, StageResult]

    def job_of_cell(self, cell_id: str) -> Job | None:
        """Return the job that runs a whole cell, whatever shards it had, or None if this build left the cell out."""
        for job in self.plan.jobs.values():
            if job.cell_id == cell_id and job.action != "skipped":
                return job.model_copy(update={"action": "run", "cached": None, "shard": None})
        return None


class RecordedBuilds:
    """The recorded builds of one pipeline. It lists them once, so it does not see those that others add later."""

    def __init__(self, backend: Backend, pipeline: str) -> None:
        self._backend = backend
        self._folder = f"{record_files.folder_of(pipeline)}commits/"
        self._listing: list[tuple[str, str]] | None = None

    def commits(self, deadline: Deadline) -> set[str]:
        """Return the commits that have a build."""
        return {commit for _, commit in self._names_and_commits(deadline)}

    def of_commit(self, commit: str, deadline: Deadline) -> Iterator[RecordedBuild]:
        """Yield the builds of a commit that can be read, newest first."""
        for name, commit_in_name in self._names_and_commits(deadline):
            if commit_in_name != commit:
                continue
            build = record_files.read_record(self._backend, name, RecordedBuild, deadline)
            if build and build.format == _FORMAT and build.commit == commit:
                yield build

    def add(self, build: RecordedBuild, deadline: Deadline) -> None:
        stem = record_files.stem_of_build(build.plan.started, build.plan.id)
        # As in plan.json, the keys at their defaults are left out, so that an earlier release knows all the others.
        content = build.model_dump_json(exclude_defaults=True, by_alias=True)
        record_files.write_json(self._backend, f"{self._folder}{stem}-{build.commit}.json.gz", content, deadline)
        self._listing = None
        for old_name, _ in self._names_and_commits(deadline)[_KEPT_BUILDS:]:
            self._backend.delete(old_name, deadline)

    def _names_and_commits(self, deadline: Deadline) -> list[tuple[str, str]]:
        """Return the name and the commit of each build, newest first."""
        if self._listing is None:
            names = record_files.names_newest_first(self._backend, self._folder, deadline)
            matches = (_COMMIT_IN_NAME.search(name) for name in names)
            self._listing = [(match.string, match["commit"]) for match in matches if match]
        return self._listing
