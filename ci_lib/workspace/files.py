"""Finds the files that a stage left in its workspace, and copies them out."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ci_lib.config.model import Stage
from ci_lib.config.packages import Tree
from ci_lib.logs.masking import Masker
from ci_lib.system import files, globs, walking
from ci_lib.system.cancellation import Deadline

# A file's inode, size and time of modification. One of them changes whenever the file is written or replaced.
FileStamp = tuple[int, int, int]


class WorkspaceFiles:
    """The files of one stage's workspace.

    A report or a package is evidence only if the stage's own steps wrote it. To tell which they did, create this
    once the checkout is copied, and call `record_received_outputs` before the first step.
    """

    def __init__(self, root: Path, stage: Stage, note: Callable[[str], None]) -> None:
        self.root = root
        self._stage = stage
        self._note = note
        self._reported_unreadable: set[str] = set()
        # Where each file came from that was here before the steps. A stamp stays the same if its file is renamed.
        self._origins: dict[FileStamp, str] = {}
        self._record_origin("the checkout")

    def record_received_outputs(self) -> None:
        """Remember the files that earlier stages' outputs have added, so that they do not pass for this stage's."""
        self._record_origin("an earlier stage's outputs")

    def find(self, patterns: Sequence[str], *, links: bool = False) -> list[str]:
        """Return the names of the files that match.

        A symbolic link counts only if it leads to a readable file in the workspace. With `links`, every
        link counts, as itself.
        """
        if self.root.is_symlink():
            return []
        names = globs.find(self.root, patterns)
        if links:
            return names
        return [name for name in names if self._check_readable(name)]

    def written_by_stage(self, patterns: Sequence[str]) -> list[str]:
        """Return the matching files that this stage's steps wrote, even if with the bytes that were there before."""
        return [name for name in self.find(patterns) if not self.origin_of(name)]

    def origin_of(self, name: str) -> str | None:
        """Return what a report, a deb or a file of an install tree came with, or None if this stage wrote it."""
        return self._origins.get(self._stamp(name))

    def files_of_tree(self, folder: str) -> list[str]:
        """Return the files and links of an install tree. One that is missing or outside the workspace has none."""
        path = self.root / folder
        if not os.path.isdir(path) or not files.is_inside(path, self.root):
            return []
        entries = walking.walk(self.root, os.path.normpath(folder), on_error=walking.ignore_error)
        return [entry.name for entry in entries if not entry.is_folder and os.path.lexists(self.root / entry.name)]

    def stamps(self, patterns: Sequence[str]) -> dict[str, FileStamp]:
        """Return the stamp of each matching file. Comparing two such results shows what was written between."""
        return {name: self._stamp(name) for name in self.find(patterns)}

    def explain_no_match(self, patterns: Sequence[str]) -> str:
        """Return a message that says why `written_by_stage` finds nothing for these patterns."""
        listed_patterns = ", ".join(patterns)
        for name in self.find(patterns):
            origin = self.origin_of(name)
            if origin:
                return f"{name} came with {origin}; this stage wrote nothing that matches {listed_patterns}"
        return f"nothing matches {listed_patterns}"

    def copy(self, name: str, target: Path, masker: Masker, deadline: Deadline) -> None:
        """Copy a file out of the workspace, with the secrets in it masked."""
        source = self.root / name
        with files.replacing(target) as file:
            for chunk in masker.stream(files.chunks(source)):
                deadline.check()
                file.write(chunk)
        if os.access(source, os.X_OK):
            target.chmod(0o755)

    def _record_origin(self, origin: str) -> None:
        new_names = [name for name in self._possible_evidence() if not self.origin_of(name)]
        for name in new_names:
            _make_time_unique(self.root / name)
        for name in new_names:
            self._origins.setdefault(self._stamp(name), origin)

    def _possible_evidence(self) -> set[str]:
        """Return the files that would count as the stage's reports or go into its packages."""
        names = set(globs.find(self.root, self._stage.junit))
        for source in self._stage.packages.values():
            if isinstance(source, Tree):
                names.update(self.files_of_tree(source.tree))
            else:
                names.update(globs.find(self.root, source))
        return names

    def _stamp(self, name: str) -> FileStamp:
        """Return a file's stamp. That of a link is its target's, if that is a file in the workspace."""
        path = self.root / name
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode) and self._leads_to_file(name):
            status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _leads_to_file(self, name: str) -> bool:
        """Return whether the name is that of a file, or of a link to a file in the workspace."""
        path = self.root / name
        if not os.path.isfile(path):
            return False
        return not path.is_symlink() or files.is_inside(path, self.root)

    def _check_readable(self, name: str) -> bool:
        """Return whether the name leads to a readable file in the workspace. If not, say so in the log, once."""
        if self._leads_to_file(name) and os.access(self.root / name, os.R_OK):
            return True
        if name not in self._reported_unreadable:
            self._reported_unreadable.add(name)
            self._note(f"left out {name}: it is not a readable file inside the workspace")
        return False


def _make_time_unique(path: Path) -> None:
    """Set a file's time back by a nanosecond, so that its stamp changes however it is written again.

    `cp -p` and `cmake --install` give a copy the time of its source, and a new file often gets the old one's inode.
    """
    status = path.lstat()
    # The workspace may already belong to the user of the stage's container.
    with suppress(PermissionError):
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - 1), follow_symlinks=False)
