"""Hands a stage's `outputs` to later stages.

They travel as one tar archive, since a Jenkins stash would lose modes, links and some dot files.
"""

import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from ci_lib.errors import StageFailed
from ci_lib.packages import transfer
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles

_PERMISSION_BITS = 0o777


def store_outputs(job: Job, workspace_files: WorkspaceFiles, run_folder: Path, deadline: Deadline) -> StoredFile | None:
    """Pack the stage's outputs, if it has any, into an archive in the run's folder."""
    patterns = job.stage.outputs
    if not patterns:
        return None
    for pattern in patterns:
        if not pattern.startswith("!") and not workspace_files.find([pattern], links=True):
            raise StageFailed(f"outputs: nothing matches {pattern}")

    path = run_folder / "outputs" / job.id / "outputs.tar"
    with files.replacing(path) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name in workspace_files.find(patterns, links=True):
            deadline.check()
            # An archive that remembers no inodes stores each hard link as a file of its own.
            archive.inodes.clear()  # type: ignore[attr-defined]
            with transfer.failing_on_unreadable_files("outputs", workspace_files.root):
                archive.add(workspace_files.root / name, name, recursive=False)
    return transfer.record_of(path, run_folder, deadline)


def restore_outputs(producers: Iterable[StageResult], workspace: Path, run_folder: Path, deadline: Deadline) -> None:
    """Unpack the outputs of earlier stages into the workspace. A later producer's files replace an earlier one's."""
    for producer in producers:
        if not producer.outputs:
            continue
        with tarfile.open(transfer.verified_path(producer.outputs, run_folder, deadline)) as archive:
            for entry in archive:
                _extract(archive, entry, workspace, deadline)


def _extract(archive: tarfile.TarFile, entry: tarfile.TarInfo, workspace: Path, deadline: Deadline) -> None:
    # `TarFile.extractall` is safe only with `tarfile.data_filter`, which Debian 12's Python 3.11.2 does not have.
    target = workspace / entry.name
    if target.name == ".." or not files.is_inside(target.parent, workspace):
        raise StageFailed(f"the output {entry.name} would land outside the workspace")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise StageFailed(
            f"the output {entry.name} cannot be unpacked: the checkout has a file in place of its folder"
        ) from None
    files.remove_tree(target)

    if entry.issym():
        target.symlink_to(entry.linkname)
        return
    content = archive.extractfile(entry)
    if content is None:
        return
    with content, target.open("xb") as file:
        files.copy_stream(content, file, deadline.check)
    target.chmod(entry.mode & _PERMISSION_BITS)
    os.utime(target, (entry.mtime, entry.mtime))
