"""Paths and globs as `ci.yaml` writes them: from the project's `root`, or after `//` from the top of the checkout."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ci_lib.config.patterns import check_glob
from ci_lib.system.cone import is_at_or_below

TOP = "//"


@dataclass(frozen=True)
class Root:
    """Rewrites what counts from a project's folder, so that it counts from the top of the checkout."""

    # The empty name is the top itself. What is written for such a project stays as it is, but for `//`.
    folder: str

    def path(self, path: str) -> str:
        if path.startswith(TOP):
            return path.removeprefix(TOP) or "."
        if not self.folder:
            return path
        return f"{self.folder}/{path}".removesuffix("/.")

    def globs(self, patterns: Sequence[str]) -> list[str]:
        """Rewrite the globs that gather files, each of which matches only from its start."""
        return [_sign_of(pattern) + self.path(pattern.removeprefix("!")) for pattern in patterns]

    def change_globs(self, patterns: Sequence[str]) -> list[str]:
        """Rewrite the globs that are read like the lines of a `.gitignore` in the folder."""
        return [self.change_glob(pattern) for pattern in patterns]

    def change_glob(self, pattern: str) -> str:
        text = pattern.removeprefix("!")
        if text.startswith(TOP):
            return f"{_sign_of(pattern)}/{text.removeprefix(TOP) or '**'}"
        if not self.folder:
            return pattern
        matches_at_any_depth = "/" not in text.rstrip("/ ") and text != "**"
        depth = "**/" if matches_at_any_depth else ""
        from_top = f"{_sign_of(pattern)}/{self.folder}/{depth}{text.removeprefix('/')}"
        check_glob(from_top)
        return from_top

    def find(self, patterns: Sequence[str], find_from_top: Callable[[Sequence[str]], Sequence[str]]) -> list[str]:
        """Return the files that match, by the paths through which a step reaches them."""
        return [self.relative(name) for name in find_from_top(self.globs(patterns))]

    def relative(self, name: str) -> str:
        """Return the path by which a step, which starts in the folder, reaches a file of the checkout."""
        if not self.folder:
            return name
        return os.path.relpath(f"/{name}", f"/{self.folder}")

    def as_written(self, pattern: str) -> str:
        """Undo `path`, `globs` or `change_glob`, so that a message quotes what can be found in `ci.yaml`."""
        if not self.folder:
            return pattern
        text = pattern.removeprefix("!")
        from_top = text.removeprefix("/")
        if not is_at_or_below(from_top, self.folder):
            return f"{_sign_of(pattern)}{TOP}{from_top}"
        from_root = from_top.removeprefix(self.folder).removeprefix("/")
        is_change_glob = text.startswith("/")
        if is_change_glob and from_root.count("/") == 1:
            from_root = from_root.removeprefix("**/")
        return _sign_of(pattern) + (from_root or ".")


def _sign_of(pattern: str) -> str:
    return "!" if pattern.startswith("!") else ""
