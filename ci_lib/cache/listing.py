"""Lists the content and mode of a checkout's files.

The list has one entry for each file, like the lines of `git ls-files --stage -v`:

    H 100644 <hash of the content> 0<tab><path>

git's index already holds the entry of every unedited file, so only edited ones are read. They are hashed as
git would hash them, so that committing an edit does not change the list. Entries stay plain strings, since
a checkout can have hundreds of thousands.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ci_lib.cache.conversions import converted_paths, lfs_pointers
from ci_lib.cache.selection import Selection, negations
from ci_lib.system import files, globs
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.workspace.snapshot import source_files

# These override the settings under which git would overlook a change.
_STRICT_SETTINGS = {
    "core.filemode": "true",
    "core.symlinks": "true",
    "core.trustctime": "true",
    "core.checkstat": "default",
    "core.fsmonitor": "false",
    "core.untrackedcache": "false",
}

_FILE_MODE = "100644"
_EXECUTABLE_MODE = "100755"
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"

# These two patterns search a whole listing at once, in which a null character comes before each entry.
# The first finds the paths that git does not vouch for: assumed unchanged, sparse, in conflict, or a submodule.
_UNTRUSTED_PATH = re.compile(r"\0(?:[^H\0]|H 16)[^\t]*\t([^\0]*)")
_SUBMODULE_ENTRY = re.compile(r"\0. (?P<details>16[^\t]*)\t(?P<path>[^\0]*)")


def digest_of(entries: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(entries))).hexdigest()


def path_of(entry: str) -> str:
    return entry.partition("\t")[2]


def in_order_of_git(entries: Iterable[str]) -> list[str]:
    return sorted(entries, key=lambda entry: os.fsencode(path_of(entry)))


@dataclass(frozen=True)
class Lister:
    """Lists the entries of a repository, and of those nested in it."""

    # A stage gets a snapshot as it is: with files that git would ignore there, and with any LFS pointers that remain.
    is_snapshot: bool
    negates_as_git_does: bool = False

    def list_entries(self, repository: Repository, selection: Selection, cone: Cone = WHOLE) -> list[str]:
        """Return the entries of the files that count, in git's order."""
        if not repository.exists:
            names = _names_that_count(source_files(repository, cone=cone), selection)
            return self._add_entries_from_disk(repository, [], names, submodule_entries={})

        # These two take the longest, so they run while the index is listed.
        with ThreadPoolExecutor(2) as pool:
            status = pool.submit(self._status, repository, cone)
            conversions = pool.submit(converted_paths, repository, cone)
            listing = _list_index(repository, self._globs_for_git(selection.paths), cone)
            entries = self._entries_that_count(repository, _split_listing(listing), selection, cone)
            untrusted_paths = set(_UNTRUSTED_PATH.findall("\0" + listing))
            edited_paths, untracked_paths = _read_status(status.result())
            untrusted_paths.update(edited_paths, conversions.result())

        names_to_read = _names_that_count(untracked_paths, selection)
        submodule_entries = _find_submodules(repository, selection.paths, listing, cone)
        names_to_read += _names_that_count([f"{path}/" for path in submodule_entries], selection)
        if untrusted_paths:
            names_to_read += [path for path in map(path_of, entries) if path in untrusted_paths]
            entries = [entry for entry in entries if path_of(entry) not in untrusted_paths]
        if self.is_snapshot:
            entries = _with_pointers_marked(entries, lfs_pointers(repository, cone))
        return self._add_entries_from_disk(repository, entries, names_to_read, submodule_entries)

    def _status(self, repository: Repository, cone: Cone) -> str:
        # A submodule is read by itself, whatever git would say of it.
        options = ["--porcelain", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"]
        if self.is_snapshot:
            options.append("--ignored")
        return _run_git(repository, "status", *options, "--", *cone.pathspecs)

    def _globs_for_git(self, paths: Sequence[str]) -> Sequence[str]:
        """Return globs by which git lists every file of `paths`, and perhaps more."""
        if self.negates_as_git_does:
            return paths
        return [pattern for pattern in paths if not pattern.startswith("!")]

    def _entries_that_count(
        self, repository: Repository, entries: list[str], selection: Selection, cone: Cone
    ) -> list[str]:
        # git matches much faster, but lets no `!` take a file back from a folder that an earlier glob has matched.
        if negations(selection.paths) and not self.negates_as_git_does:
            entries = _entries_matching(selection.paths, entries)
        if not selection.ignore:
            return entries
        if negations(selection.ignore):
            ignored_entries = set(_entries_matching(selection.ignore, entries))
        else:
            ignored_entries = set(_split_listing(_list_index(repository, selection.ignore, cone)))
        return [entry for entry in entries if entry not in ignored_entries]

    def _add_entries_from_disk(
        self, repository: Repository, entries: list[str], names: Sequence[str], submodule_entries: Mapping[str, str]
    ) -> list[str]:
        """Return the entries together with one for each of the named files that exists, in git's order."""
        if not names:
            return entries
        all_entries = list(entries)
        algorithm = repository.run("rev-parse", "--show-object-format") if repository.exists else "sha1"
        for name in set(names):
            # A submodule that is not checked out counts by its commit, since the stage may fetch it.
            entry = self._entry_from_disk(repository, name, algorithm) or submodule_entries.get(name)
            if entry:
                all_entries.append(entry)
        return in_order_of_git(all_entries)

    def _entry_from_disk(self, repository: Repository, name: str, algorithm: str) -> str | None:
        """Return the entry of a file, a link or a nested repository as it is on disk, or None for anything else."""
        deadline = repository.deadline
        deadline.check()
        path = repository.root / name
        try:
            status = path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None

        if stat.S_ISREG(status.st_mode):
            mode = _EXECUTABLE_MODE if status.st_mode & stat.S_IXUSR else _FILE_MODE
            content_hash = _blob_hash(algorithm, files.chunks(path), status.st_size, deadline)
        elif stat.S_ISLNK(status.st_mode):
            mode = LINK_MODE
            content_hash = _blob_hash(algorithm, [os.fsencode(os.readlink(path))], status.st_size, deadline)
        elif stat.S_ISDIR(status.st_mode) and Repository(path).exists:
            mode = SUBMODULE_MODE
            content_hash = digest_of(self.list_entries(Repository(path, deadline), Selection()))
        else:
            return None
        return f"H {mode} {content_hash} 0\t{name}"


def _with_pointers_marked(entries: list[str], pointer_paths: set[str]) -> list[str]:
    """Return the entries so that an LFS pointer differs from its data, for which git has the same entry."""
    if not pointer_paths:
        return entries
    return [f"pointer {entry}" if path_of(entry) in pointer_paths else entry for entry in entries]


def _entries_matching(patterns: Sequence[str], entries: Sequence[str]) -> list[str]:
    matches = globs.matcher(patterns)
    return [entry for entry in entries if matches(path_of(entry))]


def _run_git(repository: Repository, subcommand: str, *arguments: str) -> str:
    return repository.configured(_STRICT_SETTINGS).run(subcommand, "-z", *arguments)


def _split_listing(listing: str) -> list[str]:
    # A null character ends each line, so nothing follows the last one.
    return listing.split("\0")[:-1]


def _list_index(repository: Repository, patterns: Sequence[str], cone: Cone) -> str:
    """Return git's listing of the tracked files that match the patterns, or of all if there are no patterns."""
    arguments = ["ls-files", "--cached", "--stage", "-v"]
    if patterns:
        # The patterns are written like those of a .gitignore, so git is asked which files they would ignore.
        arguments.append("--ignored")
        arguments += [f"--exclude={pattern}" for pattern in patterns]
    return _run_git(repository, *arguments, "--", *cone.pathspecs)


def _read_status(status_listing: str) -> tuple[list[str], list[str]]:
    """Return the paths of the files that differ from the index, and those of the untracked files."""
    edited_paths = []
    untracked_paths = []
    for line in _split_listing(status_listing):
        # A line has a letter for the index, a letter for the work tree, a space and the path.
        work_tree_state = line[1]
        path = line[3:]
        if work_tree_state in "?!":
            untracked_paths.append(path)
        elif work_tree_state != " ":
            edited_paths.append(path)
    return edited_paths, untracked_paths


def _find_submodules(repository: Repository, paths: Sequence[str], listing_of_paths: str, cone: Cone) -> dict[str, str]:
    """Return the path of each submodule with its entry in the index."""
    listing = listing_of_paths
    if paths and (repository.root / ".gitmodules").exists():
        # A glob may reach into a submodule, where git does not look, so the submodule may not be in that listing.
        listing = _list_index(repository, patterns=(), cone=cone)
    entries = {}
    for submodule in _SUBMODULE_ENTRY.finditer("\0" + listing):
        entries[submodule["path"]] = f"H {submodule['details']}\t{submodule['path']}"
    return entries


def _names_that_count(names: Sequence[str], selection: Selection) -> list[str]:
    return [name.rstrip("/") for name in names if selection.counts(name)]


def _blob_hash(algorithm: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> str:
    """Return the hash that git gives a file with this content."""
    digest = hashlib.new(algorithm, b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        deadline.check()
        digest.update(chunk)
    return digest.hexdigest()
