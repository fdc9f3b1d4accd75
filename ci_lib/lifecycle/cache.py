"""A run's dealings with the store: which one it uses, which jobs it finds cached while planning, and leaving it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_lib.cache.access import CacheHit, CacheMiss, StoreAccess, why_never_cached, with_files_in_store
from ci_lib.cache.sources import source_digest
from ci_lib.config.caching import Cache
from ci_lib.errors import Fault, StageFailed, UsageError
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.runtime import DEFAULT_RUNTIME, choose_runtime, runtime_for
from ci_lib.runtime.base import Runtime
from ci_lib.runtime.image_spec import image_of, images_pushed_by
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline


def agent_store_access(plan: Plan) -> StoreAccess:
    """Return the store of a Jenkins agent. That is the agent's own if the run may not log in to the shared one."""
    needs_login = plan.store is not None and plan.store.credentials is not None
    if needs_login and not plan.trust.may_log_in:
        store = open_store(None)
    else:
        store = open_store(plan.store)
    return StoreAccess(store, can_write=plan.trust.may_write_store, transfers_files=store.shared)


def local_store_access(plan: Plan, warn: Callable[[str], None], *, can_reuse: bool = True) -> StoreAccess | None:
    """Return the store of a local run, or None if no stage sets `cache`."""
    if not any(job.stage.cache for job in plan.jobs.values()):
        return None
    try:
        store = open_store(plan.store)
    except UsageError as error:
        warn(f"this machine's own cache is used, not the store: {error}")
        store = open_store(None)
    return StoreAccess(store, can_write=True, can_reuse=can_reuse)


def release(store_access: StoreAccess | None, plan: Plan) -> None:
    """Let `cache prune` have what the run was using. If this fails, the run's hold on it expires by itself."""
    if store_access and store_access.can_write:
        with suppress(Fault, OSError):
            store_access.store.release(plan.id)


def mark_cached_jobs(
    plan: Plan, checkout: Path, runtime: Runtime, store_access: StoreAccess | None, deadline: Deadline
) -> Plan:
    """Mark the jobs that need not run, and give the others that set `cache` the reason why they must.

    Without `store_access` the cache is each agent's own, so only pushed images are looked for.
    """
    cache_lookup = _CacheLookup(plan, checkout, runtime, store_access, deadline)
    jobs: dict[str, Job] = {}
    for job in plan.jobs.values():
        lookup = cache_lookup.find(job, jobs) if job.action == "run" else None
        if isinstance(lookup, CacheHit):
            job = job.model_copy(update={"action": "cached", "reason": lookup.result.reason, "cached": lookup.result})
        elif isinstance(lookup, CacheMiss):
            job = job.model_copy(update={"reason": f"not cached: {lookup.reason}"})
        jobs[job.id] = job
    return plan.model_copy(update={"jobs": jobs})


def preview_cached_jobs(plan: Plan, checkout: Path, runtime_name: str | None, warn: Callable[[str], None]) -> Plan:
    """Mark the cached jobs for `ci-lib plan`. This reads no package, and writes nothing."""
    store_access = local_store_access(plan, warn)
    if store_access:
        store_access = replace(store_access, can_write=False, verifies_files=False)
    return mark_cached_jobs(plan, checkout, choose_runtime(runtime_name), store_access, Deadline())


class _CacheLookup:
    """Looks up the jobs of one plan. The cells of a matrix share sources and images, so it remembers both."""

    def __init__(
        self, plan: Plan, checkout: Path, runtime: Runtime, store_access: StoreAccess | None, deadline: Deadline
    ) -> None:
        self._plan = plan
        self._checkout = checkout
        self._runtime = runtime
        self._store_access = store_access
        self._deadline = deadline
        self._image_ids: dict[str, str | None] = {}
        self._source_digests: dict[str, str] = {}
        # Once the store has failed to answer, it is not asked again for each further job.
        self._outage: CacheMiss | None = None

    def find(self, job: Job, earlier_jobs: Mapping[str, Job]) -> CacheHit | CacheMiss | None:
        """Return None for a job that has nothing to look up."""
        try:
            if job.images_to_push:
                return self._find_pushed_images(job)
            if not job.stage.cache or not self._store_access:
                return None
            return why_never_cached(job) or self._outage or self._look_up(job, earlier_jobs)
        except StageFailed as error:
            # The stage will meet the same error, and fail with it.
            return CacheMiss(str(error))
        except (Fault, OSError) as error:
            self._outage = CacheMiss(f"the store cannot be read: {error}")
            return self._outage

    def _find_pushed_images(self, job: Job) -> CacheHit | None:
        # The job runs on another agent, which may have an engine although this one runs stages on its host.
        runtime = self._runtime if self._runtime.uses_images else choose_runtime(DEFAULT_RUNTIME)
        pushed = runtime.find_pushed_images(images_pushed_by(job, self._plan, self._checkout), self._deadline)
        if not pushed:
            return None
        return CacheHit(StageResult(status=Status.CACHED, reason="in its registry", pushed=pushed))

    def _look_up(self, job: Job, earlier_jobs: Mapping[str, Job]) -> CacheHit | CacheMiss:
        assert self._store_access and job.stage.cache
        producer_results = {}
        for producer in job.producers:
            cached_result = earlier_jobs[producer].cached
            if cached_result is None:
                return CacheMiss(f"it depends on what {producer} makes")
            producer_results[producer] = cached_result

        sources = self._source_digest(job.stage.cache)
        lookup = self._store_access.look_up(
            job, self._plan, self._image_id(job), sources, producer_results, self._deadline
        )
        if isinstance(lookup, CacheHit):
            return CacheHit(with_files_in_store(lookup.result))
        return lookup

    def _source_digest(self, cache: Cache) -> str:
        settings = cache.model_dump_json()
        if settings not in self._source_digests:
            self._source_digests[settings] = source_digest(self._checkout, cache, self._deadline)
        return self._source_digests[settings]

    def _image_id(self, job: Job) -> str | None:
        definition = job.model_dump_json(include={"image_name", "image"})
        if definition not in self._image_ids:
            image = image_of(job, self._plan, self._checkout)
            self._image_ids[definition] = runtime_for(job, self._runtime).expected_image_id(image, self._deadline)
        return self._image_ids[definition]
