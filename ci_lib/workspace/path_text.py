"""Reads where the paths in a script or a source file lead, as far as their spelling tells.

Every result counts from the top of the checkout, which is the empty name, and need not exist.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ci_lib.system.cone import folders_above, is_at_or_below

PATH_CHARACTER = r"[\w./+@-]"
# A path may go on with a wildcard or a variable.
_WILDCARDS = tuple("$*?{[%")
_REST_OF_PATH = rf"{PATH_CHARACTER}*[{re.escape(''.join(_WILDCARDS))}]?"
_REFERENCE = re.compile(
    rf"""
      ORIGIN}}?/{_REST_OF_PATH}                          # this counts from an installed program
    | CI_CHECKOUT[}}"\\]*(?P<from_top>{_REST_OF_PATH})
    | (?P<asks_for_top>--show-toplevel)
    | (?P<upwards>\.\./{_REST_OF_PATH}|(?<=/)\.\.(?!{PATH_CHARACTER}))
    """,
    re.VERBOSE,
)
# With this expression, git finds the pieces of a file in which `_REFERENCE` may match.
REFERENCE_FOR_GIT = r"(ORIGIN[}]?/\.\.|\.\./|/\.\.|CI_CHECKOUT)[^[:space:]]*|--show-toplevel"
# These find a path that goes on from a variable or a command's output, and one that stands by itself.
_AFTER_VARIABLE = re.compile(rf"""(?:[)}}`"]|\$\w+)/(?P<path>{_REST_OF_PATH})""")
_ALONE = re.compile(rf"(?<!{PATH_CHARACTER})(?:\./|-[A-Z])?(?P<path>[\w.]{_REST_OF_PATH})")


@dataclass
class Leads:
    """Where some texts lead."""

    paths: set[str] = field(default_factory=set)
    # The folders that they go up to without naming anything there, as `cd ../..` does.
    entered_folders: set[str] = field(default_factory=set)

    def read(self, text: str, own_folder: str, working_folder: str | None) -> None:
        """Add the paths that start with $CI_CHECKOUT, or that lead upwards.

        The latter count from the text's own folder. If it is run in `working_folder`, they may also count from there
        or from below, as after `cd build`.
        """
        for match in _REFERENCE.finditer(text):
            if match["from_top"] is not None:
                self.paths.update(targets_from_top(match["from_top"]))
            elif match["asks_for_top"]:
                self.entered_folders.add("")
            elif match["upwards"]:
                self._read_upward_path(match["upwards"], own_folder, working_folder)

    def _read_upward_path(self, text: str, own_folder: str, working_folder: str | None) -> None:
        path = _before_wildcard(text)
        if not text.strip("./"):
            for start in {own_folder, working_folder or own_folder}:
                self.entered_folders.update(_inside_checkout(os.path.join(start, path)))
            return
        self.paths.update(_inside_checkout(os.path.join(own_folder, path)))
        if working_folder is not None:
            self.paths.update(_targets_from_below(working_folder, path))


def _targets_from_below(folder: str, path: str) -> Iterator[str]:
    """Yield what a path that leads upwards names outside the folder, if it starts there or in any folder below."""
    parts = os.path.normpath(path).split("/")
    steps_up = parts.count("..")
    for start in folders_above(folder)[::-1][:steps_up]:
        yield from _inside_checkout(os.path.join(start, ".", *parts[steps_up:]))


def targets_from_top(text: str) -> Iterator[str]:
    """Yield what the path at the start of a text names, which counts from the top of the checkout."""
    match = re.match(_REST_OF_PATH, text)
    assert match
    yield from _inside_checkout(_before_wildcard(match[0]).lstrip("/"))


def target_of_link(name: str, content: str) -> Iterator[str]:
    yield from _inside_checkout(os.path.join(os.path.dirname(name), content))


def paths_after_variables(text: str, first_names: Collection[str]) -> Iterator[str]:
    """Yield `shared/x` for `${TOP}/shared/x`, if `shared` is one of the names."""
    for match in _AFTER_VARIABLE.finditer(text):
        path = _before_wildcard(match["path"])
        if path.partition("/")[0] in first_names:
            yield os.path.normpath(path)


def paths_alone(text: str, first_names: Collection[str]) -> Iterator[str]:
    """Yield each word that is one of the names, or a path that starts with one. A folder's slash is kept."""
    for match in _ALONE.finditer(text):
        path = match["path"]
        if path.partition("/")[0] not in first_names:
            continue
        yield f"{_before_wildcard(path)}/" if path.endswith(_WILDCARDS) else path


def _before_wildcard(path: str) -> str:
    return os.path.dirname(path) if path.endswith(_WILDCARDS) else path


def _inside_checkout(path: str) -> Iterator[str]:
    name = os.path.normpath(path)
    if name == ".":
        yield ""
    elif not os.path.isabs(name) and not is_at_or_below(name, ".."):
        yield name
