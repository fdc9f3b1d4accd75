"""One digest of the content and mode of a checkout's files.

The digest is the hash of a list of entries, one for each file, like the lines of `git ls-files --stage -v`:

    H 100644 <hash of the content> 0<tab><path>

git's index already holds the entry of every unedited file, so only edited ones are read. They are hashed as
git would hash them, so that committing an edit does not change the digest. Entries stay plain strings, since
a checkout can have hundreds of thousands.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ci_lib.config.caching import Cache
from ci_lib.errors import StageFailed
from ci_lib.system import files, globs
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository
from ci_lib.workspace.snapshot import is_in_state_folder, source_files

# These override two settings under which git would overlook a change, or match a glob more widely.
_STRICT_SETTINGS = {
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.filemode",
    "GIT_CONFIG_VALUE_0": "true",
    "GIT_CONFIG_KEY_1": "core.ignorecase",
    "GIT_CONFIG_VALUE_1": "false",
}

_FILE_MODE = "100644"
_EXECUTABLE_MODE = "100755"
_LINK_MODE = "120000"
_SUBMODULE_MODE = "160000"

# These two patterns search a whole listing at once, in which a null character comes before each entry.
# The first finds the paths that git does not vouch for: assumed unchanged, sparse, in conflict, or a submodule.
_UNTRUSTED_PATH = re.compile(r"\0(?:[^H\0]|H 16)[^\t]*\t([^\0]*)")
_SUBMODULE_ENTRY = re.compile(r"\0. (?P<details>16[^\t]*)\t(?P<path>[^\0]*)")


def source_digest(root: Path, cache: Cache, deadline: Deadline) -> str:
    """Return the digest of the files under `root` that match `cache.paths` and do not match `cache.ignore`."""
    entries = _list_entries(Repository(root, deadline), cache.paths, cache.ignore)
    for pattern in cache.paths:
        if not pattern.startswith("!") and not _matches_any(pattern, entries):
            raise StageFailed(
                f"no file matches cache.paths' {pattern}, so no change there would ever count",
                hint="Correct the pattern, or remove it.",
            )
    return _digest(entries)


def _matches_any(pattern: str, entries: Sequence[str]) -> bool:
    """Return whether the pattern matches the path of an entry, or leads into a submodule."""
    matches = globs.matcher([pattern])
    pattern_as_folder = pattern.lstrip("/") + "/"
    submodule_start = f"H {_SUBMODULE_MODE}"
    for entry in entries:
        path = _path_of(entry)
        if matches(path):
            return True
        if entry.startswith(submodule_start) and pattern_as_folder.startswith(f"{path}/"):
            return True
    return False


def _digest(entries: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(entries))).hexdigest()


def _path_of(entry: str) -> str:
    return entry.partition("\t")[2]


def _list_entries(repository: Repository, paths: Sequence[str], ignore: Sequence[str]) -> list[str]:
    """Return the entries of the files that count, in git's order. Without `paths`, every file is a candidate."""
    if not repository.exists:
        names = _names_that_count(source_files(repository), paths, ignore)
        return _add_entries_from_disk(repository, [], names, submodule_entries={})

    # `git status` takes the longest, so it runs while the index is listed.
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(_run_git, repository, "status", "--porcelain", "--untracked-files=all", "--no-renames")
        listing = _list_index(repository, paths)
        entries = _split_listing(listing)
        if ignore:
            ignored_entries = set(_split_listing(_list_index(repository, ignore)))
            entries = [entry for entry in entries if entry not in ignored_entries]
        untrusted_paths = set(_UNTRUSTED_PATH.findall("\0" + listing))
        edited_paths, untracked_paths = _read_status(status.result())
    untrusted_paths.update(edited_paths)

    names_to_read = _names_that_count(untracked_paths, paths, ignore)
    submodule_entries = _find_submodules(repository, paths, listing)
    names_to_read += _names_that_count([f"{path}/" for path in submodule_entries], paths, ignore)
    if untrusted_paths:
        names_to_read += [path for path in map(_path_of, entries) if path in untrusted_paths]
        entries = [entry for entry in entries if _path_of(entry) not in untrusted_paths]
    return _add_entries_from_disk(repository, entries, names_to_read, submodule_entries)


def _run_git(repository: Repository, *arguments: str) -> str:
    return repository.run(*arguments, "-z", variables=_STRICT_SETTINGS)


def _split_listing(listing: str) -> list[str]:
    # A null character ends each line, so nothing follows the last one.
    return listing.split("\0")[:-1]


def _list_index(repository: Repository, patterns: Sequence[str]) -> str:
    """Return git's listing of the tracked files that match the patterns, or of all if there are no patterns."""
    arguments = ["ls-files", "--cached", "--stage", "-v"]
    if patterns:
        # The patterns are written like those of a .gitignore, so git is asked which files they would ignore.
        arguments.append("--ignored")
        arguments += [f"--exclude={pattern}" for pattern in patterns]
    return _run_git(repository, *arguments)


def _read_status(status_listing: str) -> tuple[list[str], list[str]]:
    """Return the paths of the files that differ from the index, and those of the untracked files."""
    edited_paths = []
    untracked_paths = []
    for line in _split_listing(status_listing):
        # A line has a letter for the index, a letter for the work tree, a space and the path.
        work_tree_state = line[1]
        path = line[3:]
        if work_tree_state == "?":
            untracked_paths.append(path)
        elif work_tree_state != " ":
            edited_paths.append(path)
    return edited_paths, untracked_paths


def _find_submodules(repository: Repository, paths: Sequence[str], listing_of_paths: str) -> dict[str, str]:
    """Return the path of each submodule with its entry in the index."""
    listing = listing_of_paths
    if paths and (repository.root / ".gitmodules").exists():
        # A glob may reach into a submodule, where git does not look, so the submodule may not be in that listing.
        listing = _list_index(repository, patterns=())
    entries = {}
    for submodule in _SUBMODULE_ENTRY.finditer("\0" + listing):
        entries[submodule["path"]] = f"H {submodule['details']}\t{submodule['path']}"
    return entries


def _names_that_count(names: Sequence[str], paths: Sequence[str], ignore: Sequence[str]) -> list[str]:
    """Return the names that match `paths` and do not match `ignore`.

    A name that ends in a slash is a nested repository, which counts whole unless it is ignored.
    """
    if not names:
        return []
    matches_paths = globs.matcher(paths)
    matches_ignore = globs.matcher(ignore)
    counting_names = []
    for name in names:
        is_included = not paths or matches_paths(name) or name.endswith("/")
        if is_included and not matches_ignore(name) and not is_in_state_folder(name):
            counting_names.append(name.rstrip("/"))
    return counting_names


def _add_entries_from_disk(
    repository: Repository, entries: list[str], names: Sequence[str], submodule_entries: Mapping[str, str]
) -> list[str]:
    """Return the entries together with one for each of the named files that exists, in git's order."""
    if not names:
        return entries
    all_entries = list(entries)
    for name in set(names):
        # A submodule that is not checked out counts by its commit, since the stage may fetch it.
        entry = _entry_from_disk(repository, name) or submodule_entries.get(name)
        if entry:
            all_entries.append(entry)
    return sorted(all_entries, key=lambda entry: os.fsencode(_path_of(entry)))


def _entry_from_disk(repository: Repository, name: str) -> str | None:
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
        content_hash = _blob_hash(files.chunks(path), status.st_size, deadline)
    elif stat.S_ISLNK(status.st_mode):
        mode = _LINK_MODE
        content_hash = _blob_hash([os.fsencode(os.readlink(path))], status.st_size, deadline)
    elif stat.S_ISDIR(status.st_mode) and Repository(path).exists:
        mode = _SUBMODULE_MODE
        content_hash = _digest(_list_entries(Repository(path, deadline), paths=(), ignore=()))
    else:
        return None
    return f"H {mode} {content_hash} 0\t{name}"


def _blob_hash(chunks: Iterable[bytes], size: int, deadline: Deadline) -> str:
    """Return the hash that git gives a file with this content."""
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        deadline.check()
        digest.update(chunk)
    return digest.hexdigest()
