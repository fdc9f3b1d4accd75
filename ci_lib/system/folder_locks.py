"""Marks a folder as in use by a run, in a checkout that several machines may share."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import Fault
from ci_lib.system import files, locks, machine

LOCK_FILE = ".ci-lib.lock"
# After this long, a run whose lock may be out of sight is taken to have ended.
_LONGEST_RUN_SECONDS = 7 * 24 * 3600


class FolderLock:
    """An exclusive lock on a folder, which is made of two.

    On NFS, a lock on the folder itself is known only to the machine that took it, so a file in the folder is locked.
    The folder is locked too, since release 0.1 knows only that lock. Some mounts share no lock at all, so the file
    also names its machine.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._folder_lock = locks.Lock(folder)
        self._file_lock = locks.Lock(folder / LOCK_FILE)

    def try_acquire(self) -> bool:
        """Take the lock for a run of this machine if it is free, and return whether it was."""
        if not self._try_both():
            return False
        # Without the names the lock still holds, and a full disk must not keep a run from clearing up.
        with suppress(OSError):
            self._file_lock.write("\n".join(_names_of_this_machine()))
        return True

    def try_acquire_if_abandoned(self) -> bool:
        """Take the lock if no run can still be using the folder, and return whether none can."""
        if self.folder.is_symlink() or not self.folder.is_dir():
            return False
        return (self._would_see_holder() or self._is_older_than_any_run()) and self._try_both()

    def release(self) -> None:
        if self._file_lock.is_acquired:
            with suppress(OSError):
                self._file_lock.path.unlink()
        self.release_for_another_try()

    def release_for_another_try(self) -> None:
        """Free the lock, but leave the machine's name, by which a later run here knows that it may clear up."""
        self._file_lock.release()
        self._folder_lock.release()

    def remove_folder(self) -> None:
        """Remove the locked folder, and release the lock."""
        for path in list(self.folder.iterdir()):
            if path.name != LOCK_FILE:
                files.remove_tree(path)
        self.release()
        # NFS keeps a deleted file under another name for as long as it is open, so this has to come last.
        self.folder.rmdir()

    def _try_both(self) -> bool:
        # Where a folder cannot be locked, release 0.1 cannot run either.
        with suppress(locks.CannotLock):
            if not self._folder_lock.try_acquire(create=False):
                return False
        try:
            with suppress(FileExistsError, FileNotFoundError):
                self._file_lock.path.touch(exist_ok=False)
            return self._file_lock.try_acquire(create=False)
        finally:
            if not self._file_lock.is_acquired:
                self._folder_lock.release()

    def _would_see_holder(self) -> bool:
        try:
            holder_names = self._file_lock.path.read_text(errors="replace").split()
        except FileNotFoundError:
            holder_names = []
        if holder_names:
            return not set(holder_names).isdisjoint(_names_of_this_machine())
        return not machine.is_on_shared_file_system(self.folder)

    def _is_older_than_any_run(self) -> bool:
        return time.time() - os.stat(self.folder).st_mtime > _LONGEST_RUN_SECONDS


def _names_of_this_machine() -> list[str]:
    """Return the host's name, and the identity that stays the same for agents that are containers on one host."""
    names = [socket.gethostname()]
    with suppress(Fault):
        names.append(locks.machine_identity())
    return names
