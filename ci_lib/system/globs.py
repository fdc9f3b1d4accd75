"""The two kinds of glob: those that classify changed files, and those that gather a stage's files."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from ci_lib.system import walking
from ci_lib.system.glob_matching import WILDCARD_OR_ESCAPE, GlobList
from ci_lib.system.walking import Entry, OnError

_NameTest = Callable[[str], bool]


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that matches paths as `.gitignore` does, where `*.md` is found at any depth.

    A path that ends in a slash stands for any file in that folder.
    """
    return GlobList(patterns).matches


def matcher_from_root(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that matches paths as `find` does, where `*.md` is only found in the root."""
    return matcher([_anchor(pattern) for pattern in patterns])


def check_pattern(pattern: str) -> None:
    """Raise ValueError if the pattern is not a valid glob."""
    try:
        matcher([pattern])
    except ValueError:
        raise ValueError(f"{pattern!r} is not a valid glob") from None


def find(root: Path, patterns: Sequence[str], on_error: OnError = walking.ignore_error) -> list[str]:
    """Return the files and links that match, as sorted paths relative to `root`."""
    entries = find_entries(root, patterns, on_error)
    return [entry.name for entry in entries if not entry.is_folder and not entry.is_special]


def find_entries(root: Path, patterns: Sequence[str], on_error: OnError) -> list[Entry]:
    """Return everything that matches, folders included, sorted by name.

    Every pattern starts at `root`, so `*.md` is not found in subfolders. A linked folder is not entered.
    `on_error` hears of each folder that cannot be listed, unless the patterns leave out all that is in it.
    """
    return Search(root, patterns).entries(on_error)


class Search:
    """The search of `find_entries`. If it `is_repeated`, it matches each name only once."""

    def __init__(self, root: Path, patterns: Sequence[str], *, is_repeated: bool = False) -> None:
        def remembering(test: _NameTest) -> _NameTest:
            return cache(test) if is_repeated else test

        anchored_patterns = [_anchor(pattern) for pattern in patterns]
        exclusions = [pattern.removeprefix("!") for pattern in anchored_patterns if pattern.startswith("!")]
        self._root = root
        self._matches = remembering(matcher(anchored_patterns))
        self._is_excluded = matcher(exclusions)
        # Each is the parts of a pattern, with its test for dead ends.
        self._walks = []
        for pattern in anchored_patterns:
            if not pattern.startswith("!"):
                parts = pattern.removeprefix("/").split("/")
                self._walks.append((parts, remembering(_test_for_dead_ends(parts))))

    def entries(self, on_error: OnError) -> list[Entry]:
        def report_unless_excluded(folder: str, error: OSError) -> None:
            if not self._is_excluded(f"{folder}/"):
                on_error(folder, error)

        # A dictionary serves as a set that keeps its order, which is nearly sorted.
        entries: dict[Entry, None] = {}
        for parts, is_dead_end in self._walks:
            for entry in _candidates(self._root, parts, is_dead_end, report_unless_excluded):
                if self._matches(entry.name):
                    entries[entry] = None
        return sorted(entries)


def _anchor(pattern: str) -> str:
    """Return the pattern with a leading slash, which makes it match from the root only."""
    if pattern.startswith("!"):
        return "!" + _anchor(pattern.removeprefix("!"))
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts:
        # The pattern names the root itself.
        return "/**"
    return "/" + "/".join(parts)


def _candidates(root: Path, parts: Sequence[str], is_dead_end: _NameTest, on_error: OnError) -> Iterator[Entry]:
    """Yield all that one pattern may match. A build tree is too large to walk for nothing."""
    prefix = _literal_prefix(parts)
    start = "/".join(prefix)
    # Unlike pathlib, os.path answers False for a path in a closed folder, or one that is too long.
    if _passes_through_link(root, prefix) or not os.path.lexists(root / start):
        return
    entry = walking.entry_at(root, start)
    if start:
        yield entry
    if entry.is_folder:
        yield from walking.walk(root, start, on_error=on_error, skip=is_dead_end)


def _test_for_dead_ends(parts: Sequence[str]) -> _NameTest:
    """Return a function that tells whether the pattern with these parts can match nothing at or below a name."""
    fixed_depth = parts.index("**") if "**" in parts else len(parts)
    # `*/reports/*.xml` need not look into `build/lib`.
    matchers_by_depth = {}
    for depth in range(1, fixed_depth + 1):
        matchers_by_depth[depth] = matcher(["/" + "/".join(parts[:depth]) + "/"])

    def is_dead_end(name: str) -> bool:
        if os.path.basename(name) == ".git":
            return True
        matches = matchers_by_depth.get(name.count("/") + 1)
        return matches is not None and not matches(f"{name}/")

    return is_dead_end


def _literal_prefix(parts: Sequence[str]) -> tuple[str, ...]:
    """Return the parts of a pattern that come before its first wildcard."""
    prefix = []
    for part in parts:
        if WILDCARD_OR_ESCAPE.search(part):
            break
        prefix.append(part)
    return tuple(prefix)


def _passes_through_link(root: Path, parts: tuple[str, ...]) -> bool:
    """Return whether a folder on the way from `root` to the last part is a symbolic link."""
    folder = root
    for part in parts[:-1]:
        folder = folder / part
        if os.path.islink(folder):
            return True
    return False
