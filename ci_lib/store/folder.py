"""A store in a folder: this machine's own, or one that several users share, perhaps over NFS."""

import os
import re
import stat
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ci_lib.errors import ServiceFault
from ci_lib.store import layout
from ci_lib.store.backend import Item, Missing
from ci_lib.system.cancellation import Deadline
from ci_lib.system.files import CHUNK

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_ABSENT = (FileNotFoundError, NotADirectoryError)


class Folder:
    def __init__(self, root: Path, *, shared: bool) -> None:
        self._root = root
        self.location = str(root)
        self.shared = shared

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        if not self.stat(name, deadline):
            raise Missing(name)
        with self._blaming():
            try:
                with (self._root / name).open("rb", buffering=0) as file:
                    while chunk := file.read(CHUNK):
                        deadline.check()
                        yield chunk
            except _ABSENT:
                raise Missing(name) from None

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        path = self._root / name
        partial = _partial_beside(path)
        with self._blaming():
            if not self.shared:
                self._root.mkdir(parents=True, exist_ok=True)
            try:
                with self._create(partial) as file:
                    self._share(file.fileno(), 0o666)
                    for chunk in chunks:
                        deadline.check()
                        file.write(chunk)
                partial.replace(path)
            except BaseException:
                with suppress(OSError):
                    partial.unlink()
                raise

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        with self._blaming():
            return self._item(name) or self._look_again(name)

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        folder, _, start = prefix.rpartition("/")
        with self._blaming():
            return list(self._walk(folder, start, deadline))

    def delete(self, name: str, deadline: Deadline) -> None:
        path = self._root / name
        with self._blaming(), suppress(*_ABSENT):
            path.unlink()
        if name.startswith(layout.ENTRIES):  # each pull request would leave empty folders
            with suppress(OSError):
                path.parent.rmdir()

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        return [item for item in self.items(prefix, deadline) if _PARTIAL.fullmatch(item.name.rpartition("/")[2])]

    def discard(self, partial: Item, deadline: Deadline) -> None:
        self.delete(partial.name, deadline)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        # Making the folder would hide a missing mount: each agent would fill its own disk, and share nothing.
        if self.shared and not os.path.isdir(self._root):
            raise ServiceFault(
                f"the store {self.location} is not a folder on this machine. Mount the share, or make the folder."
            )
        try:
            yield
        except OSError as error:
            if not self.shared:
                raise
            place = f"{error.filename}: " if isinstance(error.filename, str) else ""
            raise ServiceFault(f"cannot use the store {self.location}: {place}{error.strerror}") from error

    def _item(self, name: str) -> Item | None:
        try:
            info = os.lstat(f"{self._root}/{name}")
        except _ABSENT:
            return None
        if not stat.S_ISREG(info.st_mode):
            return None
        return Item(name, info.st_size, info.st_mtime, f"{info.st_ino}-{info.st_mtime_ns}")

    def _look_again(self, name: str) -> Item | None:
        """NFS remembers that a name was missing, until its folder is opened."""
        with suppress(*_ABSENT):
            for folder in reversed(Path(name).parents):
                os.close(os.open(self._root / folder, os.O_RDONLY | os.O_DIRECTORY))
        return self._item(name)

    def _walk(self, folder: str, start: str, deadline: Deadline) -> Iterator[Item]:
        try:
            with os.scandir(self._root / folder) as listing:
                children = [child for child in listing if child.name.startswith(start)]
        except _ABSENT:
            return
        for child in children:
            deadline.check()
            name = f"{folder}/{child.name}"
            if not child.is_dir(follow_symlinks=False):
                yield from filter(None, [self._item(name)])
            elif not _PARTIAL.fullmatch(child.name):
                yield from self._walk(name, "", deadline)

    def _create(self, path: Path) -> BinaryIO:
        for _ in range(5):  # a prune may remove the folder while it is empty
            with suppress(FileNotFoundError):
                self._make_folder(path.parent)
                return path.open("xb")
        return path.open("xb")

    def _make_folder(self, folder: Path) -> None:
        """It appears with its final mode, or another user could find it closed: for good, after a crash."""
        if folder == self._root or folder.is_dir():
            return
        self._make_folder(folder.parent)
        partial = _partial_beside(folder)
        partial.mkdir()
        try:
            made = os.open(partial, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                self._share(made, 0o2777)
            finally:
                os.close(made)
            partial.rename(folder)
        except OSError:
            partial.rmdir()
            if not folder.is_dir():
                raise

    def _share(self, made: int, bits: int) -> None:
        """Whoever may use the root may use this, whatever the writer's umask and group are."""
        if not self.shared:
            return
        root = self._root.stat()
        with suppress(OSError):  # only for members of the group, and some file systems have no owners
            os.chown(made, root.st_uid if os.geteuid() == 0 else -1, root.st_gid)
        with suppress(OSError):
            os.chmod(made, (root.st_mode | stat.S_IRWXU) & bits)


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.partial")
