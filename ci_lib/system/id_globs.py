"""Globs over the ids of tests, in which a slash is a character like any other."""

import fnmatch
import re
from collections.abc import Collection, Iterable


def matching_ids(globs: Iterable[str], ids: Collection[str]) -> set[str]:
    """Return the ids that any of the globs stands for. `ids` should be a set or a dictionary if it is large."""
    matches: set[str] = set()
    for glob in globs:
        matches.update(_matches_of(glob, ids))
    return matches


def _matches_of(glob: str, ids: Collection[str]) -> list[str]:
    # Ids may hold any character, so one that is written out always means itself alone.
    if glob in ids:
        return [glob]
    # pytest puts a test's parameters in brackets, so brackets are a set of characters only if they match no id as text.
    with_plain_brackets = glob.replace("[", "[[]")
    return _filter(with_plain_brackets, ids) or _filter(glob, ids)


def _filter(glob: str, ids: Collection[str]) -> list[str]:
    return list(filter(re.compile(fnmatch.translate(glob)).match, ids))
