"""One name for each file of a build, which is the same in every workspace."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

_WORKSPACE_MARK = "<workspace>"


class Names:
    """A file in the workspace is known by its path from there, and any other by its absolute path."""

    def __init__(self, workspace: Path, own_path: str, workspace_paths: Sequence[str]) -> None:
        """The stage's commands start in `own_path`. They may know it by any of `workspace_paths`, the longest first."""
        self.workspace = workspace
        self.own_path = own_path
        self.workspace_paths = workspace_paths

    def of(self, path: str, start: str = ".") -> str:
        """Return the name of a path, which may be relative to the folder with the name `start`."""
        full_path = os.path.normpath(os.path.join(self.in_session(start), path))
        for workspace_path in self.workspace_paths:
            if full_path == workspace_path:
                return "."
            if full_path.startswith(f"{workspace_path}/"):
                return full_path.removeprefix(f"{workspace_path}/")
        return full_path

    def in_session(self, name: str) -> str:
        return os.path.join(self.own_path, name)

    def portable(self, text: str) -> str:
        """Return text, such as a command, without the path of this workspace."""
        for workspace_path in self.workspace_paths:
            text = text.replace(workspace_path, _WORKSPACE_MARK)
        return text

    def relative(self, text: str) -> str:
        """Return text in which the paths in the workspace start with a dot."""
        return self.portable(text).replace(_WORKSPACE_MARK, ".")

    def portable_bytes(self, content: bytes) -> bytes:
        for workspace_path in self.workspace_paths:
            content = content.replace(os.fsencode(workspace_path), _WORKSPACE_MARK.encode())
        return content


class LinkResolver:
    """Follows the symbolic links in many paths. It looks at each folder once, so no link may change meanwhile."""

    def __init__(self, workspace: Path) -> None:
        self._real_folder = cache(os.path.realpath)
        self.workspace = os.path.realpath(workspace)

    def real_name(self, path: str) -> str:
        """Return the name of the file that a path on this machine leads to. It may be relative to the workspace."""
        folder, base_name = os.path.split(os.path.join(self.workspace, path))
        real_path = os.path.join(self._real_folder(folder), base_name)
        if base_name in ("", ".", "..") or os.path.islink(real_path):
            real_path = os.path.realpath(real_path)
        if real_path == self.workspace:
            return "."
        return real_path.removeprefix(f"{self.workspace}/")


def is_outside(name: str) -> bool:
    """Return whether the name is that of a file outside the workspace."""
    return name.startswith("/")
