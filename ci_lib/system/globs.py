"""The two kinds of glob: those that classify changed files, and those that gather a stage's files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

_WILDCARD_OR_ESCAPE = re.compile(r"[*?\[\\]")


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that matches paths as `.gitignore` does, where `*.md` is found at any depth."""
    # Imported here, so that a command that matches nothing does not pay for it at start-up.
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def check_pattern(pattern: str) -> None:
    """Raise ValueError if the pattern is not a valid glob."""
    try:
        matcher([pattern])
    except (ValueError, re.error):
        raise ValueError(f"{pattern!r} is not a valid glob") from None


def find(root: Path, patterns: Sequence[str]) -> list[str]:
    """Return the files and links that match, as sorted paths relative to `root`.

    Every pattern starts at `root`, so `*.md` is not found in subfolders. A linked folder is not entered.
    """
    if not patterns:
        return []
    anchored_patterns = [_anchor(pattern) for pattern in patterns]
    matches = matcher(anchored_patterns)
    # A build tree is too large to walk for nothing, so each walk starts as deep as its pattern allows.
    prefixes = {_literal_prefix(pattern) for pattern in anchored_patterns if not pattern.startswith("!")}
    paths: set[str] = set()
    for prefix in prefixes:
        paths.update(filter(matches, _walk_from(root, prefix)))
    return sorted(paths)


def _anchor(pattern: str) -> str:
    """Return the pattern with a leading slash, which makes it match from the root only."""
    if pattern.startswith("!"):
        return "!" + _anchor(pattern.removeprefix("!"))
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts:
        # The pattern names the root itself.
        return "/**"
    return "/" + "/".join(parts)


def _literal_prefix(anchored_pattern: str) -> tuple[str, ...]:
    """Return the parts of a pattern that come before its first wildcard."""
    prefix = []
    for part in anchored_pattern.removeprefix("/").split("/"):
        if _WILDCARD_OR_ESCAPE.search(part):
            break
        prefix.append(part)
    return tuple(prefix)


def _walk_from(root: Path, prefix: tuple[str, ...]) -> Iterator[str]:
    """Yield every file and link at or below `prefix`, as a path relative to `root`."""
    # Unlike pathlib, os.path answers False for a path in a closed folder, or one that is too long.
    if _passes_through_link(root, prefix):
        return
    pending = ["/".join(prefix)]
    while pending:
        name = pending.pop()
        path = root / name
        if os.path.islink(path) or os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
            pending += [os.path.join(name, child) for child in os.listdir(path) if child != ".git"]


def _passes_through_link(root: Path, parts: tuple[str, ...]) -> bool:
    """Return whether a folder on the way from `root` to the last part is a symbolic link."""
    folder = root
    for part in parts[:-1]:
        folder = folder / part
        if os.path.islink(folder):
            return True
    return False
