"""Copies single files quickly, for trees that hold very many small ones.

Paths are strings here. For a small file, pathlib and `shutil.copy2` cost more than the copy itself.
"""

import os
import shutil
import stat
from contextlib import suppress

from ci_lib.system import files
from ci_lib.system.cancellation import Deadline


def copy_with_metadata(source: str, target: str, deadline: Deadline) -> None:
    """Copy a file with its mode and its times. A symbolic link is copied as a link."""
    deadline.check()
    status = os.lstat(source)
    if not stat.S_ISREG(status.st_mode):
        shutil.copy2(source, target, follow_symlinks=False)
        return
    with open(source, "rb", buffering=0) as original, open(target, "wb") as copy:
        files.copy_stream(original, copy, deadline.check)
    os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_if_present(source: str, target: str, deadline: Deadline) -> None:
    """Copy a file out of a checkout that is in use, where an editor's files and git's own come and go."""
    with suppress(FileNotFoundError):
        copy_with_metadata(source, target, deadline)
