"""Hands a stage's `outputs` to later stages.

They travel as one tar archive, since a Jenkins stash would lose modes, links, empty folders and some dot files.
"""

import os
import stat
import tarfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path, PurePath

from ci_lib.errors import StageFailed
from ci_lib.packages import relocation, transfer
from ci_lib.packages.relocation import Relocation
from ci_lib.packages.unpacking import NANOSECOND_DIGITS, Unpacker
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles
from ci_lib.workspace.folder import StageFolder

_CMAKE_FILES = ("CMakeCache.txt", "CTestTestfile.cmake")
# This header lists the paths of the workspace that a file holds, one to a line. tar warns of any key of our own.
_HELD_PATHS_HEADER = "comment"


def store_outputs(job: Job, workspace_files: WorkspaceFiles, run_folder: Path, deadline: Deadline) -> StoredFile | None:
    """Pack the stage's outputs, if it has any, into an archive in the run's folder."""
    patterns = job.stage.outputs
    if not patterns:
        return None
    _require_matches(patterns, workspace_files)

    path = run_folder / "outputs" / job.id / "outputs.tar"
    with (
        transfer.failing_on_unreadable_files("outputs", workspace_files.root),
        files.replacing(path) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        packer = _Packer(archive, StageFolder(workspace_files.root.parent))
        for name in workspace_files.find_with_folders(patterns):
            deadline.check()
            packer.add(name)
    return transfer.record_of(path, run_folder, deadline)


def _require_matches(patterns: Sequence[str], workspace_files: WorkspaceFiles) -> None:
    """Fail the stage unless each pattern matches a file, and the exclusions leave one."""
    inclusions = [pattern for pattern in patterns if not pattern.startswith("!")]
    unmatched = [pattern for pattern in inclusions if not workspace_files.find([pattern], links=True)]
    if unmatched:
        raise StageFailed(f"outputs: nothing matches {workspace_files.as_written(*unmatched)}")
    if len(inclusions) < len(patterns) and not workspace_files.find(patterns, links=True):
        listing = workspace_files.as_written(*patterns)
        raise StageFailed(f"outputs: no file is left of {listing}", hint="Narrow the globs with '!'.")


class _Packer:
    """Adds the files, links and folders of a workspace to an archive, which tells nothing of their owner."""

    def __init__(self, archive: tarfile.TarFile, stage_folder: StageFolder) -> None:
        self._archive = archive
        self._workspace = stage_folder.workspace
        self._workspace_paths = relocation.paths_of_workspace(stage_folder)
        self._first_names_by_inode: dict[tuple[int, int], str] = {}

    def add(self, name: str) -> None:
        path = self._workspace / name
        status = path.lstat()
        entry = tarfile.TarInfo(name)
        entry.mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            # A folder's time is left out, so that equal files give an equal archive, and so an equal cache key.
            entry.type = tarfile.DIRTYPE
            self._archive.addfile(entry)
            return

        # `entry.mtime` is a float, and ninja builds a file again if its time is a nanosecond later than it noted.
        entry.pax_headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-NANOSECOND_DIGITS):f}"}
        first_name = self._first_names_by_inode.setdefault((status.st_dev, status.st_ino), name)
        if stat.S_ISLNK(status.st_mode):
            entry.type = tarfile.SYMTYPE
            entry.linkname = relocation.portable_link_target(os.readlink(path), name, self._workspace_paths)
            self._archive.addfile(entry)
        elif first_name != name:
            entry.type = tarfile.LNKTYPE
            entry.linkname = first_name
            self._archive.addfile(entry)
        else:
            entry.size = status.st_size
            self._add_with_content(entry, path)

    def _add_with_content(self, entry: tarfile.TarInfo, path: Path) -> None:
        with path.open("rb") as file:
            held_paths = relocation.paths_held_by(file, self._workspace_paths)
            if held_paths:
                entry.pax_headers = {**entry.pax_headers, _HELD_PATHS_HEADER: "\n".join(held_paths)}
            self._archive.addfile(entry, file)


def unpack_outputs(
    producers: Mapping[str, StageResult],
    stage_folder: StageFolder,
    run_folder: Path,
    deadline: Deadline,
    note: Callable[[str], None],
    *,
    is_on_host: bool,
) -> None:
    """Unpack the outputs of earlier stages into the workspace. A later producer's files replace an earlier one's."""
    for stage_id, producer in producers.items():
        if not producer.outputs:
            continue
        with (
            transfer.failing_on_unreadable_files(f"the outputs of {stage_id}", stage_folder.workspace),
            tarfile.open(transfer.verified_path(producer.outputs, run_folder, deadline)) as archive,
        ):
            relocated = _BuildFolders(stage_folder, archive.getnames(), is_on_host=is_on_host)
            unpacker = Unpacker(archive, stage_folder.workspace, relocated.relocate, deadline)
            for entry in archive:
                deadline.check()
                unpacker.extract(entry)
        if relocated.changed:
            note(f"replaced the absolute path of {stage_id}'s workspace in {_first_of(relocated.changed)}")
        if relocated.unchanged:
            note(
                f"the absolute path of {stage_id}'s workspace is in {_first_of(relocated.unchanged)}, and leads "
                "nowhere: on the host, each stage's workspace has its own path"
            )


def _first_of(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{names[0]} and {len(names) - 1} more"


class _BuildFolders:
    """Replaces the path of an earlier stage's workspace, in those of its outputs that are in a CMake build folder."""

    def __init__(self, stage_folder: StageFolder, output_names: Iterable[str], *, is_on_host: bool) -> None:
        # The files that hold the earlier path no longer, and those that still do.
        self.changed: list[str] = []
        self.unchanged: list[str] = []
        self._stage_folder = stage_folder
        self._is_on_host = is_on_host
        self._relocations: dict[str, Relocation] = {}
        cmake_files = [name for name in output_names if os.path.basename(name) in _CMAKE_FILES]
        self._build_folders = {PurePath(name).parent for name in cmake_files}

    def relocate(self, entry: tarfile.TarInfo, path: Path) -> None:
        """Replace the paths in one file of the workspace. Anything outside a build folder keeps its bytes."""
        held_paths = entry.pax_headers.get(_HELD_PATHS_HEADER)
        if not held_paths:
            return
        if not self._is_on_host or self._build_folders.isdisjoint(PurePath(entry.name).parents):
            self.unchanged.append(entry.name)
            return
        workspace = str(self._stage_folder.workspace)
        for earlier_path in held_paths.split("\n"):
            if earlier_path not in self._relocations:
                self._relocations[earlier_path] = Relocation(self._stage_folder, earlier_path, workspace)
            self._relocations[earlier_path].in_file(path)
        self.changed.append(entry.name)
