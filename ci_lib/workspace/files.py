"""Finds the files that a stage left in its workspace, and copies them out."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ci_lib.config.model import Stage
from ci_lib.logs.masking import Masker
from ci_lib.system import files, globs
from ci_lib.system.cancellation import Deadline

# A file's inode, size and time of modification. One of them changes whenever the file is written or replaced.
FileStamp = tuple[int, int, int]


class WorkspaceFiles:
    """The files of one stage's workspace.

    Create it before the stage's steps run, so that it can tell their files from those of the checkout.
    """

    def __init__(self, root: Path, stage: Stage, note: Callable[[str], None]) -> None:
        self.root = root
        self._note = note
        self._reported_unreadable: set[str] = set()
        self._stamps_at_start: dict[str, FileStamp] = {}
        package_globs = [source for source in stage.packages.values() if isinstance(source, list)]
        for patterns in [stage.junit, *package_globs]:
            for name in globs.find(root, patterns):
                self._stamps_at_start[name] = self._stamp(name)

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
        """Return the matching files that this stage wrote. A deb or a report from the checkout proves nothing."""
        return [name for name in self.find(patterns) if self._stamps_at_start.get(name) != self._stamp(name)]

    def stamps(self, patterns: Sequence[str]) -> dict[str, FileStamp]:
        """Return the stamp of each matching file. Comparing two such results shows what was written between."""
        return {name: self._stamp(name) for name in self.find(patterns)}

    def explain_no_match(self, patterns: Sequence[str]) -> str:
        """Return a message that says why `written_by_stage` finds nothing for these patterns."""
        listed_patterns = ", ".join(patterns)
        from_checkout = self.find(patterns)
        if from_checkout:
            return f"{from_checkout[0]} came with the checkout; this stage wrote nothing that matches {listed_patterns}"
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

    def _stamp(self, name: str) -> FileStamp:
        status = (self.root / name).lstat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _check_readable(self, name: str) -> bool:
        """Return whether the name leads to a readable file in the workspace. If not, say so in the log, once."""
        path = self.root / name
        if files.is_inside(path, self.root) and path.is_file() and os.access(path, os.R_OK):
            return True
        if name not in self._reported_unreadable:
            self._reported_unreadable.add(name)
            self._note(f"left out {name}: it is not a readable file inside the workspace")
        return False
