"""File locks that all users of a machine share. The kernel frees them when their holder dies."""

import errno
import fcntl
import os
import uuid
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import ConfigurationFault
from ci_lib.system.files import partial_beside
from ci_lib.system.sickness import fault_class_for

# TMPDIR would differ between users, and in /tmp the folder's identity would not outlive a reboot.
DEFAULT_FOLDER = "/var/tmp/ci-lib-locks"
_IDENTITY_FILE = "identity"
# As in /tmp, every user may add files, and may remove only their own.
_SHARED_FOLDER_MODE = 0o1777
# Any user can put a link or a named pipe in the folder. Opening must not follow the one or wait for the other.
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK
# On NFS, an exclusive lock needs the file to be open for writing. So every user may write to a lock's file.
_LOCK_FILE_MODE = 0o666
_IDENTITY_FILE_MODE = 0o644


class CannotLock(ConfigurationFault):
    """The file system refuses a lock. That lies in how it is mounted, so restarting the machine would not help."""


class Lock:
    """An exclusive lock on a file or a folder.

    The filelock package opens its file with O_CREAT, which Linux refuses for another user's file in a shared folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    @property
    def is_acquired(self) -> bool:
        return self._descriptor is not None

    def try_acquire(self, *, create: bool = True) -> bool:
        """Take the lock if it is free, and return whether it was. Without `create`, a missing file is never free."""
        if create and not os.path.lexists(self.path):
            _create(self.path, "", _LOCK_FILE_MODE)
        try:
            descriptor = self._open()
        except FileNotFoundError:
            return False
        try:
            if self._try_lock(descriptor):
                self._descriptor = descriptor
        finally:
            if self._descriptor != descriptor:
                os.close(descriptor)
        return self._descriptor == descriptor

    def _open(self) -> int:
        try:
            return os.open(self.path, os.O_RDWR | _OPEN_FLAGS)
        except (PermissionError, IsADirectoryError):
            # Reading is enough on a local disk.
            return os.open(self.path, os.O_RDONLY | _OPEN_FLAGS)

    def _try_lock(self, descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A lock on a file that was deleted meanwhile excludes nobody.
            return os.path.samestat(os.fstat(descriptor), self.path.stat())
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError as error:
            if error.errno == errno.ESTALE:
                # This is how NFS says that another machine has deleted the file.
                return False
            raise self._refusal(error) from error

    def _refusal(self, error: OSError) -> CannotLock:
        if error.errno == errno.EBADF:
            return CannotLock(
                f"cannot lock {self.path}: its file system locks only a file that this user may write",
                hint="Give the file mode 666, or set CI_LIB_LOCK_DIR to a folder on a local disk.",
            )
        return CannotLock(
            f"cannot lock {self.path}: {error.strerror}",
            hint="Use a local disk, or mount this file system with locks. NFS 3 needs its lock service for that.",
        )

    def write(self, text: str) -> None:
        """Replace the content of the locked file. On SMB, only the descriptor that holds the lock may write."""
        assert self._descriptor is not None
        os.ftruncate(self._descriptor, 0)
        os.pwrite(self._descriptor, os.fsencode(text), 0)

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
        descriptor = os.open(path, os.O_RDONLY | _OPEN_FLAGS)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    try:
        # This lock is shared, so that two processes that ask at once do not see each other as the holder.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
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
            _create(identity_file, uuid.uuid4().hex, _IDENTITY_FILE_MODE)
    except OSError as error:
        raise fault_class_for(error)(
            f"cannot use the lock folder {folder}: {error.strerror}",
            hint="Give it mode 1777, or set CI_LIB_LOCK_DIR for all users of this machine.",
        ) from error
    return folder


def require_working_locks(folder: Path) -> None:
    """Take a lock in the folder, and raise a fault unless it keeps a second holder out."""
    lock = Lock(folder / f"trial-{uuid.uuid4().hex}")
    try:
        if not lock.try_acquire() or not is_held(lock.path):
            raise CannotLock(
                f"a lock in {folder} keeps nobody out", hint="Set CI_LIB_LOCK_DIR to a folder on a local disk."
            )
    except OSError as error:
        raise fault_class_for(error)(
            f"cannot make a lock in {folder}: {error.strerror}",
            hint="Set CI_LIB_LOCK_DIR to a folder on a local disk that has room.",
        ) from error
    finally:
        lock.release()
        with suppress(OSError):
            lock.path.unlink()


def machine_identity() -> str:
    """Return an id that is equal for two processes exactly when they can see each other's locks."""
    return (machine_folder() / _IDENTITY_FILE).read_text()


def _create(path: Path, text: str, mode: int) -> None:
    """Create a file unless it exists. It appears whole and with its mode, whatever the umask."""
    partial = partial_beside(path)
    try:
        partial.write_text(text)
        partial.chmod(mode)
        # Unlike renaming, linking never replaces a file that another process has created meanwhile.
        with suppress(FileExistsError):
            os.link(partial, path)
    finally:
        partial.unlink(missing_ok=True)
