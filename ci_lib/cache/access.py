"""How one run may use the store, and looking a stage up in it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ci_lib.cache import key
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status, StoredFile
from ci_lib.store import Store
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class CacheHit:
    """An earlier pass that may stand in for the stage."""

    result: StageResult


@dataclass(frozen=True)
class CacheMiss:
    reason: str


@dataclass(frozen=True)
class StoreAccess:
    """The store, and what a run may do with it."""

    store: Store
    can_write: bool
    can_reuse: bool = True
    # Packages and outputs travel between stages through the store, and need not be in the run's folder.
    transfers_files: bool = False
    # A look-up reads an entry's files, to check their hashes.
    verifies_files: bool = True

    def look_up(
        self,
        job: Job,
        plan: Plan,
        image_id: str | None,
        source_digest: str,
        finished_stages: Mapping[str, StageResult],
        deadline: Deadline,
    ) -> CacheHit | CacheMiss:
        if image_id is None:
            return CacheMiss("its image is to be rebuilt, or cannot be resolved")
        parts = key.key_parts(job, image_id, source_digest, finished_stages)
        scopes = key.scopes(plan.facts)
        entry = self.store.find(
            plan.pipeline,
            job.id,
            key.key_of(parts),
            scopes,
            deadline,
            pin_for=plan.id if self.can_write else None,
            verify=self.verifies_files,
        )
        if entry is None:
            return self._explain_miss(job, plan, parts)
        origin = entry.url or f"the run {entry.run}"
        update = {"status": Status.CACHED, "reason": f"from {origin}", "allow_failure": job.stage.allow_failure}
        return CacheHit(entry.result.model_copy(update=update))

    def _explain_miss(self, job: Job, plan: Plan, parts: key.Parts) -> CacheMiss:
        latest = self.store.latest(plan.pipeline, job.id, key.scopes(plan.facts))
        if latest is None:
            return CacheMiss("nothing is stored for it")
        changed_parts = key.differences(latest.parts, parts)
        if changed_parts:
            return CacheMiss(f"changed since the last stored pass: {changed_parts}")
        return CacheMiss("what was stored is damaged or gone")


def with_files_in_store(result: StageResult) -> StageResult:
    """Return the result with each of its files marked as one to be fetched from the store."""

    def marked(file: StoredFile) -> StoredFile:
        return file.model_copy(update={"in_store": True})

    packages = {name: tuple(marked(deb) for deb in debs) for name, debs in result.packages.items()}
    outputs = marked(result.outputs) if result.outputs else None
    return result.model_copy(update={"packages": packages, "outputs": outputs})


def why_never_cached(job: Job) -> CacheMiss | None:
    """Return the reason why this job cannot be cached although it sets `cache`, or None if it can."""
    if job.stage.benchmarks:
        return CacheMiss("benchmarks are never cached")
    return None
