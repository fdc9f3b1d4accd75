"""Finds where the files of a project lead: by a symbolic link, or by a path like `../../shared/x` in their text.

All paths count from the top of the checkout, and need not exist.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from ci_lib.system.cone import Cone, folders_above, is_at_or_below, outermost
from ci_lib.system.git import Repository
from ci_lib.workspace import path_text
from ci_lib.workspace.path_text import PATH_CHARACTER, Leads
from ci_lib.workspace.snapshot import STATE_FOLDER

# A link in prose is nothing that a build reads, and a Jenkinsfile only repeats the configuration.
_UNREAD_PATHSPECS = (":(exclude)*.md", ":(exclude)*.rst", ":(exclude)*Jenkinsfile")
# An #include counts from its own file. A script's path may also count from where the script is run.
_C_FAMILY_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hip", ".hpp", ".inc")
_MOST_PATHSPECS = 500


class ReferenceFinder:
    """Follows the references of a project in `root`, whose stages get the files of `cone`."""

    def __init__(self, repository: Repository, root: str, cone: Cone) -> None:
        self._repository = repository
        self._root = root
        self._cone = cone
        self._leads = Leads()
        self._inputs: tuple[str, ...] = ()

    def follow(self, paths: Iterable[str], leads: Leads) -> tuple[str, ...]:
        """Return the paths with all that they and `leads` lead to, and so on. What no stage gets is left out."""
        self._leads = leads
        new_paths = outermost(paths)
        while new_paths:
            self._inputs = outermost([*self._inputs, *new_paths])
            if self._inputs == ("",):
                break
            self._read_files(new_paths)
            new_paths = self._new_paths()
            if not new_paths:
                self._read_names_of_entered_folders()
                new_paths = self._new_paths()
        return self._inputs

    def _new_paths(self) -> tuple[str, ...]:
        paths = [path for lead in filter(self._is_new, self._leads.paths) for path in self._meanings_of(lead)]
        return outermost(filter(self._is_new, paths))

    def _is_new(self, path: str) -> bool:
        is_visible = self._cone.has_file(path) or self._cone.reaches_into(path)
        return is_visible and not self._is_input(path)

    def _is_input(self, path: str) -> bool:
        return any(is_at_or_below(path, known) for known in self._inputs)

    def _meanings_of(self, path: str) -> Iterator[str]:
        """Yield the path, and those of which it may be the start: a text cannot tell where `my tools` ends."""
        yield path
        folder, name = os.path.split(path)
        longer_name = re.compile(rf"{re.escape(name)}(?!{PATH_CHARACTER})")
        if name:
            yield from (os.path.join(folder, entry) for entry in self._entries_of(folder) if longer_name.match(entry))

    def _entries_of(self, folder: str) -> list[str]:
        try:
            return [name for name in os.listdir(self._repository.root / folder) if name not in (".git", STATE_FOLDER)]
        except OSError:
            return []

    def _read_files(self, paths: Sequence[str]) -> None:
        for name, text in self._search(paths, "--only-matching", "-e", path_text.REFERENCE_FOR_GIT):
            working_folder = None if name.endswith(_C_FAMILY_SUFFIXES) else self._root
            self._leads.read(text, os.path.dirname(name), working_folder)
        folders_on_the_way = {folder for path in paths for folder in folders_above(path)}
        self._leads.paths.update(filter(self._is_link, folders_on_the_way))
        for name in filter(self._is_link, self._list_files(paths)):
            self._leads.paths.update(path_text.target_of_link(name, os.readlink(self._repository.root / name)))

    def _is_link(self, name: str) -> bool:
        return os.path.islink(f"{self._repository.root}/{name}")

    def _read_names_of_entered_folders(self) -> None:
        """Look for what the files name in a folder that one of them has gone up to, as in `${TOP}/shared/x`."""
        names_by_folder = {folder: self._new_names_in(folder) for folder in self._leads.entered_folders}
        names = sorted(set().union(*names_by_folder.values()))
        if not names:
            return
        expression = "|".join(re.sub(r"[.+]", r"[\g<0>]", name) for name in names)
        text = "\n".join(line for _, line in self._search(self._inputs, "--word-regexp", "-e", expression))
        for folder, own_names in names_by_folder.items():
            paths = set(path_text.paths_after_variables(text, own_names))
            paths.update(self._paths_alone_in(folder, text, own_names))
            self._leads.paths.update(os.path.normpath(os.path.join(folder, path)) for path in paths)

    def _new_names_in(self, folder: str) -> set[str]:
        plain_names = [name for name in self._entries_of(folder) if re.fullmatch(f"{PATH_CHARACTER}+", name)]
        return {name for name in plain_names if self._is_new(os.path.join(folder, name))}

    def _paths_alone_in(self, folder: str, text: str, names: Collection[str]) -> Iterator[str]:
        top = self._repository.root
        for path in set(path_text.paths_alone(text, names)):
            is_mere_word = "/" not in path and os.path.isdir(top / folder / path)
            is_projects_own = os.path.lexists(top / self._root / path)
            if not is_mere_word and not is_projects_own:
                yield path

    def _search(self, paths: Sequence[str], *options: str) -> Iterator[tuple[str, str]]:
        """Yield what `git grep` finds in the files at or below the paths, each after its file's name."""
        where = "--untracked" if self._repository.exists else "--no-index"
        layout = ["-z", "--no-line-number", "--no-column", "--no-color", "--no-recurse-submodules"]
        for pathspecs in self._batches_of_pathspecs(paths):
            search = ["-I", "--extended-regexp", *options, "--", *pathspecs, *_UNREAD_PATHSPECS]
            # In this locale every machine gives the same answer, whatever a file's encoding is.
            listing = self._repository.run(
                "grep", where, *layout, *search, variables={"LC_ALL": "C"}, other_good_status=1
            )
            yield from re.findall(r"([^\0]*)\0([^\n]*)\n?", listing)

    def _list_files(self, paths: Sequence[str]) -> Iterator[str]:
        if not self._repository.exists:
            return
        for pathspecs in self._batches_of_pathspecs(paths):
            yield from self._repository.run_null_separated(
                "ls-files", "--cached", "--others", "--exclude-standard", *pathspecs
            )

    def _batches_of_pathspecs(self, paths: Sequence[str]) -> Iterator[list[str]]:
        """Yield pathspecs for as much of the paths as a sparse checkout has, so that all checkouts give one answer."""
        cone = self._cone
        names = [path for path in paths if cone.has_file(path) and path not in cone.parents]
        names += [folder for folder in cone.folders if folder and any(is_at_or_below(folder, path) for path in paths)]
        pathspecs = [f":(literal){name}" for name in dict.fromkeys(names)]
        for start in range(0, len(pathspecs), _MOST_PATHSPECS):
            yield pathspecs[start : start + _MOST_PATHSPECS]
