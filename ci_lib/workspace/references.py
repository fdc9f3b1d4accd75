"""Finds where the files of some folders lead: by a symbolic link, or by a path like `../../shared/x` in their text."""

import os
import re
from collections.abc import Iterator, Sequence

from ci_lib.system.cone import Cone, is_at_or_below
from ci_lib.system.git import Repository

# Both git and Python read these expressions. A path may go on with a wildcard or a variable.
_REST_OF_PATH = r"[A-Za-z0-9_./+@-]*[$*?{]?"
_TOP_VARIABLE = r'CI_CHECKOUT[}"\\]*'
_REFERENCE = rf"(\.\./|{_TOP_VARIABLE}){_REST_OF_PATH}"
_WILDCARDS = tuple("$*?{")
# A link in prose is nothing that a build reads.
_PROSE_PATHSPECS = (":(exclude)*.md", ":(exclude)*.rst")
# An #include counts from its own file. A script's path may also count from where the script is run.
_C_FAMILY_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hip", ".hpp", ".inc")
_MOST_PATHSPECS = 500


def referenced_paths(repository: Repository, paths: Sequence[str], root: str, cone: Cone) -> set[str]:
    """Return what the files at or below the paths lead to. All paths count from the top, and need not exist."""
    pathspecs = _pathspecs_for(paths, cone)
    found_paths: set[str] = set()
    for start in range(0, len(pathspecs), _MOST_PATHSPECS):
        some_pathspecs = pathspecs[start : start + _MOST_PATHSPECS]
        for name, reference in _search(repository, some_pathspecs):
            found_paths.update(targets_of(reference, start=os.path.dirname(name)))
            if not name.endswith(_C_FAMILY_SUFFIXES):
                found_paths.update(targets_of(reference, start=root))
        found_paths.update(_targets_of_links(repository, some_pathspecs))
    return found_paths


def targets_of(text: str, start: str) -> Iterator[str]:
    """Yield what the paths in a text name that start with $CI_CHECKOUT, or that lead upwards from `start`."""
    for match in re.finditer(_REFERENCE, text):
        if match[1] != "../":
            yield from targets_from_top(match[0].removeprefix(match[1]))
        # A path of dots alone, as in `cmake ../..`, says too little to be followed.
        elif match[0].strip("./"):
            yield from _inside_checkout(os.path.join(start, _before_wildcard(match[0])))


def targets_from_top(text: str) -> Iterator[str]:
    """Yield what the path at the start of a text names, which counts from the top of the checkout."""
    match = re.match(_REST_OF_PATH, text)
    assert match
    yield from _inside_checkout(_before_wildcard(match[0]).lstrip("/"))


def _before_wildcard(path: str) -> str:
    return os.path.dirname(path) if path.endswith(_WILDCARDS) else path


def _inside_checkout(path: str) -> Iterator[str]:
    name = os.path.normpath(path)
    if name == ".":
        yield ""
    elif not os.path.isabs(name) and not is_at_or_below(name, ".."):
        yield name


def _pathspecs_for(paths: Sequence[str], cone: Cone) -> list[str]:
    """Return pathspecs for as much of the paths as a sparse checkout has, so that every checkout gives one answer."""
    names = [path for path in paths if cone.has_file(path) and path not in cone.parents]
    names += [folder for folder in cone.folders if folder and any(is_at_or_below(folder, path) for path in paths)]
    return [f":(literal){name}" for name in dict.fromkeys(names)]


def _search(repository: Repository, pathspecs: Sequence[str]) -> list[tuple[str, str]]:
    """Return each reference in the files, after its file's name."""
    where = "--untracked" if repository.exists else "--no-index"
    layout = ["-z", "--only-matching", "--no-line-number", "--no-column", "--no-color", "--no-recurse-submodules"]
    search = ["-I", "--extended-regexp", "-e", _REFERENCE, "--", *pathspecs, *_PROSE_PATHSPECS]
    listing = repository.run("grep", where, *layout, *search, other_good_status=1)
    return re.findall(r"([^\0]*)\0([^\n]*)\n?", listing)


def _targets_of_links(repository: Repository, pathspecs: Sequence[str]) -> Iterator[str]:
    if not repository.exists:
        return
    for name in repository.run_null_separated("ls-files", "--cached", "--others", "--exclude-standard", *pathspecs):
        path = f"{repository.root}/{name}"
        if os.path.islink(path):
            yield from _inside_checkout(os.path.join(os.path.dirname(name), os.readlink(path)))
