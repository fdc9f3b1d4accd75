"""Pieces of sentences that messages all over ci_lib need."""

from collections.abc import Sequence

_BYTES_PER_UNIT = {"TB": 1024**4, "GB": 1024**3, "MB": 1024**2, "KB": 1024}
_SHORT_COMMIT_DIGITS = 10


def abbreviate_list(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Join the first `most` items, and say how many more there are: "a, b and 3 more"."""
    shown = separator.join(items[:most])
    left_out = len(items) - most
    if left_out > 0:
        return f"{shown} and {left_out:,} more"
    return shown


def plural(count: int, noun: str) -> str:
    """Return a count with its noun: "1 test", "1,200 tests"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def one_line(text: str, longest: int = 300) -> str:
    """Return text that came from a test or a user as one short line, which cannot move a terminal's cursor."""
    line = "".join(character if character.isprintable() else " " for character in text[:longest])
    if len(text) > longest:
        return f"{line}..."
    return line


def format_bytes(size: int) -> str:
    """Return a number of bytes in the largest unit that it fills: "1.5 KB"."""
    for unit, unit_size in _BYTES_PER_UNIT.items():
        if size >= unit_size:
            return f"{size / unit_size:.1f} {unit}"
    return f"{size} B"


def short_commit(commit: str) -> str:
    """Return the start of a commit's hash, by which people know it."""
    return commit[:_SHORT_COMMIT_DIGITS]
