"""An earlier run, in a folder or on Jenkins, as a source of packages. Nothing that it says is trusted."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.config.model import Pipeline
from ci_lib.errors import ServiceFault, UsageError
from ci_lib.logs.listener import Listener
from ci_lib.packages import transfer
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import subset
from ci_lib.results.run import RunResult, StageResult, Status, StoredFile
from ci_lib.store import open_store
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline

if TYPE_CHECKING:
    from ci_lib.jenkins.client import Build

_LARGEST_RESULT = 200 * 10**6


@dataclass(frozen=True)
class PreviousRun:
    run: RunResult
    location: "Path | Build"

    @property
    def name(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else self.location.url

    def parameters(self, pipeline: Pipeline, warn: Callable[[str], None]) -> dict[str, str | bool]:
        """Those that the pipeline can still take."""
        usable = {}
        for name, value in self.run.parameters.items():
            try:
                usable[name] = pipeline.parameters[name].read(value)
            except (KeyError, ValueError):
                warn(f"not matched: the parameter {name!r}, which the pipeline does not take with that value")
        return usable

    def result_for(self, job: Job, plan: Plan) -> StageResult | None:
        """The job's files as that run had them, if it had all that this plan takes of them."""
        result = self.run.stages.get(job.id)
        if not result or not result.status.succeeded or not result.files:
            return None
        taken = {
            package_input.package
            for other in plan.jobs.values()
            for package_input in other.package_inputs
            if package_input.producer == job.id
        }
        if any(not result.packages.get(name) for name in taken) or (job.stage.outputs and not result.outputs):
            return None
        packages = {name: tuple(_checked(deb, f"packages/{name}") for deb in result.packages[name]) for name in taken}
        outputs = result.outputs and _checked(result.outputs, f"outputs/{job.id}")
        return StageResult(status=Status.CACHED, reason=f"from {self.name}", packages=packages, outputs=outputs)

    def fetch_inputs(self, plan: Plan, folder: Path, listener: Listener, deadline: Deadline) -> None:
        """Bring into the run's folder what its jobs take, and no more."""
        supplied = {job.id: job.cached for job in plan.jobs.values() if job.cached}
        for job in plan.jobs.values():
            for file in job.inputs(supplied):
                if not (folder / file.path).exists():
                    self._fetch(file, folder, plan, _progress(job.id, file, listener), deadline)

    def _fetch(
        self, file: StoredFile, folder: Path, plan: Plan, progress: Callable[[int], None], deadline: Deadline
    ) -> None:
        target = folder / file.path
        progress(0)
        if isinstance(self.location, Path) and (source := self.location / file.path).is_file():
            if not files.is_inside(source, self.location):
                raise UsageError(f"{source} is a link that leads out of the run's folder")
            transfer.copy_file(source, target, deadline)
        elif file.in_store:  # the configuration's, never the one that the run names
            open_store(plan.store).fetch(file, target, deadline)
        elif isinstance(self.location, Path):
            raise UsageError(f"{self.location} no longer holds {file.path}")
        else:
            self.location.download_artifact(file.path, target, deadline, progress, file.size)
        try:
            transfer.verified(file, folder, deadline)
        except ServiceFault:
            target.unlink()
            raise
        progress(file.size)


def open_previous_run(reference: str | os.PathLike[str]) -> PreviousRun:
    text = os.fspath(reference)
    if (path := Path(text)).exists() or "://" not in text:
        folder = (path.parent if path.name == "run.json" else path).resolve()
        return PreviousRun(RunResult.load(folder), folder)
    from ci_lib.jenkins.client import open_build

    build = open_build(text)
    return PreviousRun(
        RunResult.parse(build.read_artifact("run.json", _LARGEST_RESULT), f"{build.url}artifact/run.json"), build
    )


def _checked(file: StoredFile, folder: str) -> StoredFile:
    place, _, name = file.path.rpartition("/")
    if place != folder or not re.fullmatch(r"(?!\.\.?$)[^\x00-\x1f]{1,255}", name):
        raise UsageError(f"the run names a file outside {folder}/: {file.path[:200]!r}")
    if not re.fullmatch("[0-9a-f]{64}", file.sha256) or file.size < 0:
        raise UsageError(f"the run has no valid hash and size for {file.path!r}")
    return file


def _progress(stage: str, file: StoredFile, listener: Listener) -> Callable[[int], None]:
    shown = -1

    def report(done: int) -> None:
        nonlocal shown
        share = done / file.size if file.size else 1
        # In tenths, or for a small file just its start and its end.
        if (step := int(share * (10 if file.size > 10**7 else 1))) > shown:
            shown = step
            listener.output(stage, f"--- fetching {file.path}: {share:.0%} of {file.size / 1e6:,.1f} MB\n")

    return report


def with_packages_from(plan: Plan, previous_run: PreviousRun, warn: Callable[[str], None]) -> Plan:
    """Stages that make what others take, and were not asked for by name, are replaced by that run's."""
    named = {job.id for job in plan.jobs.values() if any(map(job.is_called, plan.selected))}
    producers = {producer for job in plan.jobs.values() for producer in job.producers} - named
    # One that takes packages and hands on only outputs is a test, and tests are what is being tried.
    makers = [
        job for job in plan.jobs.values() if job.id in producers and (job.stage.packages or not job.package_inputs)
    ]
    supplied: Mapping[str, StageResult] = {
        job.id: result for job in makers if (result := previous_run.result_for(job, plan))
    }
    if not supplied:
        wanted = ", ".join(job.id for job in makers)
        raise UsageError(
            f"{previous_run.name} has no packages of {wanted}" if makers else "these stages take no packages"
        )
    plan = subset(plan, named or plan.jobs, supplied).model_copy(update={"sets_baseline": False})
    if built := [job.id for job in makers if plan.jobs[job.id].action == "run"]:
        warn(f"{previous_run.name} lacks the files of {', '.join(built)}, which will be made here")
    return plan
