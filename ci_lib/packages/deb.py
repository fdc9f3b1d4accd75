"""Reads and writes debs, as far as is needed on a machine without dpkg.

A deb is an ar archive with three members: the format's version, a tar archive with the package's description,
and a tar archive with its files. python-debian could read that, but it is under the GPL.
"""

import email
import filecmp
import gzip
import io
import os
import platform
import re
import shutil
import stat
import subprocess
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import BinaryIO

from ci_lib.config.packages import Tree
from ci_lib.errors import StageFailed
from ci_lib.system import files, walking
from ci_lib.system.cancellation import Deadline

_AR_MAGIC = b"!<arch>\n"
_AR_HEADER_BYTES = 60
_AR_NAME_FIELD = slice(0, 16)
_AR_SIZE_FIELD = slice(48, 58)
# The size field has room for ten digits.
_LARGEST_MEMBER_BYTES = 10**10 - 1
# A deb has few members, so the rest of a longer archive is not read.
_MOST_MEMBERS = 20

_DECOMPRESSOR_BY_SUFFIX = {"": "", "gz": "gzip", "xz": "xz", "zst": "zstd", "bz2": "bzip2", "lzma": "xz"}
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}
# Every file gets this time, the start of the year 2000, so that equal trees give equal debs.
# tar warns about times near 1970.
_FIXED_TIME = 946684800


@dataclass(frozen=True)
class Member:
    """One member of an ar archive. Its content starts `offset` bytes into the archive."""

    name: str
    offset: int
    size: int

    @property
    def compression_suffix(self) -> str:
        return self.name.partition(".tar")[2].lstrip(".")

    @property
    def decompressor(self) -> str:
        """The program that decompresses this member. It is empty for a member that is not compressed."""
        return _DECOMPRESSOR_BY_SUFFIX[self.compression_suffix]


def data_member(path: Path) -> Member:
    """Return the member that holds a deb's files. Fail the stage if the file is not a whole deb."""
    _control, data = control_and_data_members(path)
    return data


def control_and_data_members(path: Path) -> tuple[Member, Member]:
    try:
        with path.open("rb") as file:
            return _find_members(file)
    except ValueError:
        raise StageFailed(
            f"{path.name} is not a deb, or is cut short", hint="Check the package's glob, and the step that builds it."
        ) from None


def _find_members(file: BinaryIO) -> tuple[Member, Member]:
    # The format lets other tools add members anywhere, if their names start with an underscore.
    members = [member for member in _read_members(file) if not member.name.startswith("_")]
    if len(members) < 3:
        raise ValueError("a member is missing")
    version, control, data = members[:3]
    if version.name != "debian-binary" or not control.name.startswith("control.tar"):
        raise ValueError("the members are not those of a deb")
    if not data.name.startswith("data.tar") or data.compression_suffix not in _DECOMPRESSOR_BY_SUFFIX:
        raise ValueError("the files are in an unknown format")
    return control, data


def _read_members(file: BinaryIO) -> Iterator[Member]:
    """Yield the members of an ar archive. Raise ValueError if the file is none, or is cut short."""
    if file.read(len(_AR_MAGIC)) != _AR_MAGIC:
        raise ValueError("it is no ar archive")
    archive_size = os.fstat(file.fileno()).st_size
    for _ in range(_MOST_MEMBERS):
        header = file.read(_AR_HEADER_BYTES)
        if not header:
            return
        name = header[_AR_NAME_FIELD].decode().rstrip(" /")
        member = Member(name, offset=file.tell(), size=int(header[_AR_SIZE_FIELD]))
        if member.size < 0 or member.offset + member.size > archive_size:
            raise ValueError("a member ends outside the archive")
        yield member
        file.seek(member.size + len(_padding_after(member.size)), os.SEEK_CUR)


def one_deb_per_package(debs: Sequence[Path]) -> list[Path]:
    """Return the debs without repeated copies. Fail the stage if two differ but are of one package.

    Only the later of those would be installed, and the other would pass untested.
    """
    debs_by_package: dict[str, Path] = {}
    for path in debs:
        package = _package_of(path)
        first = debs_by_package.setdefault(package, path)
        if first != path and not filecmp.cmp(first, path, shallow=False):
            both = f"{first.parent.name}/{first.name} and {path.parent.name}/{path.name}"
            raise StageFailed(
                f"{both} are both the package {package}, so only one of them can be installed",
                hint="Install them in separate stages, or give them different names.",
            )
    return list(debs_by_package.values())


def _package_of(path: Path) -> str:
    """Return the name under which dpkg would install a deb."""
    control = _read_control(path)
    if control is None:
        # By Debian's convention, the file is called NAME_VERSION_ARCHITECTURE.deb.
        return re.sub(r"_[0-9][^_]*_", ":", path.stem)
    package = control.get("Package", path.stem).strip()
    # Only such a package can be installed for several architectures at once.
    if control.get("Multi-Arch", "").strip() == "same":
        return f"{package}:{control['Architecture']}"
    return package


def _read_control(path: Path) -> Message | None:
    """Return the fields that describe a deb, or None if this machine cannot read them."""
    member, _data = control_and_data_members(path)
    with path.open("rb") as file:
        file.seek(member.offset)
        content = file.read(member.size)
    # tarfile reads every other compression itself.
    if member.compression_suffix == "zst" and shutil.which("zstd"):
        content = subprocess.run(["zstd", "--decompress"], input=content, capture_output=True, check=False).stdout
    with suppress(tarfile.TarError, EOFError), tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for entry in archive:
            control_file = archive.extractfile(entry) if entry.name in ("control", "./control") else None
            if control_file:
                return email.message_from_bytes(control_file.read())
    return None


def pack_tree(root: Path, name: str, tree: Tree, folder: Path, deadline: Deadline) -> Path:
    """Make a deb in `folder` that installs the contents of `root` at /, and return its path."""
    machine = platform.machine()
    architecture = _DEBIAN_ARCHITECTURES.get(machine, machine)
    path = folder / _file_name(name, tree, architecture)
    with files.replacing(path) as file:
        _write_description(file, name, tree, architecture)
        _write_data_member(file, root, deadline)
    return path


def repack_tree(packed: Path, name: str, tree: Tree, deadline: Deadline) -> Path:
    """Replace a deb that `pack_tree` made by one of the same files, but with this tree's version and relations.

    The new deb has the bytes that packing the files anew would give. Returns its path.
    """
    architecture = packed.stem.rpartition("_")[2]
    path = packed.with_name(_file_name(name, tree, architecture))
    data = data_member(packed)
    with packed.open("rb") as old_file, files.replacing(path) as file:
        _write_description(file, name, tree, architecture)
        old_file.seek(data.offset - _AR_HEADER_BYTES)
        files.copy_stream(old_file, file, deadline.check)
    if path != packed:
        packed.unlink()
    path.chmod(0o644)
    return path


def _package_name(name: str, tree: Tree) -> str:
    return tree.name or name.lower().replace("_", "-")


def _file_name(name: str, tree: Tree, architecture: str) -> str:
    version_without_epoch = tree.version.rpartition(":")[2]
    return f"{_package_name(name, tree)}_{version_without_epoch}_{architecture}.deb"


def _write_description(file: BinaryIO, name: str, tree: Tree, architecture: str) -> None:
    """Write all of a deb that comes before its files."""
    fields = {
        "Package": _package_name(name, tree),
        "Version": tree.version,
        "Architecture": architecture,
        "Maintainer": "ci-lib",
        "Depends": ", ".join(tree.depends),
        "Replaces": ", ".join(tree.replaces),
        "Conflicts": ", ".join(tree.conflicts),
        "Provides": ", ".join(tree.provides),
        "Description": f"{name}, packed by ci-lib from an install tree",
    }
    control = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    file.write(_AR_MAGIC)
    _write_member(file, "debian-binary", b"2.0\n")
    _write_member(file, "control.tar", _control_archive(control))


def _write_member(file: BinaryIO, name: str, content: bytes) -> None:
    file.write(_ar_header(name, len(content)))
    file.write(content)
    file.write(_padding_after(len(content)))


def _write_data_member(file: BinaryIO, root: Path, deadline: Deadline) -> None:
    # The size is known only after compressing, so the header is written twice.
    header_offset = file.tell()
    file.write(_ar_header("data.tar.gz", size=0))
    with (
        _InterruptibleGzip(file, deadline) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        archive.add(root, ".", recursive=False, filter=_normalise)
        # tarfile's own walk calls itself for each level, which fails in a deep tree.
        for entry in walking.walk(root, on_error=walking.raise_error):
            archive.add(root / entry.name, f"./{entry.name}", recursive=False, filter=_normalise)
    size = file.tell() - header_offset - _AR_HEADER_BYTES
    if size > _LARGEST_MEMBER_BYTES:
        raise StageFailed("the tree is over a deb's limit of 10 GB when compressed; split it")
    file.write(_padding_after(size))
    file.seek(header_offset)
    file.write(_ar_header("data.tar.gz", size))


def _ar_header(name: str, size: int) -> bytes:
    owner = 0
    group = 0
    mode = "100644"
    return f"{name:<16}{_FIXED_TIME:<12}{owner:<6}{group:<6}{mode:<8}{size:<10}`\n".encode()


def _padding_after(size: int) -> bytes:
    """Return what follows a member of this size, so that the next one starts at an even offset."""
    return b"\n" if size % 2 else b""


def _control_archive(control: str) -> bytes:
    control_files = {
        "control": control,
        # Without this trigger, a library in /usr/local/lib would not be found once it is installed.
        "triggers": "activate-noawait ldconfig\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, text in control_files.items():
            content = text.encode()
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(content)
            entry.mtime = _FIXED_TIME
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _normalise(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make the entry root's and readable by all, whoever built it and under whatever umask."""
    entry.uid = 0
    entry.gid = 0
    entry.uname = "root"
    entry.gname = "root"
    entry.mtime = _FIXED_TIME
    is_executable = entry.isdir() or entry.mode & stat.S_IXUSR
    entry.mode = 0o755 if is_executable else 0o644
    return entry


class _InterruptibleGzip(gzip.GzipFile):
    """Compresses into an open file, and checks a deadline at each write, since one large file can take minutes."""

    def __init__(self, file: BinaryIO, deadline: Deadline) -> None:
        super().__init__(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0)
        self._deadline = deadline

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._deadline.check()
        return super().write(data)
