"""How one run uses the store."""

from collections.abc import Mapping
from dataclasses import dataclass

from ci_lib.cache import key
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status
from ci_lib.store import Store
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class StoreAccess:
    store: Store
    writes: bool
    reuses: bool = True
    transfers_files: bool = False  # packages and outputs travel through it, and need not be in the run's folder
    verifies: bool = True

    def look_up(
        self,
        job: Job,
        plan: Plan,
        image: str | None,
        sources: str,
        finished_stages: Mapping[str, StageResult],
        deadline: Deadline,
    ) -> StageResult | str:
        """An earlier pass that may stand in for the job, or why there is none."""
        if image is None:
            return "its image is to be rebuilt, or cannot be resolved"
        parts = key.key_parts(job, image, sources, finished_stages)
        scopes, cache_key = key.scopes(plan.facts), key.key_of(parts)
        pin_for = plan.id if self.writes else None
        if entry := self.store.find(
            plan.pipeline, job.id, cache_key, scopes, deadline, pin_for=pin_for, verify=self.verifies
        ):
            update = {"status": Status.CACHED, "reason": f"from {entry.url or f'the run {entry.run}'}"}
            return entry.result.model_copy(update={**update, "allow_failure": job.stage.allow_failure})
        if not (last := self.store.latest(plan.pipeline, job.id, scopes)):
            return "nothing is stored for it"
        if changed := key.differences(last.parts, parts):
            return f"changed since the last stored pass: {changed}"
        return "what was stored is damaged or gone"


def in_store(result: StageResult) -> StageResult:
    """The result with its files marked as to be had from the store."""
    mark = {"in_store": True}
    packages = {name: tuple(deb.model_copy(update=mark) for deb in debs) for name, debs in result.packages.items()}
    outputs = result.outputs and result.outputs.model_copy(update=mark)
    return result.model_copy(update={"packages": packages, "outputs": outputs})


def why_never_cached(job: Job) -> str | None:
    """For a job that has the key `cache`."""
    return "benchmarks are never cached" if job.stage.benchmarks else None
