"""How one run may use the store, and looking a stage up in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ci_lib.cache import key
from ci_lib.cache.key import StageInputs
from ci_lib.cache.machine import Facts
from ci_lib.cache.upstream import with_upstream
from ci_lib.errors import Fault
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, Status, StoredFile
from ci_lib.runtime.base import Runtime
from ci_lib.runtime.image_spec import ImageSpec
from ci_lib.store import Entry, Store
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class CacheHit:
    """An earlier pass that may stand in for the stage."""

    result: StageResult


@dataclass(frozen=True)
class CacheMiss:
    reason: str


@dataclass(frozen=True)
class ExpectedImage:
    """The image that a stage would run in."""

    # What a key knows it by. None means unknown.
    id: str | None
    # The engine's id for what this machine has built from the image's Dockerfile, if entries must have run in that.
    local_build: str | None = None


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

    def expected_image(self, runtime: Runtime, image: ImageSpec | None, deadline: Deadline) -> ExpectedImage:
        image_id = runtime.expected_image_id(image, deadline)
        # Machines that share a store each build the image for themselves, and no two builds have one id.
        if image_id is None or self.store.shared:
            return ExpectedImage(image_id)
        return ExpectedImage(image_id, local_build=runtime.built_image_id(image, deadline))

    def look_up(
        self, inputs: StageInputs, image: ExpectedImage, possible_facts: Sequence[Facts], deadline: Deadline
    ) -> CacheHit | CacheMiss:
        """Look for a pass with these inputs and this image, on a machine with any of these sets of facts."""
        if image.id is None:
            return CacheMiss("its image is to be rebuilt, or cannot be resolved")
        possible_parts = [inputs.key_parts(image.id, facts) for facts in possible_facts]
        found_entries = (self._find(inputs, key.key_of(parts), deadline) for parts in possible_parts)
        entry = next(filter(None, found_entries), None)
        if entry is None:
            entry = self._find_from_first_release(inputs, image.id, possible_facts[0], deadline)
        if entry is None:
            return self._explain_miss(inputs, possible_parts, deadline)
        if _ran_in_another_build_of(image, entry, inputs):
            return CacheMiss("its image has been built again since the stored pass")

        origin = entry.url or f"the run {entry.run}"
        allow_failure = inputs.job.stage.allow_failure
        update = {"status": Status.CACHED, "reason": f"from {origin}", "allow_failure": allow_failure}
        return CacheHit(with_upstream(entry.result.model_copy(update=update), inputs.job, inputs.finished_stages))

    def _find(self, inputs: StageInputs, entry_key: str, deadline: Deadline) -> Entry | None:
        plan = inputs.plan
        return self.store.find(
            plan.pipeline,
            inputs.job.id,
            entry_key,
            key.scopes(plan.facts),
            deadline,
            pin_for=plan.id if self.can_write else None,
            verify=self.verifies_files,
        )

    def _find_from_first_release(
        self, inputs: StageInputs, image_id: str, facts: Facts, deadline: Deadline
    ) -> Entry | None:
        parts = inputs.key_parts(image_id, facts)
        current_key = key.key_of(parts)
        old_key = inputs.first_release_key(image_id, facts)
        if old_key is None or old_key == current_key:
            return None
        entry = self._find(inputs, old_key, deadline)
        if entry and self.can_write:
            # Under its old key, the entry would be lost to the next comment in ci.yaml.
            update = {"key": current_key, "parts": dict(parts), "scope": key.scopes(inputs.plan.facts)[0]}
            with suppress(Fault, OSError):
                self.store.write_entry(entry.model_copy(update=update), deadline)
        return entry

    def _explain_miss(self, inputs: StageInputs, possible_parts: Sequence[key.Parts], deadline: Deadline) -> CacheMiss:
        latest = self.store.latest(inputs.plan.pipeline, inputs.job.id, key.scopes(inputs.plan.facts), deadline)
        if latest is None:
            return CacheMiss("nothing is stored for it")
        changed_parts = min((key.differences(latest.parts, parts) for parts in possible_parts), key=len)
        if changed_parts:
            return CacheMiss(f"changed since the last stored pass: {changed_parts}")
        return CacheMiss("what was stored is damaged or gone")


def _ran_in_another_build_of(image: ExpectedImage, entry: Entry, inputs: StageInputs) -> bool:
    """Return whether the stage would get another image than the entry did, although both have one Dockerfile."""
    used_image = entry.result.image
    if used_image is None:
        return False
    for need in inputs.job.waits_for:
        result = inputs.finished_stages.get(need)
        if result and used_image.digest and image.id in result.pushed:
            return result.pushed[image.id].partition("@")[2] != used_image.digest.partition("@")[2]
    return image.local_build is not None and image.local_build != used_image.id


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
