"""Globs as people write them. One that can never match is refused, since it would skip work in silence."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ci_lib.config import limits
from ci_lib.system import globs


@lru_cache(maxsize=4096)
def check_glob(pattern: str) -> None:
    if re.search(r"(?<!\\)\{[^{},]*,[^{}]*\}", pattern):
        raise ValueError(f"a glob has no {{a,b}}; in place of {pattern[:100]!r} write one glob for each")
    # Matching backtracks, so each wildcard multiplies its cost.
    if len(re.findall(r"\*+", pattern)) > limits.WILDCARDS:
        raise ValueError(f"the glob {pattern[:100]!r} is over the limit of {limits.WILDCARDS} wildcards")
    globs.check_pattern(pattern)


def check_change_glob(pattern: str) -> None:
    """A glob of changed() or only_changed(), which is read like a line of `.gitignore`."""
    if not pattern.strip() or pattern.startswith("#") or {".", ".."} & set(pattern.removeprefix("!").split("/")):
        raise ValueError(f"{pattern[:100]!r} matches no file; write a glob from the checkout's root, like 'src/**'")
    check_glob(pattern)


def check_change_globs(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        check_change_glob(pattern)
    if all(pattern.startswith("!") for pattern in patterns):
        raise ValueError("a glob with '!' only takes files away from the globs before it; put '**' first")
