"""Digests of the files of a stage's packages, taken before they are packed. A deb itself also holds times."""

import os
import stat
import tarfile
from pathlib import Path

from ci_lib.config.packages import RELATIONS, Debs, Tree
from ci_lib.impact.digests import digest_of, new_hash
from ci_lib.packages import deb
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles

# Python can read these. Any other deb counts by its own bytes.
_READABLE_SUFFIXES = ("", "gz", "xz", "bz2")


def digest_of_package(source: Tree | Debs | list[str], workspace_files: WorkspaceFiles, deadline: Deadline) -> str:
    root = workspace_files.root
    if isinstance(source, Tree):
        names = workspace_files.files_of_tree(source.tree)
        relations = source.model_dump(include=set(RELATIONS))
        return digest_of(relations, [(name, _digest_of_file(root / name, deadline)) for name in names])
    patterns = source.debs if isinstance(source, Debs) else source
    return digest_of(
        sorted(_digest_of_deb(root / name, deadline) for name in workspace_files.written_by_stage(patterns))
    )


def _digest_of_file(path: Path, deadline: Deadline) -> object:
    if path.is_symlink():
        return os.readlink(path)
    status = path.stat()
    content = files.sha256_of(path, deadline.check) if stat.S_ISREG(status.st_mode) else None
    return content, bool(status.st_mode & stat.S_IXUSR)


def _digest_of_deb(path: Path, deadline: Deadline) -> str:
    members = deb.control_and_data_members(path)
    if any(member.compression_suffix not in _READABLE_SUFFIXES for member in members):
        return files.sha256_of(path, deadline.check)
    entries = []
    with path.open("rb") as file:
        for member in members:
            file.seek(member.offset)
            with tarfile.open(fileobj=file, mode=f"r|{member.compression_suffix}") as archive:  # type: ignore[call-overload]
                entries += [_describe_entry(archive, entry, deadline) for entry in archive]
    return digest_of(sorted(entries))


def _describe_entry(archive: tarfile.TarFile, entry: tarfile.TarInfo, deadline: Deadline) -> tuple[str, int, str, str]:
    content_hash = new_hash()
    content = archive.extractfile(entry) if entry.isfile() else None
    if content and os.path.normpath(entry.name) == "control":
        # The version may hold the commit, and changes no file.
        lines = [line for line in content.read().splitlines() if not line.startswith(b"Version:")]
        content_hash.update(b"\n".join(lines))
    while content and (chunk := content.read(files.CHUNK)):
        deadline.check()
        content_hash.update(chunk)
    return entry.name, entry.mode, entry.linkname, content_hash.hexdigest()
