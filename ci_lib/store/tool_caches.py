"""What other tools, such as compiler caches, keep in this machine's cache folder."""

import os
from contextlib import suppress
from pathlib import Path

from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline


def tool_folders(deadline: Deadline) -> dict[str, int]:
    """Return the path of each tool's folder, with its size in bytes."""
    cache_folder = user_dirs.cache_folder()
    folders = sorted(cache_folder.glob("compilers/*"))
    folders.append(cache_folder / "environments")
    return {str(folder): _folder_size(folder, deadline) for folder in folders if folder.is_dir()}


def _folder_size(folder: Path, deadline: Deadline) -> int:
    size = 0
    for parent, _folder_names, file_names in os.walk(folder):
        deadline.check()
        for name in file_names:
            # The tool may be at work, and remove a file that was just listed.
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
