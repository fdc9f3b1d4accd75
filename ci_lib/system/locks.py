"""File locks that all users of a machine share. The kernel frees them when their holder dies."""

import fcntl
import os
import uuid
from contextlib import suppress
from pathlib import Path

from ci_lib.errors import NodeFault

# Not TMPDIR, which differs between users; not /tmp, so that the folder's identity outlives a reboot.
DEFAULT_FOLDER = "/var/tmp/ci-lib-locks"
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Lock:
    """An exclusive lock on a file or a folder.

    The filelock package opens its file for writing and with O_CREAT, which Linux refuses for
    another user's file in a shared folder. Reading is enough for flock.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def try_acquire(self, *, create: bool = True) -> bool:
        if create and not os.path.lexists(self.path):
            _create_readable(self.path, "")
        try:
            descriptor = os.open(self.path, _READ)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A lock on a file that was deleted meanwhile excludes nobody.
            if os.path.samestat(os.fstat(descriptor), self.path.stat()):
                self._descriptor = descriptor
                return True
        except (BlockingIOError, FileNotFoundError):
            pass
        os.close(descriptor)
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            # Explicit, because a child between fork and exec still shares the descriptor.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None


def is_held(path: Path) -> bool:
    """Whether a living process holds the lock. One that cannot be examined counts as held."""
    try:
        descriptor = os.open(path, _READ)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    try:
        # Shared, so that two askers do not take each other for the holder.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def machine_folder() -> Path:
    """The folder of this machine's locks, made on first use and open to every user."""
    folder = Path(os.environ.get("CI_LIB_LOCK_DIR") or DEFAULT_FOLDER).absolute()
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)
        if not (folder / "identity").exists():
            _create_readable(folder / "identity", uuid.uuid4().hex)
    except OSError as error:
        raise NodeFault(
            f"cannot use the lock folder {folder}: {error.strerror}",
            hint="Give it mode 1777, or set CI_LIB_LOCK_DIR for all users of this machine.",
        ) from error
    return folder


def machine_identity() -> str:
    """Equal for two processes exactly when they can see each other's locks."""
    return (machine_folder() / "identity").read_text()


def _create_readable(path: Path, text: str) -> None:
    """Create a file unless it exists. It appears whole and readable by all, whatever the umask."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_text(text)
        draft.chmod(0o644)
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
