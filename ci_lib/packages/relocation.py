"""Makes a CMake build folder work in another stage's workspace on the host.

In a container, every workspace has the same path. On the host each has its own, and CMake writes it into the files
that it generates and into the programs that it links. In a program, a path can only be replaced by one of the same
length. So the stage that receives the folder gets an alias of that length: a link to its workspace.
"""

import mmap
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import BinaryIO

from ci_lib.workspace.folder import StageFolder

_CMAKE_FILES = ("CMakeCache.txt", "CTestTestfile.cmake")
_ELF_MAGIC = b"\x7fELF"
# As for git, a file is text if it has no null byte this near to its start.
_TEXT_TEST_BYTES = 8000
# A shorter name might be taken already, and a longer one is more than a file system allows.
_ALIAS_LENGTHS = range(6, 256)


def paths_of_workspace(stage_folder: StageFolder) -> list[str]:
    """Return every path by which a stage on the host may know its workspace, the longest first."""
    workspace = stage_folder.workspace
    paths = {str(workspace), os.path.realpath(workspace)}
    for path in stage_folder.scratch.iterdir():
        if path.is_symlink() and path.readlink() == workspace:
            paths.add(str(path))
    return sorted(paths, key=len, reverse=True)


def paths_held_by(file: BinaryIO, paths: Sequence[str]) -> list[str]:
    """Return those of the paths that occur in a text file or a program. Other files may have checksums."""
    start = os.pread(file.fileno(), _TEXT_TEST_BYTES, 0)
    is_text = bool(start) and b"\0" not in start
    if not is_text and not start.startswith(_ELF_MAGIC):
        return []
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return [path for path in paths if content.find(os.fsencode(path)) >= 0]


def portable_link_target(target: str, name: str, workspace_paths: Sequence[str]) -> str:
    """Return what the link `name` should hold in another workspace: a relative path, if it leads into this one."""
    for workspace in workspace_paths:
        if PurePath(target).is_relative_to(workspace):
            return os.path.relpath(target, PurePath(workspace, name).parent)
    return target


class Relocation:
    """Replaces the path of an earlier stage's workspace, in those of its outputs that are in a CMake build folder."""

    def __init__(self, stage_folder: StageFolder, output_names: Iterable[str], *, is_on_host: bool) -> None:
        # The files that hold the earlier path no longer, and those that still do.
        self.changed: list[str] = []
        self.unchanged: list[str] = []
        self._stage_folder = stage_folder
        self._is_on_host = is_on_host
        self._aliases: dict[str, Path | None] = {}
        cmake_files = [name for name in output_names if os.path.basename(name) in _CMAKE_FILES]
        self._build_folders = {PurePath(name).parent for name in cmake_files}

    def apply(self, name: str, earlier_paths: Sequence[str]) -> None:
        """Replace the paths in one file of the workspace. Anything outside a build folder keeps its bytes."""
        if not self._is_on_host or self._build_folders.isdisjoint(PurePath(name).parents):
            self.unchanged.append(name)
            return
        for earlier_path in earlier_paths:
            if earlier_path not in self._aliases:
                self._aliases[earlier_path] = self._make_alias(len(os.fsencode(earlier_path)))
            alias = self._aliases[earlier_path]
            if alias is None:
                self.unchanged.append(name)
                return
            _replace_in_file(self._stage_folder.workspace / name, os.fsencode(earlier_path), os.fsencode(alias))
        self.changed.append(name)

    def _make_alias(self, length: int) -> Path | None:
        """Make a link to the workspace whose path has this many bytes, if there can be one."""
        scratch = self._stage_folder.scratch
        name_length = length - len(os.fsencode(f"{scratch}/"))
        if name_length not in _ALIAS_LENGTHS:
            return None
        alias = scratch / uuid.uuid4().hex[:name_length].ljust(name_length, "_")
        alias.symlink_to(self._stage_folder.workspace)
        return alias


def _replace_in_file(path: Path, old: bytes, new: bytes) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        position = content.find(old)
        while position >= 0:
            os.pwrite(file.fileno(), new, position)
            position = content.find(old, position + len(old))
