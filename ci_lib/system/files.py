"""File operations that are atomic, bounded in memory, and safe in folders that a stage wrote."""

import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

# How many bytes of a file are in memory at a time.
CHUNK = 1024 * 1024


def partial_beside(path: Path) -> Path:
    """Return an unused, hidden name in the folder of `path`, for a file that is still being written."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` when the block ends. If the block raises, `path` stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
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
    """Remove a folder, read-only subfolders included, without following links."""
    if not path.is_dir() or path.is_symlink():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        _make_folders_writable(path)
        shutil.rmtree(path)


def _make_folders_writable(root: Path) -> None:
    root.chmod(stat.S_IRWXU)
    for parent, folder_names, _file_names in os.walk(root):
        for name in folder_names:
            folder = Path(parent, name)
            # chmod follows a link, which may lead out of the tree.
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)


def make_ignored_folder(path: Path) -> Path:
    """Make a folder that git leaves out of `status`, and that ci_lib leaves out of workspaces."""
    ignore_file = path / ".gitignore"
    if not ignore_file.exists():
        write_text(ignore_file, "*\n")
    return path
