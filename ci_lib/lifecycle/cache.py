"""A run's dealings with the store: which one it uses, what it can tell before any stage starts, and leaving it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ci_lib.cache.access import Keeping, in_store, why_never_cached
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
from ci_lib.system.cancellation import Watch


def keeping_on_agent(plan: Plan) -> Keeping:
    """A fork writes nothing, and has no login with which to read."""
    fork = plan.facts.fork
    store = open_store(None if fork and plan.store and plan.store.credentials else plan.store)
    return Keeping(store, writes=not fork, carries=store.shared)


def keeping_here(plan: Plan, warn: Callable[[str], None], *, reuses: bool = True) -> Keeping | None:
    if not any(job.stage.cache for job in plan.jobs.values()):
        return None
    try:
        return Keeping(open_store(plan.store), writes=True, reuses=reuses)
    except UsageError as error:
        warn(f"this machine's own cache is used, not the store: {error}")
        return Keeping(open_store(None), writes=True, reuses=reuses)


def release(keeping: Keeping | None, plan: Plan) -> None:
    """Let `cache prune` have what the run was using. If this fails, its hold runs out by itself."""
    if keeping and keeping.writes:
        with suppress(Fault, OSError):
            keeping.store.release(plan.id)


def foresee(plan: Plan, checkout: Path, runtime: str, keeping: Keeping | None, watch: Watch) -> Plan:
    """Mark the jobs that need not run, and give the others that have `cache` the reason.

    Without `keeping` the cache is each agent's own, so only images are looked for.
    """
    seer = _Seer(plan, checkout, runtime, keeping, watch)
    jobs: dict[str, Job] = {}
    for job in plan.jobs.values():
        found = seer.find(job, jobs) if job.action == "run" else ""
        if isinstance(found, StageResult):
            job = job.model_copy(update={"action": "cached", "reason": found.reason, "cached": found})
        elif found:
            job = job.model_copy(update={"reason": f"not cached: {found}"})
        jobs[job.id] = job
    return plan.model_copy(update={"jobs": jobs})


def foresee_here(plan: Plan, checkout: Path, runtime: str | None, warn: Callable[[str], None]) -> Plan:
    """For showing: it reads no package, and writes nothing."""
    keeping = keeping_here(plan, warn)
    looking = keeping and replace(keeping, writes=False, verifies=False)
    return foresee(plan, checkout, choose_runtime(runtime), looking, Watch())


class _Seer:
    def __init__(self, plan: Plan, checkout: Path, runtime: str, keeping: Keeping | None, watch: Watch) -> None:
        self._plan, self._checkout, self._runtime, self._keeping, self._watch = plan, checkout, runtime, keeping, watch
        self._images: dict[str, str | None] = {}
        self._outage = ""
        # The cells of a matrix ask for the same files.
        self._sources = cache(lambda text: source_digest(checkout, Cache.model_validate_json(text), watch))

    def find(self, job: Job, earlier: Mapping[str, Job]) -> StageResult | str:
        try:
            if job.pushes:
                pushed = job_images.already_pushed(job, self._plan, self._checkout, self._watch)
                return StageResult(status=Status.CACHED, reason="in its registry", pushed=pushed) if pushed else ""
            if not job.stage.cache or not self._keeping:
                return ""
            return why_never_cached(job) or self._outage or self._look_up(job, earlier)
        except StageFailed as error:  # the stage will say so too, and fail
            return str(error)
        except (Fault, OSError) as error:
            self._outage = f"the store cannot be read: {error}"
            return self._outage

    def _look_up(self, job: Job, earlier: Mapping[str, Job]) -> StageResult | str:
        assert self._keeping and job.stage.cache
        givers = [earlier[id_] for id_ in job.givers]
        if running := next((giver.id for giver in givers if not giver.cached), None):
            return f"it depends on what {running} makes"
        ended = {giver.id: giver.cached for giver in givers if giver.cached}
        sources = self._sources(job.stage.cache.model_dump_json())
        found = self._keeping.look_up(job, self._plan, self._image(job), sources, ended, self._watch)
        return found if isinstance(found, str) else in_store(found)

    def _image(self, job: Job) -> str | None:
        if not job.image or not uses_container(job, self._runtime):
            return HOST
        if (text := f"{job.image_name} {job.image.model_dump_json()}") not in self._images:
            self._images[text] = job_images.foreseen_identity(job, self._plan, self._checkout, self._watch)
        return self._images[text]
