"""The deb format, as far as is needed on a machine without dpkg: an ar archive of two tar archives."""

import gzip
import io
import os
import platform
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ci_lib.config.model import Tree
from ci_lib.errors import StageFailed
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline

_MAGIC = b"!<arch>\n"
_HEADER = 60
_LARGEST_MEMBER = 10**10 - 1  # ar gives a size ten digits
_DECOMPRESSORS = {"": "", "gz": "gzip", "xz": "xz", "zst": "zstd", "bz2": "bzip2", "lzma": "xz"}
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}
# One time for every file, so that equal trees give equal debs. tar warns about times near 1970.
_EPOCH = 946684800


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    size: int

    @property
    def decompressor(self) -> str:
        return _DECOMPRESSORS[self.name.partition(".tar")[2].lstrip(".")]


def data_member(path: Path) -> Member:
    """Where a deb's files are. Fails the stage if `path` is not a whole deb."""
    try:
        with path.open("rb") as file:
            members = [member for member in _members(file) if not member.name.startswith("_")]
        version, control, data = members[:3]
        data.decompressor  # noqa: B018
        if (version.name, control.name[:11], data.name[:8]) == ("debian-binary", "control.tar", "data.tar"):
            return data
    except (ValueError, KeyError):
        pass
    raise StageFailed(f"{path.name} is not a deb, or is cut short")


def _members(file: BinaryIO) -> Iterator[Member]:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError
    for _ in range(20):
        if not (header := file.read(_HEADER)):
            return
        member = Member(header[:16].decode().rstrip(" /"), file.tell(), int(header[48:58]))
        if member.size < 0 or member.offset + member.size > os.fstat(file.fileno()).st_size:
            raise ValueError
        yield member
        file.seek(member.size + member.size % 2, os.SEEK_CUR)


def pack_tree(root: Path, name: str, tree: Tree, folder: Path, deadline: Deadline) -> Path:
    """Make a deb in `folder` that installs the contents of `root` at /."""
    package = tree.name or name.lower().replace("_", "-")
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    fields = {
        "Package": package,
        "Version": tree.version,
        "Architecture": architecture,
        "Maintainer": "ci-lib",
        "Depends": ", ".join(tree.depends),
        "Description": f"{name}, packed by ci-lib from an install tree",
    }
    control = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    path = folder / f"{package}_{tree.version.split(':')[-1]}_{architecture}.deb"
    with files.replacing(path) as file:
        file.write(_MAGIC)
        for member, content in ("debian-binary", b"2.0\n"), ("control.tar", _control_archive(control)):
            file.write(_header(member, len(content)) + content)
        _write_data(file, root, deadline)
    return path


def _header(name: str, size: int) -> bytes:
    return f"{name:<16}{_EPOCH:<12}{0:<6}{0:<6}{100644:<8}{size:<10}`\n".encode()


def _control_archive(control: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        # Without the trigger, a library in /usr/local/lib would not be found once installed.
        for name, text in ("control", control), ("triggers", "activate-noawait ldconfig\n"):
            entry = tarfile.TarInfo(f"./{name}")
            entry.size, entry.mtime = len(text.encode()), _EPOCH
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


class _WatchedGzip(gzip.GzipFile):
    deadline: Deadline

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.deadline.check()
        return super().write(data)


def _write_data(file: BinaryIO, root: Path, deadline: Deadline) -> None:
    start = file.tell()
    file.write(_header("data.tar.gz", 0))
    with _WatchedGzip("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
        compressed.deadline = deadline
        with tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(root, ".", filter=_normalised)
    size = file.tell() - start - _HEADER
    if size > _LARGEST_MEMBER:
        raise StageFailed("the tree is over a deb's limit of 10 GB when compressed; split it")
    file.write(b"\n" * (size % 2))
    file.seek(start)
    file.write(_header("data.tar.gz", size))


def _normalised(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Owned by root and readable by all, whoever built it under whatever umask."""
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "root", "root", _EPOCH
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    return entry
