"""Applies a .dockerignore file to the files of an image's context.

The Docker SDK's `PatternMatcher` looks as if it did this, but it lets `a/b/node_modules/m/i.js` past
`**/node_modules`. So only its single patterns are used, and each is tried on every folder above a file too.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ci_lib.system.cone import folders_above

if TYPE_CHECKING:
    from docker.utils.build import Pattern


def without_ignored(names: Iterable[str], dockerignore: str) -> list[str]:
    """Return the names that the text of a .dockerignore file does not exclude."""
    patterns = _read_patterns(dockerignore)
    return [name for name in names if _is_kept(name, patterns)]


def _read_patterns(dockerignore: str) -> "list[Pattern]":
    # The SDK is slow to import, and most contexts have no .dockerignore.
    from docker.utils.build import Pattern

    lines = [line.strip() for line in dockerignore.splitlines()]
    patterns = [Pattern(line) for line in lines if line and not line.startswith("#")]
    # A line such as "/" names nothing.
    return [pattern for pattern in patterns if pattern.dirs]


def _is_kept(name: str, patterns: "Sequence[Pattern]") -> bool:
    """Return the decision of the last pattern that matches the file, or a folder above it."""
    paths = [name, *filter(None, folders_above(name))]
    for pattern in reversed(patterns):
        if any(pattern.match(path) for path in paths):
            # To the SDK, an exclusion is a line that starts with "!", which brings files back.
            return bool(pattern.exclusion)
    return True
