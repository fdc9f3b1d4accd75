"""A stage's dealings with the store: reusing an earlier pass, fetching its inputs, and storing its own pass.

Trouble with the store only costs time, except when the stage's inputs are in it.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ci_lib.cache import key
from ci_lib.cache.access import CacheHit, CacheMiss, StoreAccess, why_never_cached, with_files_in_store
from ci_lib.cache.content import with_content_digest
from ci_lib.cache.key import StageInputs
from ci_lib.cache.machine import Machine
from ci_lib.cache.repacking import needs_repacking, repacked
from ci_lib.cache.scripts import read_stage_scripts
from ci_lib.cache.sources import Sources
from ci_lib.cache.upstream import with_upstream
from ci_lib.errors import Fault, ServiceFault, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import GpuInfo, StageResult, Status, now
from ci_lib.runtime import runtime_for
from ci_lib.runtime.base import Runtime
from ci_lib.runtime.image_spec import image_of
from ci_lib.store.model import Entry
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline


@dataclass
class StageCache:
    job: Job
    plan: Plan
    finished_stages: Mapping[str, StageResult]
    store_access: StoreAccess | None
    chosen_runtime: Runtime
    # Keys are made from the run's snapshot, since the checkout may have been edited since it was taken.
    snapshot: Path
    # A relative mount starts from here.
    checkout: Path
    run_folder: Path
    deadline: Deadline
    log: StageLog
    warn: Callable[[str], None]
    # The cards that the last look-up went by.
    _gpus_looked_up: Sequence[GpuInfo] | None = field(default=None, init=False)
    # Whether the stage has a key, which `reuse` finds out.
    _is_reusable: bool = field(default=False, init=False)

    def reuse(self) -> StageResult | None:
        """Return an earlier pass that stands in for the stage. Without one, say in the log why there is none."""
        if not self.job.stage.cache or not self.store_access:
            return None
        miss = why_never_cached(self.job) or self._read_machine()
        if not self.store_access.can_reuse:
            return None
        if miss:
            self.log.note(f"not cached: {miss.reason}")
            return None
        gpus = self._machine.expected_gpus()
        return None if gpus is None else self._reuse_for(gpus)

    def reuse_with(self, leased_gpus: Sequence[GpuInfo]) -> StageResult | None:
        """Look again, if the stage has got other GPUs than `reuse` expected, or if only its image could list them."""
        if not self._is_reusable or not self.store_access or not self.store_access.can_reuse:
            return None
        facts = self._machine.possible_facts(leased_gpus)
        if self._gpus_looked_up is not None and self._machine.possible_facts(self._gpus_looked_up) == facts:
            return None
        return self._reuse_for(leased_gpus)

    def fetch_inputs(self) -> None:
        """Download the packages and outputs that the stage's needs left in the store."""
        for file in self.job.inputs(self.finished_stages):
            target = self.run_folder / file.path
            if not file.in_store or target.exists():
                continue
            if not self.store_access:
                raise ServiceFault(f"{file.path} is in a store that this run cannot reach")
            self.log.begin(f"fetching {file.path}")
            self.store_access.store.fetch(file, target, self.deadline)

    def store(self, result: StageResult) -> StageResult:
        """Store a pass. Files that did not get there stay in the run's folder, and travel as without a store."""
        if any(job.stage.cache for job in self.plan.jobs.values()):
            result = with_content_digest(result, self.run_folder, self.deadline)
        result = with_upstream(result, self.job, self.finished_stages)
        access = self.store_access
        if not access or not access.can_write:
            return result
        if result.tests and (result.tests.quarantined or result.tests.inherited):
            # The entry would go on excusing the failure after its quarantine has ended, or on the main branch.
            self._is_reusable = False
        hands_files_on = access.transfers_files and bool(result.files)
        if not self._is_reusable and not hands_files_on:
            return result
        return self._save(access, result, is_reusable=self._is_reusable)

    def _save(self, access: StoreAccess, result: StageResult, *, is_reusable: bool) -> StageResult:
        self.log.begin(f"storing its result in {access.store.location}")
        try:
            access.store.save(self._entry_for(result, is_reusable=is_reusable), self.run_folder, self.deadline)
        except (Fault, TimedOut, OSError) as error:
            self.warn(f"{self.job.id} passed, but was not stored: {error}")
            return result
        return with_files_in_store(result) if access.transfers_files else result

    @property
    def _runtime(self) -> Runtime:
        return runtime_for(self.job, self.chosen_runtime)

    @cached_property
    def _inputs(self) -> StageInputs:
        sources = Sources(self.snapshot, self.deadline, self.plan.project, is_snapshot=True).seen_by(self.job)
        script_names = read_stage_scripts(self.job, sources)
        return StageInputs(self.job, self.plan, script_names, sources, self.finished_stages)

    @cached_property
    def _machine(self) -> Machine:
        in_container = self._runtime.uses_images
        inputs = self._inputs
        return Machine(self.job, self.plan, inputs.script_names, inputs.sources, in_container, self.checkout)

    def _read_machine(self) -> CacheMiss | None:
        """Return a miss if the machine's facts cannot be read. The stage then has no key, and is not stored by one."""
        try:
            self._machine.read_facts()
        except (Fault, OSError) as error:
            return CacheMiss(f"its inputs cannot be read: {error}")
        self._is_reusable = True
        return None

    def _reuse_for(self, gpus: Sequence[GpuInfo]) -> StageResult | None:
        assert self.store_access
        self._gpus_looked_up = gpus
        try:
            lookup = self._look_up(self.store_access, gpus)
        except (Fault, OSError) as error:
            lookup = CacheMiss(f"the store cannot be read: {error}")
        if isinstance(lookup, CacheHit):
            return lookup.result
        self.log.note(f"not cached: {lookup.reason}")
        return None

    def _look_up(self, access: StoreAccess, gpus: Sequence[GpuInfo]) -> CacheHit | CacheMiss:
        image = access.expected_image(self._runtime, image_of(self.job, self.plan, self.snapshot), self.deadline)
        # A download verifies each file's hash anyway. Verify here only if the files will stay in the
        # store, so that a large package is not read twice.
        access = replace(access, verifies_files=access.transfers_files)
        lookup = access.look_up(self._inputs, image, self._machine.possible_facts(gpus), self.deadline)
        if isinstance(lookup, CacheMiss):
            return lookup
        if access.transfers_files and not needs_repacking(self.job, lookup.result):
            return CacheHit(with_files_in_store(lookup.result))
        return CacheHit(self._download(access, lookup.result))

    def _download(self, access: StoreAccess, stored: StageResult) -> StageResult:
        """Put all files of a stored pass into the run's folder, or none. Its trees get this commit's version."""
        try:
            for file in stored.files:
                access.store.fetch(file, self.run_folder / file.path, self.deadline)
            if not needs_repacking(self.job, stored):
                return stored
            self.log.begin(f"packing the stored files again as {self.job.version}")
            result = repacked(self.job, stored, self.run_folder, self.deadline)
        except BaseException:
            # They would lie beside those that the stage is about to make.
            for file in stored.files:
                files.remove_tree((self.run_folder / file.path).parent)
            raise
        if access.transfers_files and access.can_write:
            # The entry that was found stays, since it names the build that compiled the files.
            return self._save(access, result, is_reusable=False)
        return result

    def _entry_for(self, result: StageResult, *, is_reusable: bool) -> Entry:
        parts = self._key_parts(result) if is_reusable else {}
        # An entry that only carries files to later stages gets a key that nothing will ask for.
        entry_key = key.key_of(parts or {"unique": uuid.uuid4().hex})
        # The reports and the results are files of this run, and are not stored.
        tests = result.tests.model_copy(update={"reports": (), "results": None}) if result.tests else None
        return Entry(
            pipeline=self.plan.pipeline,
            stage=self.job.id,
            scope=key.scopes(self.plan.facts)[0],
            key=entry_key,
            parts=dict(parts),
            created=now(),
            run=self.plan.id,
            url=self.plan.url,
            commit=self.plan.facts.revision.commit,
            result=StageResult(
                status=Status.PASSED,
                image=result.image,
                gpus=result.gpus,
                packages=result.packages,
                outputs=result.outputs,
                version=result.version,
                tests=tests,
            ),
        )

    def _key_parts(self, result: StageResult) -> key.Parts:
        # The key names the image that the stage really ran in, which may be older than the one that the plan saw.
        image = image_of(self.job, self.plan, self.snapshot)
        image_id = self._runtime.used_image_id(image, result.image, self.deadline)
        return self._inputs.key_parts(image_id, self._machine.facts_after_pass(result.gpus))
