"""Which files of a checkout count in a stage's key."""

from collections.abc import Sequence

from ci_lib.system import globs
from ci_lib.workspace.snapshot import is_in_state_folder


class Selection:
    """The files that match `paths` and do not match `ignore`. Without `paths`, every file is a candidate."""

    def __init__(self, paths: Sequence[str] = (), ignore: Sequence[str] = ()) -> None:
        self.paths = paths
        self.ignore = ignore
        self._matches_paths = globs.matcher(paths)
        self._matches_ignore = globs.matcher(ignore)

    def counts(self, name: str) -> bool:
        """Return whether a file counts. A name that ends in a slash is a nested repository, which counts whole."""
        if is_in_state_folder(name):
            return False
        if name.endswith("/"):
            is_partly_taken_back = any(_may_match_in(pattern, name) for pattern in negations(self.ignore))
            return not self._matches_ignore(name) or is_partly_taken_back
        is_included = not self.paths or self._matches_paths(name)
        return is_included and not self._matches_ignore(name)


def negations(patterns: Sequence[str]) -> list[str]:
    """Return the globs that start with `!`, without it."""
    return [pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!")]


def _may_match_in(pattern: str, folder: str) -> bool:
    """Return whether the glob could match something in the folder, whose name ends in a slash."""
    matches_at_any_depth = "/" not in pattern.rstrip("/")
    if matches_at_any_depth:
        return True
    literal_start = pattern.lstrip("/")
    for wildcard in "*?[\\":
        literal_start = literal_start.partition(wildcard)[0]
    return literal_start.startswith(folder) or folder.startswith(literal_start)
