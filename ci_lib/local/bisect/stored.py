"""Finds the packages of a commit that need not be compiled: in the records of the main branch, or in the cache."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ci_lib.cache.key import scopes
from ci_lib.errors import Fault, UsageError
from ci_lib.lifecycle.cache import local_store_access, mark_cached_jobs
from ci_lib.local.bisect.planning import CommitPlan
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult
from ci_lib.runtime.base import Runtime
from ci_lib.store import Store, open_store
from ci_lib.store.builds import RecordedBuild, RecordedBuilds
from ci_lib.system.cancellation import Deadline

# These keys of a stage decide what it makes. Its `env` is among the job's variables.
_DEFINING_KEYS = {"run", "outputs", "install", "fetch"}


@dataclass(frozen=True)
class StoredInputs:
    """The results of some of a commit's producers, whose files are all in one store."""

    results: Mapping[str, StageResult]
    store: Store
    # What the user is told of their origin.
    origin: str


def stores_of(plan: Plan) -> list[Store]:
    """Return this machine's own store, whose debs were made for it, and then the shared one."""
    stores = [open_store(None)]
    if plan.store:
        # The cache warns of a store whose address is not set.
        with suppress(UsageError):
            stores.append(open_store(plan.store))
    return stores


class StoredBuilds:
    """What the stores have of one pipeline. Trouble with a store only costs builds."""

    def __init__(self, bad_end: CommitPlan, runtime: Runtime, deadline: Deadline, warn: Callable[[str], None]) -> None:
        self._bad_end = bad_end
        self._runtime = runtime
        self._deadline = deadline
        self._warn = warn
        access = local_store_access(bad_end.plan, warn)
        # The files are checked when they are fetched.
        self._cache = replace(access, can_write=False, verifies_files=False) if access else None

    def may_have(self, commit: str) -> bool:
        """Return whether `find` is worth a checkout of the commit."""
        is_recorded = any(commit in builds.commits(self._deadline) for _, builds in self._records)
        return is_recorded or commit in self._cached_commits

    def find(self, planned: CommitPlan, sources: Path) -> StoredInputs | None:
        """Return what is stored for a commit that is checked out in `sources`. The cache may have only a part."""
        try:
            return self._find_recorded(planned) or self._find_cached(planned, sources)
        except (Fault, OSError) as error:
            self._warn(f"stored packages cannot be read: {error}")
            return None

    @cached_property
    def _records(self) -> list[tuple[Store, RecordedBuilds]]:
        records = []
        for store in stores_of(self._bad_end.plan):
            builds = store.builds(self._bad_end.plan.pipeline)
            try:
                builds.commits(self._deadline)
            except (Fault, OSError) as error:
                self._warn(f"the records of the main branch cannot be read, so their commits are built again: {error}")
            else:
                records.append((store, builds))
        return records

    @cached_property
    def _cached_commits(self) -> set[str]:
        """The commits at which a producer has left an entry in the cache."""
        plan = self._bad_end.plan
        commits: set[str] = set()
        for producer in self._bad_end.producers:
            if self._cache and producer.stage.cache:
                with suppress(Fault, OSError):
                    store = self._cache.store
                    commits |= store.cached_commits(plan.pipeline, producer.id, scopes(plan.facts), self._deadline)
        return commits

    def _find_recorded(self, planned: CommitPlan) -> StoredInputs | None:
        for store, builds in self._records:
            for build in builds.of_commit(planned.commit, self._deadline):
                if not _has_inputs_of(planned, build):
                    continue
                results = {producer: build.stages[producer] for producer in planned.job.producers}
                if all(store.has_file(file, self._deadline) for file in planned.job.inputs(results)):
                    return StoredInputs(results, store, "stored")
        return None

    def _find_cached(self, planned: CommitPlan, sources: Path) -> StoredInputs | None:
        if self._cache is None:
            return None
        plan = mark_cached_jobs(planned.plan, sources, self._runtime, self._cache, self._deadline)
        results = {job.id: job.cached for job in plan.jobs.values() if job.cached}
        return StoredInputs(results, self._cache.store, "cached") if results else None


def _has_inputs_of(planned: CommitPlan, build: RecordedBuild) -> bool:
    """Return whether the build made the files that the commit's job takes, in the way that they would be made here."""
    for producer in planned.producers:
        recorded_job = build.plan.jobs.get(producer.id)
        if recorded_job is None or _definition_of(recorded_job) != _definition_of(producer):
            return False
    return all(_has_files(planned, producer, build.stages[producer.id]) for producer in _direct_producers(planned))


def _direct_producers(planned: CommitPlan) -> Iterable[Job]:
    return (planned.plan.jobs[producer] for producer in planned.job.producers)


def _definition_of(job: Job) -> tuple[object, ...]:
    image = job.image.model_dump(exclude={"rebuild"}) if job.image else None
    return job.stage.model_dump(include=_DEFINING_KEYS), job.variables, image


def _has_files(planned: CommitPlan, producer: Job, result: StageResult) -> bool:
    has_packages = all(result.packages.get(package_id) for package_id in planned.packages_taken_from(producer))
    has_outputs = result.outputs is not None or not producer.stage.outputs
    return result.status.succeeded and has_packages and has_outputs
