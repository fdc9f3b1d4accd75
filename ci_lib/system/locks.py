"""File locks that all users of a machine share. The kernel frees them when their holder dies."""

import fcntl
import os
import uuid
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import NodeFault
from ci_lib.system.files import partial_beside

# TMPDIR would differ between users, and in /tmp the folder's identity would not outlive a reboot.
DEFAULT_FOLDER = "/var/tmp/ci-lib-locks"
_IDENTITY_FILE = "identity"
# As in /tmp, every user may add files, and may remove only their own.
_SHARED_FOLDER_MODE = 0o1777
# Any user can put a link or a named pipe in the folder. Opening must not follow the one or wait for the other.
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Lock:
    """An exclusive lock on a file or a folder.

    The filelock package opens its file for writing and with O_CREAT, which Linux refuses for
    another user's file in a shared folder. Reading is enough for flock.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def try_acquire(self, *, create: bool = True) -> bool:
        """Take the lock if it is free, and return whether it was. Without `create`, a missing file is never free."""
        if create and not os.path.lexists(self.path):
            _create_readable(self.path, "")
        try:
            descriptor = os.open(self.path, _OPEN_FLAGS)
        except FileNotFoundError:
            return False
        if not self._try_lock(descriptor):
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def _try_lock(self, descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A lock on a file that was deleted meanwhile excludes nobody.
            return os.path.samestat(os.fstat(descriptor), self.path.stat())
        except (BlockingIOError, FileNotFoundError):
            return False

    def release(self) -> None:
        if self._descriptor is None:
            return
        # Closing alone would not free the lock while a child between fork and exec still shares the descriptor.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
        self._descriptor = None


def is_held(path: Path) -> bool:
    """Return whether a living process holds the lock. A lock that cannot be examined counts as held."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    try:
        # This lock is shared, so that two processes that ask at once do not see each other as the holder.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def machine_folder() -> Path:
    """Return the folder of this machine's locks. It is made on first use, and is open to every user."""
    folder = Path(os.environ.get("CI_LIB_LOCK_DIR") or DEFAULT_FOLDER).absolute()
    identity_file = folder / _IDENTITY_FILE
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(_SHARED_FOLDER_MODE)
        if not identity_file.exists():
            _create_readable(identity_file, uuid.uuid4().hex)
    except OSError as error:
        raise NodeFault(
            f"cannot use the lock folder {folder}: {error.strerror}",
            hint="Give it mode 1777, or set CI_LIB_LOCK_DIR for all users of this machine.",
        ) from error
    return folder


def machine_identity() -> str:
    """Return an id that is equal for two processes exactly when they can see each other's locks."""
    return (machine_folder() / _IDENTITY_FILE).read_text()


def _create_readable(path: Path, text: str) -> None:
    """Create a file unless it exists. It appears whole and readable by all, whatever the umask."""
    partial = partial_beside(path)
    try:
        partial.write_text(text)
        partial.chmod(0o644)
        # Unlike renaming, linking never replaces a file that another process has created meanwhile.
        with suppress(FileExistsError):
            os.link(partial, path)
    finally:
        partial.unlink(missing_ok=True)
