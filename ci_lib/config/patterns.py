"""Checks globs as people write them. One that can never match is refused, since it would skip work in silence."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ci_lib.config import limits
from ci_lib.config.problems import quoted
from ci_lib.system import globs

# The shell's {a,b}, unless its brace is escaped.
_BRACE_ALTERNATIVES = r"(?<!\\)\{[^{},]*,[^{}]*\}"


@lru_cache(maxsize=4096)
def check_glob(pattern: str) -> None:
    if re.search(_BRACE_ALTERNATIVES, pattern):
        raise ValueError(f"a glob has no {{a,b}}; in place of {quoted(pattern)} write one glob for each")
    # Matching backtracks, so each wildcard multiplies its cost.
    wildcards = re.findall(r"\*+", pattern)
    if len(wildcards) > limits.WILDCARDS:
        raise ValueError(f"the glob {quoted(pattern)} is over the limit of {limits.WILDCARDS} wildcards")
    globs.check_pattern(pattern)


def check_change_glob(pattern: str) -> None:
    """Check a glob of changed(), only_changed() or `cache`, which is read like a line of `.gitignore`."""
    is_blank_or_comment = not pattern.strip() or pattern.startswith("#")
    parts = pattern.removeprefix("!").split("/")
    if is_blank_or_comment or "." in parts or ".." in parts:
        raise ValueError(f"{quoted(pattern)} matches no file; write a glob from the checkout's root, like 'src/**'")
    check_glob(pattern)


def check_change_globs(patterns: Sequence[str]) -> None:
    """Check each glob of a list, and that the list as a whole can match a file."""
    for pattern in patterns:
        check_change_glob(pattern)
    if all(pattern.startswith("!") for pattern in patterns):
        raise ValueError("a glob with '!' only takes files away from the globs before it; put '**' first")
