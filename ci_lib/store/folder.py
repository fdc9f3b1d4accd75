"""A store in a folder: this machine's own, or one that several users share, perhaps over NFS."""

import os
import re
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ci_lib.errors import ServiceFault
from ci_lib.store import layout
from ci_lib.store.backend import STORE, Item, Missing, Purpose
from ci_lib.system.cancellation import Deadline
from ci_lib.system.files import CHUNK, partial_beside
from ci_lib.system.locks import Lock

# This matches the names that `partial_beside` returns.
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_ABSENT_ERRORS = (FileNotFoundError, NotADirectoryError)
_CREATE_RETRIES = 5
# Each pull request has entry folders of its own, and each published deb has a folder. They would stay behind empty.
_FOLDERS_WITH_PASSING_SUBFOLDERS = (layout.ENTRIES, "pool/")
# The bits of the root's mode that a new file and a new folder inherit. A folder also passes on its group.
_FILE_MODE_MASK = 0o666
_FOLDER_MODE_MASK = 0o777 | stat.S_ISGID
# For chown, this id leaves the owner as it is.
_KEEP_OWNER = -1


class FolderBackend:
    """Implements `Backend` with one file for each item."""

    def __init__(self, root: Path, *, shared: bool, purpose: Purpose = STORE) -> None:
        self._root = root
        self._purpose = purpose
        self.location = str(root)
        self.shared = shared

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        if self.stat(name, deadline) is None:
            raise Missing(name)
        path = self._root / name
        with self._translate_errors():
            try:
                with path.open("rb", buffering=0) as file:
                    while chunk := file.read(CHUNK):
                        deadline.check()
                        yield chunk
            except _ABSENT_ERRORS:
                raise Missing(name) from None

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        path = self._root / name
        partial = partial_beside(path)
        with self._translate_errors():
            if not self.shared:
                self._root.mkdir(parents=True, exist_ok=True)
            try:
                self._write_new_file(partial, chunks, deadline)
                partial.replace(path)
            except BaseException:
                with suppress(OSError):
                    partial.unlink()
                raise

    def write_if_unchanged(self, name: str, content: bytes, version: str | None, deadline: Deadline) -> bool:
        path = self._root / name
        lock = Lock(path.with_name(f".{path.name}.lock"))
        with self._translate_errors():
            self._make_folder(path.parent)
            while not lock.try_acquire():
                deadline.sleep_briefly()
            try:
                self._refresh_nfs_cache(name)
                item = self._stat_regular_file(name)
                current_version = item.version if item else None
                if current_version != version:
                    return False
                self.write(name, [content], len(content), deadline)
                return True
            finally:
                lock.release()

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        with self._translate_errors():
            item = self._stat_regular_file(name)
            if item is None:
                self._refresh_nfs_cache(name)
                item = self._stat_regular_file(name)
            return item

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        folder, _, name_prefix = prefix.rpartition("/")
        with self._translate_errors():
            return list(self._walk(folder, name_prefix, deadline))

    def delete(self, name: str, deadline: Deadline) -> None:
        path = self._root / name
        with self._translate_errors(), suppress(*_ABSENT_ERRORS):
            path.unlink()
        if name.startswith(_FOLDERS_WITH_PASSING_SUBFOLDERS):
            with suppress(OSError):
                path.parent.rmdir()

    def keeps_deleted_items(self, deadline: Deadline) -> bool:
        return False

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        return [item for item in self.items(prefix, deadline) if _is_partial(item.name)]

    def discard(self, partial: Item, deadline: Deadline) -> None:
        self.delete(partial.name, deadline)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn trouble with a shared folder into a ServiceFault. Trouble with this machine's own stays an OSError."""
        # Making the folder would hide a missing mount: each agent would fill its own disk, and share nothing.
        title = f"the {self._purpose.noun} {self.location}"
        if self.shared and not os.path.isdir(self._root):
            raise ServiceFault(f"{title} is not a folder on this machine. Mount the share, or make the folder.")
        try:
            yield
        except OSError as error:
            if not self.shared:
                raise
            problem = error.strerror
            if isinstance(error.filename, str):
                problem = f"{error.filename}: {problem}"
            raise ServiceFault(f"cannot use {title}: {problem}") from error

    def _stat_regular_file(self, name: str) -> Item | None:
        """Return the item of that name, or None if there is no such file. A link counts as none."""
        try:
            status = os.lstat(f"{self._root}/{name}")
        except _ABSENT_ERRORS:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        version = f"{status.st_ino}-{status.st_mtime_ns}"
        return Item(name, status.st_size, status.st_mtime, version)

    def _refresh_nfs_cache(self, name: str) -> None:
        """Open each folder on the way to `name`. NFS remembers that a name was missing, until its folder is opened."""
        with suppress(*_ABSENT_ERRORS):
            for folder in reversed(Path(name).parents):
                descriptor = os.open(self._root / folder, os.O_RDONLY | os.O_DIRECTORY)
                os.close(descriptor)

    def _walk(self, folder: str, name_prefix: str, deadline: Deadline) -> Iterator[Item]:
        """Yield the files at or below those children of `folder` whose name starts with `name_prefix`."""
        try:
            with os.scandir(self._root / folder) as listing:
                children = [child for child in listing if child.name.startswith(name_prefix)]
        except _ABSENT_ERRORS:
            return
        for child in children:
            deadline.check()
            name = f"{folder}/{child.name}"
            if not child.is_dir(follow_symlinks=False):
                item = self._stat_regular_file(name)
                if item is not None:
                    yield item
            elif not _is_partial(child.name):
                yield from self._walk(name, "", deadline)

    def _write_new_file(self, path: Path, chunks: Iterable[bytes], deadline: Deadline) -> None:
        with self._create_file(path) as file:
            self._inherit_permissions(file.fileno(), _FILE_MODE_MASK)
            for chunk in chunks:
                deadline.check()
                file.write(chunk)
            if self._purpose.is_durable:
                file.flush()
                os.fsync(file.fileno())

    def _create_file(self, path: Path) -> BinaryIO:
        # A prune may remove the folder while it is still empty.
        for _ in range(_CREATE_RETRIES):
            with suppress(FileNotFoundError):
                self._make_folder(path.parent)
                return path.open("xb")
        return path.open("xb")

    def _make_folder(self, folder: Path) -> None:
        """Make a folder and its parents, unless they exist."""
        if folder == self._root or folder.is_dir():
            return
        self._make_folder(folder.parent)
        # The folder must appear with its final mode. Otherwise another user could find it closed, and a crash at
        # that moment would leave it closed for good.
        partial = partial_beside(folder)
        partial.mkdir()
        try:
            descriptor = os.open(partial, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                self._inherit_permissions(descriptor, _FOLDER_MODE_MASK)
            finally:
                os.close(descriptor)
            partial.rename(folder)
        except OSError:
            partial.rmdir()
            # It is no error if another writer made the folder first.
            if not folder.is_dir():
                raise

    def _inherit_permissions(self, descriptor: int, mode_mask: int) -> None:
        """Open a new file or folder to whoever may use the store's root, whatever the writer's umask and group are."""
        if not self.shared:
            return
        root_status = self._root.stat()
        is_superuser = os.geteuid() == 0
        owner = root_status.st_uid if is_superuser else _KEEP_OWNER
        # Only a member of the group may hand a file to it, and some file systems have no owners.
        with suppress(OSError):
            os.chown(descriptor, owner, root_status.st_gid)
        mode = (root_status.st_mode | stat.S_IRWXU) & mode_mask
        with suppress(OSError):
            os.chmod(descriptor, mode)


def _is_partial(path: str) -> bool:
    return _PARTIAL_NAME.fullmatch(os.path.basename(path)) is not None
