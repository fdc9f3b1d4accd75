"""What a stage left in its workspace."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ci_lib.config.model import Stage
from ci_lib.logs.masking import Masker
from ci_lib.system import files, globs
from ci_lib.system.cancellation import Deadline


class WorkspaceFiles:
    """Made before the stage's steps run, so that it can tell their files from those in the checkout."""

    def __init__(self, root: Path, stage: Stage, note: Callable[[str], None]) -> None:
        self.root = root
        self._note = note
        self._reported: set[str] = set()
        lists = [stage.junit, *(source for source in stage.packages.values() if isinstance(source, list))]
        self._before = {name: self._stamp(name) for patterns in lists for name in globs.find(root, patterns)}

    def _stamp(self, name: str) -> tuple[int, int, int]:
        found = (self.root / name).lstat()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def stamps(self, patterns: Sequence[str]) -> dict[str, tuple[int, int, int]]:
        """The matching files, each with what changes when it is written."""
        return {name: self._stamp(name) for name in self.find(patterns)}

    def find(self, patterns: Sequence[str], *, links: bool = False) -> list[str]:
        """Matching files. A link counts if it leads to a file in the workspace, or with `links` as itself."""
        names = [] if self.root.is_symlink() else globs.find(self.root, patterns)
        return [name for name in names if links or self._is_readable(name)]

    def _is_readable(self, name: str) -> bool:
        path = self.root / name
        if files.is_inside(path, self.root) and path.is_file() and os.access(path, os.R_OK):
            return True
        if name not in self._reported:
            self._reported.add(name)
            self._note(f"left out {name}: it is not a readable file inside the workspace")
        return False

    def written_by_stage(self, patterns: Sequence[str]) -> list[str]:
        """Matching files that this stage wrote: last week's deb or test report proves nothing."""
        return [name for name in self.find(patterns) if self._before.get(name) != self._stamp(name)]

    def no_match(self, patterns: Sequence[str]) -> str:
        if old := self.find(patterns):
            return f"{old[0]} came with the checkout; this stage wrote nothing that matches {', '.join(patterns)}"
        return f"nothing matches {', '.join(patterns)}"

    def copy(self, name: str, target: Path, masker: Masker, deadline: Deadline) -> None:
        with files.replacing(target) as file:
            for chunk in masker.stream(files.chunks(self.root / name)):
                deadline.check()
                file.write(chunk)
        if os.access(self.root / name, os.X_OK):
            target.chmod(0o755)
