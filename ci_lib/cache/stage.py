"""A stage's dealings with the store. Trouble there costs time and never the stage, except for what it must fetch."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from ci_lib.cache import key
from ci_lib.cache.access import in_store, why_never_cached
from ci_lib.cache.sources import source_digest
from ci_lib.errors import Fault, ServiceFault, TimedOut
from ci_lib.executor.scratch import RunContext
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import StageResult, Status, now
from ci_lib.runtime.docker import job_images
from ci_lib.runtime.table import uses_container
from ci_lib.store.model import Entry
from ci_lib.system.cancellation import Deadline

HOST = "host"


class StageCache:
    def __init__(
        self, job: Job, plan: Plan, run_context: RunContext, finished_stages: Mapping[str, StageResult], log: StageLog
    ) -> None:
        self._job, self._plan, self._run_context, self._finished_stages, self._log = (
            job,
            plan,
            run_context,
            finished_stages,
            log,
        )
        self._store_access, self._folder = run_context.options.store_access, run_context.options.folder
        self._deadline = Deadline(run_context.stop)  # a transfer is not the stage's work, so its timeout does not apply
        self._is_keyed = bool(job.stage.cache) and not why_never_cached(job)

    @cached_property
    def _sources(self) -> str:
        """Of the snapshot, as the checkout may have been edited since."""
        assert self._job.stage.cache
        return source_digest(self._run_context.snapshot, self._job.stage.cache, self._deadline)

    def reuse(self) -> StageResult | None:
        if not self._job.stage.cache or not self._store_access or not self._store_access.reuses:
            return None
        try:
            found = why_never_cached(self._job) or self._look_up()
        except (Fault, OSError) as error:
            found = f"the store cannot be read: {error}"
        if isinstance(found, StageResult):
            return found
        self._log.note(f"not cached: {found}")
        return None

    def _look_up(self) -> StageResult | str:
        assert self._store_access
        image: str | None = HOST
        if uses_container(self._job, self._run_context.options.runtime):
            image = job_images.expected_image_id(self._job, self._plan, self._run_context.snapshot, self._deadline)
        # Fetching checks each file too, so only what stays in the store is read beforehand.
        store_access = replace(self._store_access, verifies=self._store_access.transfers_files)
        found = store_access.look_up(self._job, self._plan, image, self._sources, self._finished_stages, self._deadline)
        if isinstance(found, str):
            return found
        if self._store_access.transfers_files:
            return in_store(found)
        try:
            for file in found.files:
                store_access.store.fetch(file, self._folder / file.path, self._deadline)
        except BaseException:  # or they would lie beside those that the stage is about to make
            for file in found.files:
                (self._folder / file.path).unlink(missing_ok=True)
            raise
        return found

    def fetch_inputs(self) -> None:
        """What the stages before left in the store, and this one takes."""
        for file in self._job.inputs(self._finished_stages):
            if file.in_store and not (self._folder / file.path).exists():
                if not self._store_access:
                    raise ServiceFault(f"{file.path} is in a store that this run cannot reach")
                self._log.begin(f"fetching {file.path}")
                self._store_access.store.fetch(file, self._folder / file.path, self._deadline)

    def keep(self, result: StageResult) -> StageResult:
        """Store a pass. Files that did not get there stay in the run's folder, and travel as without a store."""
        store_access = self._store_access
        if (
            not store_access
            or not store_access.writes
            or not (self._is_keyed or (store_access.transfers_files and result.files))
        ):
            return result
        self._log.begin(f"storing its result in {store_access.store.location}")
        try:
            store_access.store.save(self._entry(result), self._folder, self._deadline)
        except (Fault, TimedOut, OSError) as error:
            self._run_context.listener.warning(f"{self._job.id} passed, but was not stored: {error}")
            return result
        return in_store(result) if store_access.transfers_files else result

    def _entry(self, result: StageResult) -> Entry:
        parts: key.Parts = {}
        if self._is_keyed:
            # By the image that it really ran in, which may be older than the one that the plan saw.
            used, source = result.image, self._run_context.snapshot
            image = job_images.used_image_id(self._job, self._plan, source, used, self._deadline) if used else HOST
            parts = key.key_parts(self._job, image, self._sources, self._finished_stages)
        tests = result.tests and result.tests.model_copy(update={"reports": ()})
        return Entry(
            pipeline=self._plan.pipeline,
            stage=self._job.id,
            scope=key.scopes(self._plan.facts)[0],
            key=key.key_of(parts or {"unique": uuid.uuid4().hex}),
            parts=dict(parts),
            created=now(),
            run=self._plan.id,
            url=self._plan.url,
            commit=self._plan.facts.revision.commit,
            result=StageResult(
                status=Status.PASSED, image=result.image, packages=result.packages, outputs=result.outputs, tests=tests
            ),
        )
