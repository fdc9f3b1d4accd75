"""Mistakes found in the data, before they are given a place in a file."""

import difflib
import heapq
import operator
from collections.abc import Iterable
from dataclasses import dataclass

from ci_lib.config.document import KeyPath

_SINGULAR = {"stages": "stage", "parameters": "parameter", "images": "image"}


@dataclass(frozen=True)
class UnlocatedProblem:
    """What is wrong at `path`.

    A wrong value is dropped so that the rest can be checked. `missing` and `unless_dropped` tell
    when a mistake is only an echo of that.
    """

    path: KeyPath
    message: str
    at_key: bool = False
    missing: str | None = None
    unless_dropped: KeyPath | None = None


def unknown(path: KeyPath, kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UnlocatedProblem:
    hint = suggestion(name, known) or otherwise
    return UnlocatedProblem(path, f"unknown {kind} {name!r}{place(path)}.{hint}", missing=name)


def suggestion(name: str, known: Iterable[str]) -> str:
    if "\xa0" in name:
        return " It holds a no-break space; type an ordinary one."
    by_lower = {word.lower(): word for word in known}
    typed = name[:100].lower()

    def in_place(word: str) -> int:
        """The letters that agree, counted from both ends."""
        return sum(map(operator.eq, word, typed)) + sum(map(operator.eq, word[::-1], typed[::-1]))

    # difflib is too slow for a thousand names.
    close = difflib.get_close_matches(
        typed, heapq.nlargest(30, by_lower, in_place), n=1, cutoff=0.65 if len(typed) < 4 else 0.7
    )
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def place(path: KeyPath) -> str:
    """The part of the file that `path` is in, as in " in stage 'test'"."""
    if len(path) > 2 and path[0] in _SINGULAR:
        return f" in {_SINGULAR[str(path[0])]} {path[1]!r}"
    return f" in {path[0]}" if len(path) > 1 else ""
