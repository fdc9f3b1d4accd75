"""One digest of the content and mode of a checkout's files.

git's index already holds the hash of every unedited file, so only edited ones are read. They are hashed
as git would hash them, so that committing an edit does not change the digest.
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
from ci_lib.workspace.snapshot import STATE_FOLDER, source_files

# Settings under which git would overlook a change, or match a glob more widely.
_STRICT = {"core.filemode": "true", "core.ignorecase": "false"}
_VARIABLES = {"GIT_CONFIG_COUNT": str(len(_STRICT))} | {
    f"GIT_CONFIG_{part}_{number}": text
    for number, setting in enumerate(_STRICT.items())
    for part, text in zip(("KEY", "VALUE"), setting, strict=True)
}
# An entry that git does not vouch for: assumed unchanged, sparse, in conflict, or a submodule.
_DOUBTFUL = re.compile(r"\0(?:[^H\0]|H 16)[^\t]*\t([^\0]*)")
_SUBMODULE = re.compile(r"\0. (16[^\t]*)\t([^\0]*)")


def source_digest(root: Path, cache: Cache, deadline: Deadline) -> str:
    entries = _entries(Repository(root, deadline), cache.paths, cache.ignore)
    for pattern in cache.paths:
        if not pattern.startswith("!") and not _is_matched(pattern, entries):
            raise StageFailed(f"no file matches cache.paths' {pattern}, so no change there would ever count")
    return _digest(entries)


def _is_matched(pattern: str, entries: Sequence[str]) -> bool:
    matches, start = globs.matcher([pattern]), pattern.lstrip("/")
    return any(
        matches(_path(entry)) or (entry.startswith("H 16") and f"{start}/".startswith(f"{_path(entry)}/"))
        for entry in entries
    )


def _digest(entries: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(entries))).hexdigest()


def _path(entry: str) -> str:
    return entry.partition("\t")[2]


def _entries(repository: Repository, paths: Sequence[str], ignore: Sequence[str]) -> list[str]:
    """Lines like those of `git ls-files --stage -v`, in its order."""
    if not repository.exists:
        return _with_read(repository, [], _chosen(source_files(repository), paths, ignore), {})

    def ask(*arguments: str) -> str:
        return repository.run(*arguments, "-z", variables=_VARIABLES)

    def listing(patterns: Sequence[str]) -> str:
        only = ["--ignored", *(f"--exclude={pattern}" for pattern in patterns)] if patterns else []
        return ask("ls-files", "--cached", "--stage", "-v", *only)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask, "status", "--porcelain", "--untracked-files=all", "--no-renames")
        listed = listing(paths)
        ignored = set(listing(ignore).split("\0")) if ignore else set()
        entries = [entry for entry in listed.split("\0")[:-1] if entry not in ignored]
        doubtful = set(_DOUBTFUL.findall("\0" + listed))
        changes = asking.result().split("\0")[:-1]
    doubtful.update(line[3:] for line in changes if line[1] not in " ?")
    to_read = _chosen([line[3:] for line in changes if line[0] == "?"], paths, ignore)
    # A glob may reach into a submodule, where git does not look.
    whole = listing(()) if paths and (repository.root / ".gitmodules").exists() else listed
    submodules = {name: f"H {rest}\t{name}" for rest, name in _SUBMODULE.findall("\0" + whole)}
    to_read += _chosen([f"{name}/" for name in submodules], paths, ignore)
    if doubtful:
        to_read += [name for name in map(_path, entries) if name in doubtful]
        entries = [entry for entry in entries if _path(entry) not in doubtful]
    return _with_read(repository, entries, to_read, submodules)


def _chosen(names: Sequence[str], paths: Sequence[str], ignore: Sequence[str]) -> list[str]:
    """A name that ends in a slash is a nested repository, which counts whole unless it is ignored."""
    if not names:
        return []
    wanted, unwanted = globs.matcher(paths), globs.matcher(ignore)
    return [
        name.rstrip("/")
        for name in names
        if (not paths or wanted(name) or name.endswith("/"))
        and not unwanted(name)
        and name.partition("/")[0] != STATE_FOLDER
    ]


def _with_read(
    repository: Repository, entries: list[str], names: Sequence[str], submodules: Mapping[str, str]
) -> list[str]:
    """A submodule that is not checked out counts by its commit, as the stage may fetch it."""
    if not names:
        return entries
    read = filter(None, (_read(repository, name) or submodules.get(name) for name in set(names)))
    return sorted([*entries, *read], key=lambda entry: os.fsencode(_path(entry)))


def _read(repository: Repository, name: str) -> str | None:
    path, deadline = repository.root / name, repository.deadline
    deadline.check()
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        nested = Repository(path, deadline)
        return f"H 160000 {_digest(_entries(nested, (), ()))} 0\t{name}" if nested.exists else None
    is_link = stat.S_ISLNK(found.st_mode)
    if not is_link and not stat.S_ISREG(found.st_mode):
        return None
    blob = hashlib.sha1(b"blob %d\0" % found.st_size, usedforsecurity=False)
    for chunk in [os.fsencode(os.readlink(path))] if is_link else files.chunks(path):
        deadline.check()
        blob.update(chunk)
    mode = "120000" if is_link else "100755" if found.st_mode & stat.S_IXUSR else "100644"
    return f"H {mode} {blob.hexdigest()} 0\t{name}"
