"""Git LFS: a checkout may hold small pointers where a stage expects the data."""

import os
import re
import shutil
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.workspace.copying import copy_with_metadata

_FETCH_SECONDS = 1800
# The format of a pointer, and its greatest size, are in git-lfs's docs/spec.md.
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:(?P<hash>[0-9a-f]{64})\r?\nsize (?P<size>\d+)\s*"
)
_LARGEST_POINTER = 1024
# git may compare times in whole seconds, and some file systems round them to two.
_LEAST_AGE_SECONDS = 2
_FILTER_SETTINGS = {"filter.lfs.process": "git-lfs filter-process"}


def tracked_files(repository: Repository, cone: Cone = WHOLE) -> list[str]:
    """Return the names of the files that LFS keeps."""
    if cone.is_whole:
        return repository.run_null_separated("ls-files", "--", ":(attr:filter=lfs)")
    # With such a pathspec, git would look up the attributes of the files outside the cone too.
    names = repository.run("ls-files", "-z", "--", *cone.pathspecs)
    # The answer has three fields for each file: its name, the attribute and the value.
    fields = repository.run("check-attr", "-z", "--stdin", "filter", stdin=names).split("\0")
    return [name for name, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]


def storage_folder(repository: Repository) -> Path:
    """Return the folder in which LFS keeps what it has downloaded for the repository."""
    git_folder = repository.git_path("config").parent
    return git_folder / (repository.try_run("config", "--get", "lfs.storage") or "lfs")


def with_filter(repository: Repository) -> Repository:
    """Return the repository set to recognise a file's data as its pointer, even if nobody ran `git lfs install`."""
    if shutil.which("git-lfs"):
        return repository.configured(_FILTER_SETTINGS)
    return repository


def replace_pointers(source: Repository, copy: Path, names: Sequence[str]) -> list[str]:
    """Put the data in place of each pointer in a copy of the checkout. Return the names of those that remain."""
    remaining_names = _replace_from_storage(source, copy, names)
    if remaining_names and not _skips_downloads(source) and not _commit_chooses_server(source):
        # This changes no file of the checkout, and leaves out what lfs.fetchexclude names.
        source.try_run("lfs", "fetch", seconds=_FETCH_SECONDS)
        remaining_names = _replace_from_storage(source, copy, remaining_names)
    return remaining_names


def backdate(copy: Path, names: Sequence[str]) -> None:
    """Make the files older than the index will be. git reads newer ones again, and without LFS finds them edited."""
    latest_time = time.time() - _LEAST_AGE_SECONDS
    for name in names:
        path = copy / name
        if _is_plain_file(path) and path.stat().st_mtime > latest_time:
            os.utime(path, (latest_time, latest_time))


def _skips_downloads(repository: Repository) -> bool:
    """Return whether the user has chosen to have pointers."""
    if os.environ.get("GIT_LFS_SKIP_SMUDGE", "").lower() in ("1", "true", "yes", "on"):
        return True
    filter_commands = repository.read_settings(r"^filter\.lfs\.(smudge|process)$").values()
    return any("--skip" in command for command in filter_commands)


def _commit_chooses_server(repository: Repository) -> bool:
    """Return whether there is a `.lfsconfig`. By it, a fork could send this machine's requests to any address."""
    # git-lfs also reads the committed file, if a sparse checkout leaves it out.
    return (repository.root / ".lfsconfig").exists() or bool(repository.run("ls-files", "--", ".lfsconfig"))


def _replace_from_storage(source: Repository, copy: Path, names: Sequence[str]) -> list[str]:
    objects_folder = storage_folder(source) / "objects"
    remaining_names = []
    for name in names:
        path = copy / name
        pointer = _read_pointer(path)
        if pointer is None:
            continue
        data_hash = pointer["hash"].decode()
        data = objects_folder / data_hash[:2] / data_hash[2:4] / data_hash
        if not data.is_file() or data.stat().st_size != int(pointer["size"]):
            remaining_names.append(name)
            continue
        status = path.stat()
        path.unlink()
        copy_with_metadata(str(data.resolve()), str(path), source.deadline)
        path.chmod(stat.S_IMODE(status.st_mode))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return remaining_names


def _read_pointer(path: Path) -> re.Match[bytes] | None:
    if not _is_plain_file(path) or path.stat().st_size > _LARGEST_POINTER:
        return None
    return _POINTER.fullmatch(path.read_bytes())


def _is_plain_file(path: Path) -> bool:
    """Return whether the path is a file to which no link leads, since a link could lead out of the copy."""
    return path.is_file() and path.resolve() == path
