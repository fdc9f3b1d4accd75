"""Gives the trees of a stored pass this commit's version, so that a new version compiles nothing."""

from pathlib import Path

from ci_lib.packages import deb, transfer
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult
from ci_lib.system.cancellation import Deadline


def needs_repacking(job: Job, stored: StageResult) -> bool:
    return bool(job.trees_with_git_version) and stored.version != job.version


def repacked(job: Job, stored: StageResult, run_folder: Path, deadline: Deadline) -> StageResult:
    """Return the stored pass with its trees packed again. Its files must be in the run's folder."""
    assert job.version
    packages = dict(stored.packages)
    for name, tree in job.trees_with_git_version.items():
        package_id = job.package_id(name)
        [stored_deb] = packages[package_id]
        path = deb.repack_tree(run_folder / stored_deb.path, name, tree.with_git_version(job.version), deadline)
        packages[package_id] = (transfer.record_of(path, run_folder, deadline),)
    reason = f"{stored.reason}, packed again as {job.version}"
    return stored.model_copy(update={"packages": packages, "version": job.version, "reason": reason})
