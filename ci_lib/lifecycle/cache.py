"""A run's dealings with the store: which one it uses, which jobs it finds cached while planning, and leaving it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_lib.cache.access import CacheHit, CacheMiss, ExpectedImage, StoreAccess, why_never_cached, with_files_in_store
from ci_lib.cache.key import StageInputs
from ci_lib.cache.machine import Machine
from ci_lib.cache.repacking import needs_repacking
from ci_lib.cache.scripts import read_stage_scripts
from ci_lib.cache.sources import Sources
from ci_lib.cache.upstream import with_upstream
from ci_lib.errors import CiLibError, Fault, StageFailed, UsageError
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.runtime import DEFAULT_RUNTIME, choose_runtime, runtime_for
from ci_lib.runtime.base import Runtime
from ci_lib.runtime.image_spec import image_of, images_pushed_by
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline, StopSignal

_RELEASE_SECONDS = 30
# A run stops within five seconds of a signal. Leaving the store may go on until this many have passed.
_RELEASE_GRACE_SECONDS = 3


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


def release(store_access: StoreAccess | None, plan: Plan, stop: StopSignal | None = None) -> None:
    """Let `cache prune` have what the run was using. If this fails, the run's hold on it expires by itself."""
    if store_access and store_access.can_write:
        with suppress(CiLibError, OSError):
            store_access.store.release(plan.id, Deadline(stop, _RELEASE_SECONDS, grace=_RELEASE_GRACE_SECONDS))


def mark_cached_jobs(
    plan: Plan, checkout: Path, runtime: Runtime, store_access: StoreAccess | None, deadline: Deadline
) -> Plan:
    """Mark the jobs that need not run, and give the others that set `cache` the reason why they must.

    Without `store_access` the cache is each agent's own, so only pushed images are looked for.
    """
    cache_lookup = _CacheLookup(plan, checkout, runtime, store_access, deadline)
    jobs: dict[str, Job] = {}
    for job in plan.jobs.values():
        lookup = cache_lookup.find(job) if job.action == "run" else None
        if isinstance(lookup, CacheHit):
            job = job.model_copy(update={"action": "cached", "reason": lookup.result.reason, "cached": lookup.result})
        elif isinstance(lookup, CacheMiss):
            job = job.model_copy(update={"reason": f"not cached: {lookup.reason}"})
        cache_lookup.foresee(job)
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
        self._images: dict[str, ExpectedImage] = {}
        self._sources = Sources(checkout, deadline, plan.project)
        # For each job so far, the result that later keys would go by, or else the job that first has to make its files.
        self._foreseen_results: dict[str, StageResult] = {}
        self._awaited_makers: dict[str, str] = {}
        # Once the store has failed to answer, it is not asked again for each further job.
        self._outage: CacheMiss | None = None

    def foresee(self, job: Job) -> None:
        """Note what is known of a job's files before it runs. Each job must come after those that it waits for."""
        if job.cached:
            self._foreseen_results[job.id] = job.cached
        elif job.action == "run":
            makes_files = bool(job.stage.packages or job.stage.outputs)
            maker = job.id if makes_files else self._awaited_maker(job)
            if maker:
                self._awaited_makers[job.id] = maker
            else:
                passed = StageResult(status=Status.PASSED)
                self._foreseen_results[job.id] = with_upstream(passed, job, self._foreseen_results)

    def find(self, job: Job) -> CacheHit | CacheMiss | None:
        """Return None for a job that has nothing to look up."""
        try:
            if job.images_to_push:
                return self._find_pushed_images(job)
            if not job.stage.cache or not self._store_access:
                return None
            return why_never_cached(job) or self._outage or self._look_up(job)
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

    def _awaited_maker(self, job: Job) -> str | None:
        for need in job.waits_for:
            if need in self._awaited_makers:
                return self._awaited_makers[need]
        return None

    def _look_up(self, job: Job) -> CacheHit | CacheMiss:
        assert self._store_access
        maker = self._awaited_maker(job)
        if maker:
            return CacheMiss(f"it depends on what {maker} makes")

        sources = self._sources.seen_by(job)
        script_names = read_stage_scripts(job, sources)
        in_container = runtime_for(job, self._runtime).uses_images
        machine = Machine(job, self._plan, script_names, sources, in_container, self._checkout)
        dependency = machine.dependency()
        if dependency and not self._could_run_here(job):
            return CacheMiss(f"it depends on its agent's {dependency}, so the agent looks it up")
        gpus = machine.expected_gpus()
        if gpus is None:
            return CacheMiss("it depends on its GPU, which is known only once it starts")

        inputs = StageInputs(job, self._plan, script_names, sources, self._foreseen_results)
        lookup = self._store_access.look_up(inputs, self._image(job), machine.possible_facts(gpus), self._deadline)
        if isinstance(lookup, CacheMiss):
            return lookup
        if needs_repacking(job, lookup.result):
            return CacheMiss(f"its stored files are packed again as {job.version}, with nothing compiled")
        return CacheHit(with_files_in_store(lookup.result))

    def _could_run_here(self, job: Job) -> bool:
        """Return whether the job might be given this very machine, whose facts then serve as well as any other's."""
        if self._plan.facts.trigger == "local" or not job.stage.agent:
            return True
        return job.stage.agent in os.environ.get("NODE_LABELS", "").split()

    def _image(self, job: Job) -> ExpectedImage:
        assert self._store_access
        definition = job.model_dump_json(include={"image_name", "image"})
        if definition not in self._images:
            image = image_of(job, self._plan, self._checkout)
            runtime = runtime_for(job, self._runtime)
            self._images[definition] = self._store_access.expected_image(runtime, image, self._deadline)
        return self._images[definition]
