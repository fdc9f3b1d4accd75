"""A run's dealings with the store: which one it uses, what it can tell before any stage starts, and leaving it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ci_lib.cache.access import StoreAccess, in_store, why_never_cached
from ci_lib.cache.sources import source_digest
from ci_lib.cache.stage import HOST
from ci_lib.config.caching import Cache
from ci_lib.errors import Fault, StageFailed, UsageError
from ci_lib.executor.scratch import choose_runtime
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.table import uses_container
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline


def agent_store_access(plan: Plan) -> StoreAccess:
    """A fork writes nothing, and has no login with which to read."""
    fork = plan.facts.fork
    store = open_store(None if fork and plan.store and plan.store.credentials else plan.store)
    return StoreAccess(store, writes=not fork, transfers_files=store.shared)


def local_store_access(plan: Plan, warn: Callable[[str], None], *, reuses: bool = True) -> StoreAccess | None:
    if not any(job.stage.cache for job in plan.jobs.values()):
        return None
    try:
        return StoreAccess(open_store(plan.store), writes=True, reuses=reuses)
    except UsageError as error:
        warn(f"this machine's own cache is used, not the store: {error}")
        return StoreAccess(open_store(None), writes=True, reuses=reuses)


def release(store_access: StoreAccess | None, plan: Plan) -> None:
    """Let `cache prune` have what the run was using. If this fails, its hold runs out by itself."""
    if store_access and store_access.writes:
        with suppress(Fault, OSError):
            store_access.store.release(plan.id)


def mark_cached_jobs(
    plan: Plan, checkout: Path, runtime: str, store_access: StoreAccess | None, deadline: Deadline
) -> Plan:
    """Mark the jobs that need not run, and give the others that have `cache` the reason.

    Without `keeping` the cache is each agent's own, so only images are looked for.
    """
    seer = _CacheLookup(plan, checkout, runtime, store_access, deadline)
    jobs: dict[str, Job] = {}
    for job in plan.jobs.values():
        found = seer.find(job, jobs) if job.action == "run" else ""
        if isinstance(found, StageResult):
            job = job.model_copy(update={"action": "cached", "reason": found.reason, "cached": found})
        elif found:
            job = job.model_copy(update={"reason": f"not cached: {found}"})
        jobs[job.id] = job
    return plan.model_copy(update={"jobs": jobs})


def preview_cached_jobs(plan: Plan, checkout: Path, runtime: str | None, warn: Callable[[str], None]) -> Plan:
    """For showing: it reads no package, and writes nothing."""
    store_access = local_store_access(plan, warn)
    looking = store_access and replace(store_access, writes=False, verifies=False)
    return mark_cached_jobs(plan, checkout, choose_runtime(runtime), looking, Deadline())


class _CacheLookup:
    def __init__(
        self, plan: Plan, checkout: Path, runtime: str, store_access: StoreAccess | None, deadline: Deadline
    ) -> None:
        self._plan, self._checkout, self._runtime, self._store_access, self._deadline = (
            plan,
            checkout,
            runtime,
            store_access,
            deadline,
        )
        self._images: dict[str, str | None] = {}
        self._outage = ""
        # The cells of a matrix ask for the same files.
        self._sources = cache(lambda text: source_digest(checkout, Cache.model_validate_json(text), deadline))

    def find(self, job: Job, earlier: Mapping[str, Job]) -> StageResult | str:
        try:
            if job.images_to_push:
                pushed = job_images.already_pushed(job, self._plan, self._checkout, self._deadline)
                return StageResult(status=Status.CACHED, reason="in its registry", pushed=pushed) if pushed else ""
            if not job.stage.cache or not self._store_access:
                return ""
            return why_never_cached(job) or self._outage or self._look_up(job, earlier)
        except StageFailed as error:  # the stage will say so too, and fail
            return str(error)
        except (Fault, OSError) as error:
            self._outage = f"the store cannot be read: {error}"
            return self._outage

    def _look_up(self, job: Job, earlier: Mapping[str, Job]) -> StageResult | str:
        assert self._store_access and job.stage.cache
        producers = [earlier[id_] for id_ in job.producers]
        if running := next((producer.id for producer in producers if not producer.cached), None):
            return f"it depends on what {running} makes"
        finished_stages = {producer.id: producer.cached for producer in producers if producer.cached}
        sources = self._sources(job.stage.cache.model_dump_json())
        found = self._store_access.look_up(job, self._plan, self._image(job), sources, finished_stages, self._deadline)
        return found if isinstance(found, str) else in_store(found)

    def _image(self, job: Job) -> str | None:
        if not job.image or not uses_container(job, self._runtime):
            return HOST
        if (text := f"{job.image_name} {job.image.model_dump_json()}") not in self._images:
            self._images[text] = job_images.expected_image_id(job, self._plan, self._checkout, self._deadline)
        return self._images[text]
