"""Writes the files that an earlier stage hands on into a workspace."""

import os
import stat
import tarfile
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

from ci_lib.errors import StageFailed
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline

NANOSECOND_DIGITS = 9
_PERMISSION_BITS = 0o777

# It may change a file that has just been written, before the file gets its mode and its time.
AfterWriting = Callable[[tarfile.TarInfo, Path], None]


class Unpacker:
    """Writes the entries of an archive into a workspace, and nowhere else.

    `TarFile.extractall` is safe only with `tarfile.data_filter`, which Debian 12's Python 3.11.2 does not have.
    """

    def __init__(
        self, archive: tarfile.TarFile, workspace: Path, after_writing: AfterWriting, deadline: Deadline
    ) -> None:
        self._archive = archive
        self._workspace = workspace
        self._after_writing = after_writing
        self._deadline = deadline
        # These exist and are inside the workspace. Checking that again for each file would take most of the time.
        self._checked_folders: set[Path] = set()

    def extract(self, entry: tarfile.TarInfo) -> None:
        target = self._path_in_workspace(entry.name)
        if entry.isdir():
            self._extract_folder(entry, target)
            return
        self._remove(target)
        if entry.islnk():
            os.link(self._path_in_workspace(entry.linkname), target, follow_symlinks=False)
            return
        if entry.issym():
            target.symlink_to(entry.linkname)
        else:
            self._extract_file(entry, target)
        seconds = Decimal(entry.pax_headers.get("mtime", entry.mtime))
        nanoseconds = int(seconds.scaleb(NANOSECOND_DIGITS))
        os.utime(target, ns=(nanoseconds, nanoseconds), follow_symlinks=False)

    def _path_in_workspace(self, name: str) -> Path:
        """Return where an entry belongs, and make the folder that it is in."""
        path = self._workspace / name
        is_checked = path.parent in self._checked_folders
        if path.name == ".." or not (is_checked or files.is_inside(path.parent, self._workspace)):
            raise StageFailed(f"the file {name} would land outside the workspace")
        try:
            files.make_folders(path.parent)
        except (FileExistsError, NotADirectoryError):
            raise StageFailed(
                f"the file {name} cannot be unpacked: the checkout has a file in place of its folder"
            ) from None
        self._checked_folders.add(path.parent)
        return path

    def _remove(self, path: Path) -> None:
        if path.is_dir():
            # A link may take the folder's place.
            self._checked_folders.clear()
        files.remove_tree(path)

    def _extract_folder(self, entry: tarfile.TarInfo, target: Path) -> None:
        if target.is_symlink() or not target.is_dir():
            self._remove(target)
            target.mkdir()
        # The folder's contents have yet to be written, and another stage's outputs may add to them.
        target.chmod(entry.mode & _PERMISSION_BITS | stat.S_IRWXU)
        self._checked_folders.add(target)

    def _extract_file(self, entry: tarfile.TarInfo, target: Path) -> None:
        with target.open("xb") as file:
            content = self._archive.extractfile(entry)
            if content:
                files.copy_stream(content, file, self._deadline.check)
        self._after_writing(entry, target)
        target.chmod(entry.mode & _PERMISSION_BITS)
