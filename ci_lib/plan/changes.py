"""The functions `changed` and `only_changed`, by which a condition asks about the files that a build changes."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from ci_lib.config.patterns import check_change_globs
from ci_lib.config.root_paths import Root
from ci_lib.plan.project import WHOLE_CHECKOUT, Project
from ci_lib.system import globs

# Only a glob that takes in every file of a folder matches a file of this name in it.
_ANY_FILE = "\x01 any file \x01"


class _Matches(NamedTuple):
    """What some globs make of the changed files."""

    may_match_any: bool
    matches_all: bool


class ChangedFiles:
    """The files that a build changes. If none are known, every file counts as changed, so that no work is skipped.

    A path that ends in a slash is a folder of which the same is true, such as a submodule that is not checked out.
    """

    def __init__(self, list_paths: Callable[[], Sequence[str] | None], project: Project = WHOLE_CHECKOUT) -> None:
        self._list_paths = list_paths
        self._project = project
        # Every cell of a matrix asks about the same globs.
        self._matches_by_globs: dict[tuple[str, ...], _Matches] = {}

    def changed(self, *arguments: object) -> bool:
        """Return whether any changed file matches the globs."""
        return self._matches(_as_globs(arguments)).may_match_any

    def only_changed(self, *arguments: object) -> bool:
        """Return whether every changed file matches the globs."""
        return self._matches(_as_globs(arguments)).matches_all

    @property
    def concern_project(self) -> bool:
        """Whether any of them may matter to the project."""
        return self._project.is_whole_checkout or self._paths is None or bool(self._paths)

    @cached_property
    def _paths(self) -> Sequence[str] | None:
        """The changed files that matter to the project, or None if no change is known."""
        paths = self._list_paths()
        return self._project.own_paths(paths) if paths else None

    def _matches(self, patterns: tuple[str, ...]) -> _Matches:
        if patterns not in self._matches_by_globs:
            # A glob that the condition computes could not be checked when the file was read.
            check_change_globs(patterns)
            patterns_from_top = Root(self._project.root).change_globs(patterns)
            self._matches_by_globs[patterns] = _match(patterns_from_top, self._paths)
        return self._matches_by_globs[patterns]


def _match(patterns: Sequence[str], paths: Sequence[str] | None) -> _Matches:
    if paths is None:
        return _Matches(may_match_any=True, matches_all=False)
    matches = globs.matcher(patterns)
    file_matches = [matches(path) for path in paths if not path.endswith("/")]
    folders = [path for path in paths if path.endswith("/")]
    return _Matches(
        may_match_any=any(file_matches) or any(_may_match_in(folder, patterns) for folder in folders),
        matches_all=all(file_matches) and all(_matches_all_in(folder, patterns) for folder in folders),
    )


def _may_match_in(folder: str, patterns: Sequence[str]) -> bool:
    """Return whether the globs could match some file in the folder."""
    may_match = False
    for pattern in patterns:
        if not pattern.startswith("!"):
            may_match = may_match or _reaches_into(folder, pattern)
        elif _covers(folder, pattern.removeprefix("!")):
            may_match = False
    return may_match


def _matches_all_in(folder: str, patterns: Sequence[str]) -> bool:
    """Return whether the globs match whatever files the folder has."""
    matches_all = False
    for pattern in patterns:
        if not pattern.startswith("!"):
            matches_all = matches_all or _covers(folder, pattern)
        elif _reaches_into(folder, pattern.removeprefix("!")):
            matches_all = False
    return matches_all


def _covers(folder: str, pattern: str) -> bool:
    matches = globs.matcher([pattern])
    return matches(f"{folder}{_ANY_FILE}") and matches(f"{folder}{_ANY_FILE}/{_ANY_FILE}")


def _reaches_into(folder: str, pattern: str) -> bool:
    """Return whether one glob could match something in the folder. In doubt it could."""
    matches_at_any_depth = "/" not in pattern.rstrip("/")
    if matches_at_any_depth:
        return True
    for pattern_part, folder_part in zip(pattern.strip("/").split("/"), folder.strip("/").split("/"), strict=False):
        # fnmatch reads brackets and backslashes otherwise than git does.
        if any(sign in pattern_part for sign in ("**", "[", "\\")):
            return True
        if not fnmatchcase(folder_part, pattern_part):
            return False
    return True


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
