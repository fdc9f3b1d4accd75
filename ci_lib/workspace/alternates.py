"""The folders in which a repository reads objects that it does not hold itself, which git calls alternates."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

_LISTING = "info/alternates"


def alternates_of(objects: Path) -> list[Path]:
    """Return the object folders of the repositories from which this one borrows, as after `git clone --shared`."""
    listing = objects / _LISTING
    if not listing.exists():
        return []
    lines = os.fsdecode(listing.read_bytes()).splitlines()
    return [(objects / line).resolve() for line in lines if line and not line.startswith("#")]


def borrowed_folders(objects: Path) -> list[Path]:
    """Return the alternates of an object folder, and theirs in turn."""
    folders = alternates_of(objects)
    # The list grows while it is read.
    for folder in folders:
        folders += [alternate for alternate in alternates_of(folder) if alternate not in folders]
    return folders


def borrow_objects(work_tree: Path, folders: Iterable[PurePath]) -> None:
    """Let the repository of a work tree read objects from these folders, and from no others."""
    listing = work_tree / ".git/objects" / _LISTING
    # The file may be a hard link to another repository's.
    listing.unlink(missing_ok=True)
    listing.write_bytes(b"".join(os.fsencode(folder) + b"\n" for folder in folders))
