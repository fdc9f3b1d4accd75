"""The folder of a site, which may hold an earlier site and other people's files.

A file is the site's own if it has one of the site's names and starts with the site's mark. No list of files is kept, so
none can be lost or go out of date.
"""

import re
from collections.abc import Collection
from pathlib import Path

from ci_lib.errors import UsageError

# The layout of every page and the style sheet have this near their starts.
_MARK = b"Written by ci-lib trends"
_BYTES_WITH_MARK = 200
_OWN_NAME = re.compile(r"trends\.css|(index|benchmarks|tests|builds|runs|nodes|benchmark-[0-9a-f]{16}(-[0-9]+)?)\.html")


def require_folder(folder: Path) -> None:
    """Raise UsageError if something other than a folder stands at the path, or on the way to it."""
    for path in (folder, *folder.parents):
        if not path.is_dir() and (path.exists() or path.is_symlink()):
            raise UsageError(f"cannot write the site to {folder}: {path} is not a folder")


def require_free_names(folder: Path, names: Collection[str]) -> None:
    """Raise UsageError if a page would replace a file that no earlier site wrote."""
    for name in names:
        path = folder / name
        if (path.exists() or path.is_symlink()) and not _is_own(path):
            raise UsageError(
                f"the site would replace {path}, which `ci-lib trends` did not write",
                hint="Move that file, or choose another folder with --out.",
            )


def remove_stale_pages(folder: Path, names: Collection[str]) -> None:
    """Remove the pages of an earlier site that are not among `names`."""
    for path in list(folder.iterdir()):
        if path.name not in names and _is_own(path):
            path.unlink(missing_ok=True)


def _is_own(path: Path) -> bool:
    if not _OWN_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(_BYTES_WITH_MARK)
