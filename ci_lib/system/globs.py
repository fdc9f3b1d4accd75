"""The two kinds of glob: those that classify changed files, and those that gather a stage's files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Match paths as `.gitignore` does, where `*.md` is found at any depth."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def check_pattern(pattern: str) -> None:
    try:
        matcher([pattern])
    except (ValueError, re.error):
        raise ValueError(f"{pattern!r} is not a valid glob") from None


def find(root: Path, patterns: Sequence[str]) -> list[str]:
    """The files and links that match from `root` down. A linked folder is not entered."""
    if not patterns:
        return []
    anchored = [_anchor(pattern) for pattern in patterns]
    matches = matcher(anchored)
    starts = {_fixed_start(pattern) for pattern in anchored if not pattern.startswith("!")}
    return sorted({name for start in starts for name in _walk_from(root, start) if matches(name)})


def _anchor(pattern: str) -> str:
    if pattern.startswith("!"):
        return "!" + _anchor(pattern[1:])
    return "/" + ("/".join(part for part in pattern.split("/") if part not in ("", ".")) or "**")


def _fixed_start(pattern: str) -> tuple[str, ...]:
    """The leading parts without wildcards: a build tree is too large to walk for nothing."""
    parts = pattern[1:].split("/")
    wild = [index for index, part in enumerate(parts) if re.search(r"[*?\[\\]", part)]
    return tuple(parts[: wild[0]] if wild else parts)


def _walk_from(root: Path, start: tuple[str, ...]) -> Iterator[str]:
    # Unlike pathlib, os.path answers False for a path in a closed folder, or one that is too long.
    if any(os.path.islink(root.joinpath(*start[:end])) for end in range(1, len(start))):
        return
    pending = ["/".join(start)]
    while pending:
        name = pending.pop()
        path = root / name
        if os.path.islink(path) or os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
            pending += [os.path.join(name, child) for child in os.listdir(path) if child != ".git"]
