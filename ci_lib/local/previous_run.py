"""A finished run, in a folder or on Jenkins, as a source of packages for another run.

Nothing that its `run.json` says is trusted: each path and hash is checked before it is used.
"""

import os
import re
from collections.abc import Callable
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
from ci_lib.workspace.snapshot import STATE_FOLDER

if TYPE_CHECKING:
    from ci_lib.jenkins.client import Build

# How much of an untrusted path an error message repeats.
LONGEST_QUOTED_PATH = 200

_MEGABYTE = 10**6
_LARGEST_RUN_JSON = 200 * _MEGABYTE
_LARGE_FILE = 10 * _MEGABYTE
_FILE_NAME = r"[^\x00-\x1f]{1,255}"
_SHA256 = "[0-9a-f]{64}"


@dataclass(frozen=True)
class PreviousRun:
    """A run's result, and the folder or Jenkins build that has its files."""

    run: RunResult
    location: "Path | Build"

    @property
    def name(self) -> str:
        """The path or URL by which a user would name the run."""
        if isinstance(self.location, Path):
            return str(self.location)
        return self.location.url

    def usable_parameters(self, pipeline: Pipeline, warn: Callable[[str], None]) -> dict[str, str | bool]:
        """Return those of the run's parameters that the pipeline accepts, and warn of the others."""
        parameters = {}
        for name, value in self.run.parameters.items():
            try:
                parameters[name] = pipeline.parameters[name].read(value)
            except (KeyError, ValueError):
                warn(f"not matched: the parameter {name!r}, which the pipeline does not take with that value")
        return parameters

    def warn_if_of_another(self, pipeline: Pipeline, warn: Callable[[str], None]) -> None:
        """Warn of another pipeline's run. The projects of a monorepo often have stages of the same names."""
        if self.run.pipeline and self.run.pipeline != pipeline.name:
            warn(f"not matched: the pipeline. {self.name} is a run of {self.run.pipeline!r}, not of {pipeline.name!r}")

    def cached_result_for(self, job: Job, plan: Plan) -> StageResult | None:
        """Return a result that hands on the job's files from this run, or None if it lacks any that `plan` needs."""
        recorded = self.run.stages.get(job.id)
        if not recorded or not recorded.status.succeeded or not recorded.files:
            return None
        package_names = _packages_needed_from(job, plan)
        if not all(recorded.packages.get(name) for name in package_names):
            return None
        if job.stage.outputs and not recorded.outputs:
            return None

        packages = {name: recorded.packages[name] for name in package_names}
        for name, debs in packages.items():
            for deb in debs:
                _check_file_record(deb, expected_folder=f"packages/{name}")
        outputs = recorded.outputs
        if outputs:
            _check_file_record(outputs, expected_folder=f"outputs/{job.id}")
            # Only the hash is verified when the file is fetched, so nothing else may decide a cache key.
            outputs = outputs.model_copy(update={"content_digest": None})
        reason = f"from {self.name}"
        return StageResult(status=Status.CACHED, reason=reason, packages=packages, outputs=outputs)

    def results_for(self, job: Job, plan: Plan) -> dict[str, StageResult]:
        """Return this run's result for each stage whose files the job receives."""
        # This run need only have the packages that the job receives, so look at a plan of the job alone.
        placeholders = dict.fromkeys(job.producers, StageResult(status=Status.CACHED))
        plan_of_job_alone = subset(plan, [job.id], placeholders, inputs_only=True)

        results = {}
        for producer in job.producers:
            result = self.cached_result_for(plan.jobs[producer], plan_of_job_alone)
            if result is None:
                raise UsageError(
                    f"{job.id} needs files from {producer}, which made none in that run",
                    hint="Replay that stage instead, or name another run.",
                )
            results[producer] = result
        return results

    def fetch_inputs(self, plan: Plan, folder: Path, listener: Listener, deadline: Deadline) -> None:
        """Copy into a new run's folder the files that the jobs of its plan receive from this run, and no others."""
        cached_results = {job.id: job.cached for job in plan.jobs.values() if job.cached}
        for job in plan.jobs.values():
            for file in job.inputs(cached_results):
                if (folder / file.path).exists():
                    continue
                progress = _FetchProgress(job.id, file, listener)
                progress.report(0)
                self._fetch(file, folder / file.path, plan, progress, deadline)
                _verify_or_remove(file, folder, deadline)
                progress.report(file.size)

    def _fetch(
        self, file: StoredFile, target: Path, plan: Plan, progress: "_FetchProgress", deadline: Deadline
    ) -> None:
        if isinstance(self.location, Path) and (self.location / file.path).is_file():
            source = self.location / file.path
            if not files.is_inside(source, self.location):
                raise UsageError(f"{source} is a link that leads out of the run's folder")
            transfer.copy_file(source, target, deadline)
        elif file.in_store:
            # This is the store of the configuration, never the one that the run names.
            open_store(plan.store).fetch(file, target, deadline)
        elif isinstance(self.location, Path):
            raise UsageError(f"{self.location} no longer holds {file.path}", hint="Use another run, or build it again.")
        else:
            self.location.download_artifact(file.path, target, deadline, progress.report, file.size)


def open_previous_run(reference: str | os.PathLike[str]) -> PreviousRun:
    """Read the run that a folder, the `run.json` in it, or the URL of a Jenkins build names."""
    path_or_url = os.fspath(reference)
    path = Path(path_or_url)
    if path.exists() or "://" not in path_or_url:
        return _open_folder(path)
    return _open_jenkins_build(path_or_url)


def open_latest_run(checkout: Path) -> PreviousRun:
    folder = checkout / STATE_FOLDER / "latest"
    if not folder.exists():
        raise UsageError(f"{checkout} has had no run yet", hint="Name a run's folder or a build's URL.")
    return _open_folder(folder)


def _open_folder(path: Path) -> PreviousRun:
    if path.name == "run.json":
        path = path.parent
    folder = path.resolve()
    return PreviousRun(RunResult.load(folder), folder)


def _open_jenkins_build(url: str) -> PreviousRun:
    from ci_lib.jenkins.client import open_build

    build = open_build(url)
    run_json = build.read_artifact("run.json", _LARGEST_RUN_JSON)
    run = RunResult.parse(run_json, f"{build.url}artifact/run.json")
    return PreviousRun(run, build)


def _packages_needed_from(producer: Job, plan: Plan) -> set[str]:
    names = set()
    for job in plan.jobs.values():
        for package_input in job.package_inputs:
            if package_input.producer == producer.id:
                names.add(package_input.package)
    return names


def _check_file_record(file: StoredFile, expected_folder: str) -> None:
    """Refuse a file that is not directly in `expected_folder`, or that could not be verified once it is fetched."""
    folder, _, name = file.path.rpartition("/")
    is_plain_name = name not in (".", "..") and re.fullmatch(_FILE_NAME, name) is not None
    if folder != expected_folder or not is_plain_name:
        raise UsageError(f"the run names a file outside {expected_folder}/: {file.path[:LONGEST_QUOTED_PATH]!r}")
    if not re.fullmatch(_SHA256, file.sha256) or file.size < 0:
        raise UsageError(f"the run has no valid hash and size for {file.path!r}")


def _verify_or_remove(file: StoredFile, folder: Path, deadline: Deadline) -> None:
    try:
        transfer.verified_path(file, folder, deadline)
    except ServiceFault:
        (folder / file.path).unlink()
        raise


class _FetchProgress:
    """Shows how much of a file has been fetched: each tenth of a large file, or the start and end of a small one."""

    def __init__(self, stage_id: str, file: StoredFile, listener: Listener) -> None:
        self._stage_id = stage_id
        self._file = file
        self._listener = listener
        self._step_count = 10 if file.size > _LARGE_FILE else 1
        self._last_step_shown = -1

    def report(self, bytes_fetched: int) -> None:
        fraction = bytes_fetched / self._file.size if self._file.size else 1
        step = int(fraction * self._step_count)
        if step <= self._last_step_shown:
            return
        self._last_step_shown = step
        megabytes = self._file.size / _MEGABYTE
        line = f"--- fetching {self._file.path}: {fraction:.0%} of {megabytes:,.1f} MB\n"
        self._listener.output(self._stage_id, line)


def with_packages_from(plan: Plan, previous_run: PreviousRun, warn: Callable[[str], None]) -> Plan:
    """Return a plan in which the stages that build for other stages hand on the previous run's files instead.

    A stage that the user asked for by name still runs.
    """
    selected_ids = _selected_job_ids(plan)
    builders = [job for job in _build_jobs(plan) if job.id not in selected_ids]
    if not builders:
        raise UsageError("these stages take no packages from another stage", hint="Leave out --packages-from.")

    cached_results = {}
    for job in builders:
        _refuse_partial_package(previous_run, job.id)
        if result := previous_run.cached_result_for(job, plan):
            cached_results[job.id] = result
    if not cached_results:
        builder_ids = ", ".join(job.id for job in builders)
        raise UsageError(f"{previous_run.name} has no packages of {builder_ids}", hint="Name a run that built them.")

    target_ids = selected_ids or set(plan.jobs)
    plan = subset(plan, target_ids, cached_results)
    rebuilt_ids = [job.id for job in builders if plan.jobs[job.id].action == "run"]
    if rebuilt_ids:
        warn(f"{previous_run.name} lacks the files of {', '.join(rebuilt_ids)}, which will be built here")
    return plan.model_copy(update={"sets_baseline": False, "packages_from": previous_run.name})


def _refuse_partial_package(previous_run: PreviousRun, stage_id: str) -> None:
    recorded = previous_run.run.stages.get(stage_id)
    if recorded and recorded.selection and recorded.selection.is_partial:
        raise UsageError(
            f"the package of {stage_id} in {previous_run.name} holds only the tests that its change reached",
            hint="Name a run of the main branch or one with --all-tests, or use: ci-lib replay",
        )


def _selected_job_ids(plan: Plan) -> set[str]:
    """Return the jobs that the user asked for, by their own name or by that of their stage."""
    job_ids = set()
    for job in plan.jobs.values():
        if any(job.is_called(name) for name in plan.selected):
            job_ids.add(job.id)
    return job_ids


def _build_jobs(plan: Plan) -> list[Job]:
    """Return the jobs that hand files on to other jobs, except for the tests among them."""
    producer_ids: set[str] = set()
    for job in plan.jobs.values():
        producer_ids.update(job.producers)
    # Tests are what the user is trying out, so they are never replaced.
    return [job for job in plan.jobs.values() if job.id in producer_ids and not _is_test(job)]


def _is_test(job: Job) -> bool:
    """Return whether the job receives packages and makes none. At most it hands on outputs."""
    return bool(job.package_inputs) and not job.stage.packages
