"""Makes a CMake build folder work in a workspace that has another path than the one in which it was built.

In a container, every workspace has the same path. On the host each has its own, and CMake writes it into the files
that it generates and into the programs that it links. In a program, a path can only be replaced by one of the same
length. So the stage that receives the folder gets an alias of that length, which leads to its workspace.
"""

import mmap
import os
import re
import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

from ci_lib.system import files
from ci_lib.workspace.folder import StageFolder

_ELF_MAGIC = b"\x7fELF"
# As for git, a file is text if it has no null byte this near to its start.
_TEXT_TEST_BYTES = 8000
# Not TMPDIR, whose path may be longer than the alias may be.
_ALIAS_FOLDER = "/tmp/"
_SHORTEST_RANDOM_NAME = 5
_LONGEST_RANDOM_NAME = 100
# An alias that is longer than one such name repeats it, as folders. This matches them all.
LONG_ALIAS = re.compile(rf"{_ALIAS_FOLDER}(?:[0-9a-f_]{{{_LONGEST_RANDOM_NAME}}}/)+[0-9a-f]*_+")
# A compiler may copy a string in pieces of 16 bytes, and put the last piece into the code itself, where it cannot be
# found. So an alias ends like the path that it replaces, and only what comes before is searched for.
_KEPT_ENDING = 15
# It refuses to install a program whose search path for libraries is not spelt as it expects.
_INSTALL_SCRIPT = "cmake_install.cmake"
_NAME_CHARACTER = rb"[A-Za-z0-9_.+-]"
# How a space in a path is written: as it is, for make or a shell, and for Ninja.
_SPELLINGS_OF_SPACE = (b" ", rb"\ ", b"$ ")
# A script or a build file can hold a path without these characters as it is.
_NEEDS_QUOTING = re.compile(rb"[^A-Za-z0-9_.+/@\x80-\xff-]")
_PLAIN_ALIAS_LENGTH = 20


def paths_of_workspace(stage_folder: StageFolder) -> list[str]:
    """Return every path by which a stage on the host may know its workspace, the longest first."""
    workspace = stage_folder.workspace
    paths = {str(workspace), os.path.realpath(workspace), *_aliases_of(stage_folder)}
    return sorted(paths, key=len, reverse=True)


def remove_aliases(stage_folder: StageFolder) -> None:
    for alias in _aliases_of(stage_folder):
        own_name = alias.removeprefix(_ALIAS_FOLDER).partition("/")[0]
        files.remove_tree(Path(_ALIAS_FOLDER, own_name))


def _list_of_aliases(stage_folder: StageFolder) -> Path:
    return stage_folder.root / "aliases"


def _aliases_of(stage_folder: StageFolder) -> list[str]:
    listing = _list_of_aliases(stage_folder)
    return os.fsdecode(listing.read_bytes()).split("\0")[:-1] if listing.exists() else []


def paths_held_by(file: BinaryIO, paths: Sequence[str]) -> list[str]:
    """Return those of the paths that occur in a text file or a program. Other files may have checksums."""
    start = os.pread(file.fileno(), _TEXT_TEST_BYTES, 0)
    if not _is_text(start) and not start.startswith(_ELF_MAGIC):
        return []
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return [path for path in paths if any(content.find(text) >= 0 for text in set(_spellings(os.fsencode(path))))]


def _spellings(path: bytes) -> list[bytes]:
    return [path.replace(b" ", space) for space in _SPELLINGS_OF_SPACE]


def _whole_path_pattern(path: bytes) -> re.Pattern[bytes]:
    # A short path such as /workspace may also be a part of others. A compiler's -I and -L stand right before one.
    # The path itself comes first in the pattern, which makes the search many times faster.
    path = re.escape(path)
    starts_a_path = rb"(?:(?<!%b%b)|(?<=-[IL]%b))" % (_NAME_CHARACTER, path, path)
    return re.compile(rb"%b%b(?!%b)" % (path, starts_a_path, _NAME_CHARACTER))


def _is_text(start: bytes) -> bool:
    return bool(start) and b"\0" not in start


def portable_link_target(target: str, name: str, workspace_paths: Sequence[str]) -> str:
    """Return what the link `name` should hold in another workspace: a relative path, if it leads into this one."""
    for workspace in workspace_paths:
        if PurePath(target).is_relative_to(workspace):
            return os.path.relpath(target, PurePath(workspace, name).parent)
    return target


class _Patch(NamedTuple):
    """What to look for in a program, and the bytes of the same length that take its place."""

    old: re.Pattern[bytes]
    new: bytes


class Relocation:
    """Replaces the path of an earlier stage's workspace with one that leads to this stage's."""

    def __init__(self, stage_folder: StageFolder, earlier_path: str, workspace_path: str) -> None:
        """`workspace_path` is the path by which this stage's commands know their workspace."""
        self._stage_folder = stage_folder
        self._earlier_path = os.fsencode(earlier_path)
        self._workspace_path = os.fsencode(workspace_path)
        self._is_on_host = workspace_path == str(stage_folder.workspace)
        self._whole_path = _whole_path_pattern(self._earlier_path)
        self._patch: _Patch | None = None

    def in_text(self, text: str) -> str:
        return os.fsdecode(self._replace_in(os.fsencode(text)))

    def in_file(self, path: Path) -> None:
        """Change a text file or a program. Any other file keeps its bytes, since it may have a checksum."""
        if self._earlier_path == self._workspace_path:
            return
        with path.open("r+b") as file:
            start = file.read(_TEXT_TEST_BYTES)
            if start.startswith(_ELF_MAGIC) or (start and path.name == _INSTALL_SCRIPT):
                self._patch_program(file)
            elif _is_text(start) and paths_held_by(file, [os.fsdecode(self._earlier_path)]):
                file.seek(0)
                text = self._replace_in(file.read())
                file.seek(0)
                file.write(text)
                file.truncate()

    def _replace_in(self, text: bytes) -> bytes:
        for pattern, replacement in self._text_replacements.items():
            text = replacement.join(pattern.split(text))
        return text

    @cached_property
    def _text_replacements(self) -> dict[re.Pattern[bytes], bytes]:
        """The pattern of each spelling of the earlier path, with the same spelling of the new one."""
        new_path = self._workspace_path
        new_characters = set(_NEEDS_QUOTING.findall(new_path)) - set(_NEEDS_QUOTING.findall(self._earlier_path))
        if new_characters and self._is_on_host:
            # The text was written for a path that needed no quotes around these.
            new_path = self._make_alias(_PLAIN_ALIAS_LENGTH, ending=b"")
        if b" " not in self._earlier_path:
            return {self._whole_path: new_path}
        return dict(zip(map(_whole_path_pattern, _spellings(self._earlier_path)), _spellings(new_path), strict=True))

    def _patch_program(self, file: BinaryIO) -> None:
        self._patch = self._patch or self._make_patch()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            positions = [match.start() for match in self._patch.old.finditer(content)]
        for position in positions:
            os.pwrite(file.fileno(), self._patch.new, position)

    def _make_patch(self) -> _Patch:
        length = len(self._earlier_path)
        if not self._is_on_host:
            # No link can be made in a container from here, but its workspace's path is the shortest of all.
            padding = b"/." * length
            return _Patch(self._whole_path, (self._workspace_path + padding)[:length])

        shortest_alias = len(_ALIAS_FOLDER) + _SHORTEST_RANDOM_NAME
        if length < shortest_alias + _KEPT_ENDING:
            return _Patch(self._whole_path, self._make_alias(length, ending=b""))
        beginning = self._earlier_path[:-_KEPT_ENDING]
        new_beginning = self._make_alias(len(beginning), ending=self._earlier_path[-_KEPT_ENDING:])
        return _Patch(re.compile(re.escape(beginning)), new_beginning)

    def _make_alias(self, beginning_length: int, ending: bytes) -> bytes:
        """Make a link to the workspace whose path is a new beginning and this ending. Return the beginning."""
        name = uuid.uuid4().hex.ljust(_LONGEST_RANDOM_NAME, "_")
        repeated_name = f"{name}/" * beginning_length
        beginning = (_ALIAS_FOLDER + repeated_name)[: beginning_length - 1] + "_"
        alias = Path(beginning + os.fsdecode(ending))
        first_part = Path(*alias.parts[:3])
        # Whoever else can write to /tmp must not own a part of the path, so an existing name is an error.
        if first_part != alias:
            first_part.mkdir(mode=0o700)
            files.make_folders(alias.parent)
        alias.symlink_to(self._stage_folder.workspace)
        with _list_of_aliases(self._stage_folder).open("ab") as listing:
            listing.write(os.fsencode(alias) + b"\0")
        return os.fsencode(beginning)
