"""Walks a folder that a stage wrote, which may be of any depth and have parts that cannot be read."""

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

# It is given the name of a folder that cannot be listed, and the reason.
OnError = Callable[[str, OSError], None]


class Entry(NamedTuple):
    """Something in a folder. A symbolic link counts as a file, wherever it leads."""

    # The path from the root of the walk.
    name: str
    is_folder: bool
    # Whether it is a named pipe, a socket or a device.
    is_special: bool


def ignore_error(_name: str, _error: OSError) -> None:
    """Pass over a folder that cannot be listed."""


def raise_error(_name: str, error: OSError) -> None:
    raise error


def entry_at(root: Path, name: str) -> Entry:
    mode = (root / name).lstat().st_mode
    is_ordinary = stat.S_ISDIR(mode) or stat.S_ISLNK(mode) or stat.S_ISREG(mode)
    return Entry(name, stat.S_ISDIR(mode), is_special=not is_ordinary)


def walk(
    root: Path, start: str = "", *, on_error: OnError, skip: Callable[[str], bool] = lambda _name: False
) -> Iterator[Entry]:
    """Yield all that is below `root / start` in the order of the names, each folder just before its contents.

    No link is followed. What `skip` accepts is neither yielded nor entered.
    """
    # `os.walk` and `Path.rglob` call themselves for each level before Python 3.12, which fails in a deep tree.
    pending = _entries_last_first(root, start, on_error)
    while pending:
        entry = pending.pop()
        if skip(entry.name):
            continue
        yield entry
        if entry.is_folder:
            pending += _entries_last_first(root, entry.name, on_error)


def _entries_last_first(root: Path, folder: str, on_error: OnError) -> list[Entry]:
    prefix = f"{folder}/" if folder else ""
    try:
        with os.scandir(os.path.join(root, folder)) as children:
            entries = [_entry_of(child, prefix) for child in children]
    except OSError as error:
        on_error(folder, error)
        return []
    return sorted(entries, reverse=True)


def _entry_of(child: os.DirEntry[str], prefix: str) -> Entry:
    is_folder = child.is_dir(follow_symlinks=False)
    is_ordinary = is_folder or child.is_symlink() or child.is_file(follow_symlinks=False)
    return Entry(prefix + child.name, is_folder, is_special=not is_ordinary)
