"""Finds the files that a stage left in its workspace, and copies them out."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from ci_lib.config.model import Stage
from ci_lib.config.packages import Tree
from ci_lib.config.root_paths import Root
from ci_lib.logs.masking import Masker
from ci_lib.system import files, globs, walking
from ci_lib.system.cancellation import Deadline

# A file's inode, size and time of modification. One of them changes whenever the file is written or replaced.
FileStamp = tuple[int, int, int]

_CHECKOUT = "the checkout"
_LONGEST_QUOTED_NAME = 200


class WorkspaceFiles:
    """The files of one stage's workspace.

    A report or a package is evidence only if the stage's own steps wrote it. To tell which they did, create this
    once the checkout is copied, and call `record_received_outputs` once the outputs of earlier stages are unpacked.
    Both must come before the workspace is given to a container's user.
    """

    def __init__(self, root: Path, stage: Stage, note: Callable[[str], None], project_root: str) -> None:
        self.root = root
        self._project_root = Root(project_root)
        self._stage = stage
        self._note = note
        self._left_out: set[str] = set()
        # Where each file came from that was here before the steps. A stamp stays the same if its file is renamed.
        self._origins: dict[FileStamp, str] = {}
        self._record_origin(_CHECKOUT)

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
        names = globs.find(self.root, patterns, self._note_closed_folder)
        if links:
            return names
        return [name for name in names if self._check_readable(name)]

    def find_with_folders(self, patterns: Sequence[str]) -> list[str]:
        """Return the files, links and folders that match. Raise OSError if such a folder cannot be listed."""
        errors: dict[str, OSError] = {}
        names = []
        for entry in globs.find_entries(self.root, patterns, errors.__setitem__):
            if entry.name in errors:
                raise errors[entry.name]
            if entry.is_special:
                self._note_left_out(entry.name, "it is a named pipe, a socket or a device")
            else:
                names.append(entry.name)
        return names

    def explain_unreadable(self, patterns: Sequence[str]) -> str | None:
        """Return a message if a matching report or deb, or a folder that may hold one, cannot be read."""
        errors: dict[str, OSError] = {}
        names = globs.find(self.root, patterns, errors.__setitem__)
        for folder, error in errors.items():
            return f"the folder {shortened_path(folder)} cannot be listed ({error.strerror})"
        for name in names:
            if self.is_readable(name) or self.is_alias_of_folder(name):
                continue
            if not os.path.lexists(self.root / name) or not self.origin_of(name):
                return f"{shortened_path(name)} is not a readable file inside the workspace"
        return None

    def written_by_stage(self, patterns: Sequence[str]) -> list[str]:
        """Return the matching files that this stage's steps wrote, even if with the bytes that were there before."""
        return [name for name in self.find(patterns) if not self.origin_of(name)]

    def origin_of(self, name: str) -> str | None:
        """Return what a report, a deb or a file of an install tree came with, or None if this stage wrote it."""
        return self._origins.get(self._stamp(name))

    def is_from_checkout(self, name: str) -> bool:
        return self.origin_of(name) == _CHECKOUT

    def files_of_tree(self, folder: str) -> list[str]:
        """Return the files and links of an install tree. One that is missing or outside the workspace has none."""
        path = self.root / folder
        if not os.path.isdir(path) or not files.is_inside(path, self.root):
            return []
        entries = walking.walk(self.root, os.path.normpath(folder), on_error=walking.ignore_error)
        return [entry.name for entry in entries if not entry.is_folder and os.path.lexists(self.root / entry.name)]

    def stamps(self, search: globs.Search) -> dict[str, FileStamp]:
        """Return the stamp of each file or link that is found. Two such results show what was written between."""
        if self.root.is_symlink():
            return {}
        entries = search.entries(self._note_closed_folder)
        return {entry.name: self._stamp(entry.name) for entry in entries if not (entry.is_folder or entry.is_special)}

    def is_readable(self, name: str) -> bool:
        """Return whether the name leads to a readable file in the workspace."""
        return self._leads_to_file(name) and os.access(self.root / name, os.R_OK)

    def is_alias_of_folder(self, name: str) -> bool:
        """Return whether the name is a link to a folder beside it, as `latest` often is. Such a link hides no file."""
        path = self.root / name
        return os.path.isdir(path) and files.is_inside(path, path.parent)

    def as_written(self, *patterns: str) -> str:
        """Return some of the stage's paths or globs for a message, as `ci.yaml` has them."""
        return ", ".join(map(self._project_root.as_written, patterns))

    def explain_no_match(self, patterns: Sequence[str]) -> str:
        """Return a message that says why `written_by_stage` finds nothing for these patterns."""
        listed_patterns = self.as_written(*patterns)
        for name in self.find(patterns):
            origin = self.origin_of(name)
            if origin:
                return f"{name} came with {origin}; this stage wrote nothing that matches {listed_patterns}"
        return f"nothing matches {listed_patterns}"

    def copy(self, name: str, target: Path, masker: Masker, deadline: Deadline) -> bool:
        """Copy a file out of the workspace, with the secrets in it masked. Return False if it had to be left out."""
        source = self.root / name
        deadline.check()
        try:
            with files.replacing(target) as file:
                for chunk in masker.stream(files.chunks(source)):
                    deadline.check()
                    file.write(chunk)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            self._note_left_out(name, "its path in the run's folder would be too long")
            return False
        if os.access(source, os.X_OK):
            target.chmod(0o755)
        return True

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
            elif isinstance(source, list):
                names.update(globs.find(self.root, source))
        return {name for name in names if os.path.lexists(self.root / name)}

    def _stamp(self, name: str) -> FileStamp:
        """Return a file's stamp. That of a link is its target's, if that is a file in the workspace."""
        # pathlib would take most of the time here.
        path = f"{self.root}/{name}"
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and self._leads_to_file(name):
            status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _leads_to_file(self, name: str) -> bool:
        """Return whether the name is that of a file, or of a link to a file in the workspace."""
        path = self.root / name
        if not os.path.isfile(path):
            return False
        return not path.is_symlink() or files.is_inside(path, self.root)

    def _check_readable(self, name: str) -> bool:
        """Return whether the name leads to a readable file in the workspace. If not, say so in the log."""
        if self.is_readable(name):
            return True
        self._note_left_out(name, "it is not a readable file inside the workspace")
        return False

    def _note_closed_folder(self, name: str, error: OSError) -> None:
        self._note_left_out(name, f"the folder cannot be listed ({error.strerror})")

    def _note_left_out(self, name: str, reason: str) -> None:
        if name not in self._left_out:
            self._left_out.add(name)
            self._note(f"left out {shortened_path(name)}: {reason}")


def shortened_path(name: str) -> str:
    """Return as much of a path as a message should quote."""
    if len(name) <= _LONGEST_QUOTED_NAME:
        return name
    return f"{name[:_LONGEST_QUOTED_NAME]}..."


def _make_time_unique(path: Path) -> None:
    """Set a file's time back by a nanosecond, so that its stamp changes however it is written again.

    `cp -p` and `cmake --install` give a copy the time of its source, and a new file often gets the old one's inode.
    """
    status = path.lstat()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - 1), follow_symlinks=False)
