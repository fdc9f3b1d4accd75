"""File operations that are atomic, bounded in memory, and safe in folders that a stage wrote."""

import errno
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

# How many bytes of a file are in memory at a time.
CHUNK = 1024 * 1024

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def partial_beside(path: Path) -> Path:
    """Return an unused, hidden name in the folder of `path`, for a file that is still being written."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def make_folders(path: Path) -> None:
    """Make a folder and those above it. `Path.mkdir` calls itself for each, which fails if there are many."""
    missing = []
    while not path.is_dir():
        missing.append(path)
        path = path.parent
    for folder in reversed(missing):
        folder.mkdir(exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` when the block ends. If the block raises, `path` stays as it was."""
    make_folders(path.parent)
    partial = partial_beside(path)
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file atomically, making its folder if need be. Text that UTF-8 cannot hold is escaped."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of a file, one chunk at a time."""
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def sha256_of(path: Path, between_chunks: Callable[[], None] = lambda: None) -> str:
    """Return the SHA-256 of a file. `between_chunks` can end a long read by raising."""
    digest = hashlib.sha256()
    for chunk in chunks(path):
        between_chunks()
        digest.update(chunk)
    return digest.hexdigest()


def copy_stream(source: IO[bytes], target: IO[bytes], between_chunks: Callable[[], None]) -> None:
    """Copy all that is left of `source`. `between_chunks` can end a long copy by raising."""
    while chunk := source.read(CHUNK):
        between_chunks()
        target.write(chunk)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Make a hard link, or a copy where that is refused, as it is across file systems."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def is_inside(path: Path, folder: Path) -> bool:
    """Return whether `path` is in `folder` once every symbolic link is followed."""
    real_path = Path(os.path.realpath(path))
    real_folder = Path(os.path.realpath(folder))
    return real_path.is_relative_to(real_folder)


def remove_tree(path: Path) -> None:
    """Remove a folder of any depth, read-only subfolders included, without following links."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    _empty_folder(path)
    path.rmdir()


class _Level(NamedTuple):
    """A folder that is being emptied."""

    status: os.stat_result
    remaining_subfolders: list[str]


def _empty_folder(path: Path) -> None:
    # `shutil.rmtree` needs a call and an open file for each level. This goes down by name and up by "..", with
    # one folder open, so neither the depth nor the length of a path limits it.
    folder = _open_for_emptying(str(path), parent=None)
    try:
        levels = [_remove_files(folder)]
        while True:
            if levels[-1].remaining_subfolders:
                child = _open_for_emptying(levels[-1].remaining_subfolders[-1], folder)
                os.close(folder)
                folder = child
                levels.append(_remove_files(folder))
                continue
            levels.pop()
            if not levels:
                return
            parent = os.open("..", _FOLDER_FLAGS, dir_fd=folder)
            os.close(folder)
            folder = parent
            if not os.path.samestat(os.fstat(folder), levels[-1].status):
                raise OSError(errno.EBUSY, "a folder was moved while it was being removed", str(path))
            os.rmdir(levels[-1].remaining_subfolders.pop(), dir_fd=folder)
    finally:
        os.close(folder)


def _open_for_emptying(name: str, parent: int | None) -> int:
    status = os.lstat(name, dir_fd=parent)
    if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)
    return os.open(name, _FOLDER_FLAGS, dir_fd=parent)


def _remove_files(folder: int) -> _Level:
    """Remove all but the subfolders from an open folder."""
    subfolders = []
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            subfolders.append(entry.name)
        else:
            os.unlink(entry.name, dir_fd=folder)
    return _Level(os.fstat(folder), subfolders)


def make_ignored_folder(path: Path) -> Path:
    """Make a folder that git leaves out of `status`, and that ci_lib leaves out of workspaces."""
    ignore_file = path / ".gitignore"
    if not ignore_file.exists():
        write_text(ignore_file, "*\n")
    return path
