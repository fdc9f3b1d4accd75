"""Problems in a pipeline's data, before they are given a position in a file, and the wording that they share."""

import difflib
import heapq
import operator
from collections.abc import Iterable
from dataclasses import dataclass

# The keys and list indexes that lead from the top of the file to a value.
KeyPath = tuple[str | int, ...]

# The top-level keys whose entries have names, and what one such entry is called.
_ENTRY_NOUNS = {"stages": "stage", "fragments": "fragment", "parameters": "parameter", "images": "image"}
_LONGEST_QUOTE = 100

# difflib is too slow for a thousand names, so it sees only the likeliest.
_SHORTLIST_LENGTH = 30
_MIN_SIMILARITY = 0.7
# One wrong letter in three already takes a name below the usual similarity.
_SHORT_NAME_LENGTH = 3
_MIN_SIMILARITY_OF_SHORT_NAMES = 0.65


@dataclass(frozen=True)
class UnlocatedProblem:
    """Something that is wrong at `path`.

    A wrong value is dropped so that the rest can be checked, which can cause further problems that are only
    echoes of the first. The last two fields tell when this is such an echo, and should not be reported.
    """

    path: KeyPath
    message: str
    # Whether the message should point at the key, and not at its value.
    at_key: bool = False
    # The name that was not found. The problem is an echo if something of that name was dropped.
    unknown_name: str | None = None
    # The problem is an echo if something at, above or below this path was dropped.
    unless_dropped: KeyPath | None = None


def unknown_name_problem(
    path: KeyPath, kind: str, name: str, known_names: Iterable[str], fallback_hint: str = ""
) -> UnlocatedProblem:
    """Return a problem like "unknown stage 'biuld' in stage 'test'. Did you mean 'build'?"."""
    hint = suggestion(name, known_names) or fallback_hint
    return UnlocatedProblem(path, f"unknown {kind} {name!r}{in_section(path)}.{hint}", unknown_name=name)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?", ready to follow a sentence, or "" if no known name is close to `name`."""
    if "\xa0" in name:
        return " It holds a no-break space; type an ordinary one."
    spellings = {known_name.lower(): known_name for known_name in known}
    typed = name[:_LONGEST_QUOTE].lower()
    shortlist = heapq.nlargest(_SHORTLIST_LENGTH, spellings, key=lambda other: _agreeing_letters(other, typed))
    cutoff = _MIN_SIMILARITY
    if len(typed) <= _SHORT_NAME_LENGTH:
        cutoff = _MIN_SIMILARITY_OF_SHORT_NAMES
    matches = difflib.get_close_matches(typed, shortlist, n=1, cutoff=cutoff)
    if not matches:
        return ""
    return f" Did you mean {spellings[matches[0]]!r}?"


def _agreeing_letters(one: str, other: str) -> int:
    """Count the places at which two words have the same letter, once from each end."""
    from_start = sum(map(operator.eq, one, other))
    from_end = sum(map(operator.eq, one[::-1], other[::-1]))
    return from_start + from_end


def in_section(path: KeyPath) -> str:
    """Return the words for the part of the file that `path` is in, such as " in stage 'test'", or "" at the top."""
    if len(path) < 2:
        return ""
    top_key = str(path[0])
    if len(path) > 2 and top_key in _ENTRY_NOUNS:
        return f" in {_ENTRY_NOUNS[top_key]} {path[1]!r}"
    return f" in {top_key}"


def quoted(text: str) -> str:
    """Return the user's text in quotes for a message, cut short if it is long."""
    return repr(text[:_LONGEST_QUOTE])
