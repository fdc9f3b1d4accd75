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

CHUNK = 1 << 20


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole, and vanishes otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def sha256_of(path: Path, between_chunks: Callable[[], None] = lambda: None) -> str:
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
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` is in `folder` once every symbolic link is followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def remove_tree(path: Path) -> None:
    """Remove a folder, read-only subfolders included, without following links."""
    if not path.is_dir() or path.is_symlink():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(path):
            for folder in (Path(parent, name) for name in names):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def make_ignored_folder(path: Path) -> Path:
    """Make a folder that git leaves out of `status` and ci_lib out of workspaces."""
    if not (path / ".gitignore").exists():
        write_text(path / ".gitignore", "*\n")
    return path
