"""Matches paths against globs in the syntax of `.gitignore`, in time that is linear in the length of the path.

The pathspec package makes one regular expression of a glob, in which each wildcard multiplies the cost of a near miss,
and its RE2 backend refuses names that are not UTF-8. Here fnmatch, which does not backtrack, matches part by part.
"""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_ANY_FOLDERS = "**"
_TOKEN = re.compile(r"\\.?|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)
WILDCARD_OR_ESCAPE = re.compile(r"[*?\[\\]")

# The tests for a row of parts of a glob, with no `**` between them.
_Row = tuple[Callable[[str], object], ...]


@dataclass(frozen=True)
class _Glob:
    excludes: bool
    # The glob, cut at each `**`. The first row matches at the start of a path, and is empty if `**` comes first.
    rows: tuple[_Row, ...]
    # It ends in a slash.
    is_only_for_folders: bool
    # It ends in a slash or in a plain name, so that it cannot match a folder by accident.
    names_folder_outright: bool

    def matches_file(self, parts: Sequence[str]) -> bool:
        if self.is_only_for_folders:
            return False
        last_row = self.rows[-1]
        start = len(parts) - len(last_row)
        if len(self.rows) == 1:
            return start == 0 and _matches_at(last_row, parts, 0)
        return start >= 0 and _matches_at(last_row, parts, start) and _matches_start(self.rows[:-1], parts[:start])

    def matches_folder_above(self, parts: Sequence[str]) -> bool:
        return _matches_start(self.rows, parts[:-1])


class GlobList:
    """Globs that are applied in order, where one that starts with `!` takes paths away. A bad one is a ValueError."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._globs = [glob for glob in map(_parse, patterns) if glob]

    def matches(self, path: str) -> bool:
        """Return whether the globs choose a file. The last one that matches it, or a folder above it, decides.

        There is one exception, which git makes too: `!test*` matches the folder `tests` only by accident, and
        does not overrule a glob that matched the file itself.
        """
        parts = path.removeprefix("/").removeprefix("./").split("/")
        is_chosen = False
        is_decided_for_file = False
        for glob in self._globs:
            if glob.matches_file(parts):
                is_chosen = not glob.excludes
                is_decided_for_file = True
            elif (glob.names_folder_outright or not is_decided_for_file) and glob.matches_folder_above(parts):
                is_chosen = not glob.excludes
                is_decided_for_file = False
        return is_chosen


def _matches_start(rows: Sequence[_Row], parts: Sequence[str]) -> bool:
    """Return whether the rows match the start of a path, with any parts between one row and the next."""
    if not _matches_at(rows[0], parts, 0):
        return False
    position = len(rows[0])
    # The earliest place for a row leaves the most room for the others, so no other place needs to be tried.
    for row in rows[1:]:
        while not _matches_at(row, parts, position):
            position += 1
            if position + len(row) > len(parts):
                return False
        position += len(row)
    return True


def _matches_at(row: _Row, parts: Sequence[str], position: int) -> bool:
    if position + len(row) > len(parts):
        return False
    for matches in row:
        if not matches(parts[position]):
            return False
        position += 1
    return True


def _parse(pattern: str) -> _Glob | None:
    """Return the glob, or None for a blank line or a comment."""
    if not pattern.endswith("\\ "):
        pattern = pattern.rstrip()
    if pattern in ("", "/") or pattern.startswith("#"):
        return None
    text = pattern.removeprefix("!")
    if not text:
        raise ValueError("nothing follows the '!'")

    is_only_for_folders = text.endswith("/")
    text = text.removesuffix("/")
    parts = text.removeprefix("/").split("/")
    if "/" not in text:
        parts.insert(0, _ANY_FOLDERS)
    names_folder_outright = is_only_for_folders or not WILDCARD_OR_ESCAPE.search(parts[-1])
    # `d/**` is what is in `d`, and not `d` itself.
    if parts[-1] == _ANY_FOLDERS and (not is_only_for_folders or set(parts) == {_ANY_FOLDERS}):
        parts.append("*")
    return _Glob(pattern.startswith("!"), _rows_of(parts), is_only_for_folders, names_folder_outright)


def _rows_of(parts: Sequence[str]) -> tuple[_Row, ...]:
    rows: list[_Row] = [()]
    for part in parts:
        if part == _ANY_FOLDERS:
            rows.append(())
        else:
            rows[-1] += (_test_for(part),)
    return tuple(rows)


def _test_for(part: str) -> Callable[[str], object]:
    """Return a function that tells whether one name matches this part of a glob."""
    if not WILDCARD_OR_ESCAPE.search(part):
        return part.__eq__
    fnmatch_pattern = "".join(_spelt_for_fnmatch(token) for token in _TOKEN.findall(part))
    return re.compile(fnmatch.translate(fnmatch_pattern)).match


def _spelt_for_fnmatch(token: str) -> str:
    """Rewrite what fnmatch lacks: a backslash that makes a character plain, and `[^a]` for `[!a]`."""
    if token == "\\":
        raise ValueError("nothing follows the backslash")
    if token in ("[", "\\[", "\\*", "\\?"):
        return f"[{token[-1]}]"
    if token.startswith("\\"):
        return token[-1]
    if any(first > last for first, last in re.findall(r"(.)-(.)", token[1:-1].lstrip("!^"))):
        raise ValueError("a range runs backwards")
    if token.startswith("[^"):
        return "[!" + token.removeprefix("[^")
    return token
