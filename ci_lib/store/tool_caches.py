"""What other tools keep in this machine's cache folder."""

import os
from contextlib import suppress
from pathlib import Path

from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline


def tool_folders(deadline: Deadline) -> dict[str, int]:
    """Each one's path and size."""
    root = user_dirs.cache_folder()
    folders = [*sorted(root.glob("compilers/*")), root / "environments"]
    return {str(folder): _size(folder, deadline) for folder in folders if folder.is_dir()}


def _size(folder: Path, deadline: Deadline) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        deadline.check()
        for name in names:
            with suppress(OSError):  # the tool may be at work
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
