"""The functions `changed` and `only_changed`, by which a condition asks about the files that a build changes."""

from collections.abc import Callable, Sequence
from functools import cached_property

from ci_lib.config.patterns import check_change_globs
from ci_lib.system import globs


class ChangedFiles:
    """The files that a build changes. If none are known, every file counts as changed, so that no work is skipped."""

    def __init__(self, list_paths: Callable[[], Sequence[str] | None]) -> None:
        self._list_paths = list_paths
        # Every cell of a matrix asks about the same globs.
        self._match_counts: dict[tuple[str, ...], int] = {}

    def changed(self, *arguments: object) -> bool:
        """Return whether any changed file matches the globs."""
        match_count = self._count_matches(_as_globs(arguments))
        return match_count > 0 or not self._paths

    def only_changed(self, *arguments: object) -> bool:
        """Return whether every changed file matches the globs."""
        match_count = self._count_matches(_as_globs(arguments))
        return match_count > 0 and match_count == len(self._paths)

    @cached_property
    def _paths(self) -> Sequence[str]:
        return self._list_paths() or ()

    def _count_matches(self, patterns: tuple[str, ...]) -> int:
        if patterns not in self._match_counts:
            # A glob that the condition computes could not be checked when the file was read.
            check_change_globs(patterns)
            matches = globs.matcher(patterns)
            self._match_counts[patterns] = sum(map(matches, self._paths))
        return self._match_counts[patterns]


def _as_globs(arguments: tuple[object, ...]) -> tuple[str, ...]:
    """Return the globs in a call's arguments, each of which is a glob or a list of them."""
    patterns = []
    for argument in arguments:
        items = argument if isinstance(argument, list | tuple) else [argument]
        for item in items:
            if not isinstance(item, str):
                raise ValueError("a glob must be text")
            patterns.append(item)
    return tuple(patterns)
