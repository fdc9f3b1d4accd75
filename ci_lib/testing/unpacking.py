"""Puts the files of a deb of CTest's tests into a workspace. See `package`."""

import tarfile
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from ci_lib.errors import StageFailed
from ci_lib.packages import deb
from ci_lib.packages.relocation import Relocation
from ci_lib.packages.unpacking import Unpacker
from ci_lib.system.cancellation import Deadline
from ci_lib.testing import ninja_logs, package
from ci_lib.testing.ctest_listing import Entry, Manifest
from ci_lib.workspace.folder import StageFolder


def unpack_tests(name: str, path: Path, stage_folder: StageFolder, workspace_path: str, deadline: Deadline) -> Manifest:
    """Unpack the deb at `path`, and return its tests. The stage's commands know the workspace as `workspace_path`."""
    folder = f"./{package.folder_in_deb(name)}"
    files_prefix = f"{folder}/{package.FILES_FOLDER}/"
    contents = None
    relocations: list[Relocation] = []
    # All files get one time, so that a build tool finds none of them older than another.
    unpacked_at = time.time_ns()

    def relocate(_entry: tarfile.TarInfo, file: Path) -> None:
        for relocation in relocations:
            relocation.in_file(file)
        ninja_logs.set_times(file, unpacked_at)

    with path.open("rb") as file:
        file.seek(deb.data_member(path).offset)
        with tarfile.open(fileobj=file, mode="r|gz") as archive:
            unpacker = Unpacker(archive, stage_folder.workspace, relocate, deadline)
            for entry in archive:
                deadline.check()
                if entry.name == f"{folder}/{package.CONTENTS_FILE}":
                    contents = _read_contents(name, archive, entry)
                    for earlier_path in contents.workspace_paths:
                        relocations.append(Relocation(stage_folder, earlier_path, workspace_path))
                elif entry.name.startswith(files_prefix):
                    entry.name = entry.name.removeprefix(files_prefix)
                    entry.linkname = entry.linkname.removeprefix(files_prefix) if entry.islnk() else entry.linkname
                    entry.pax_headers = {"mtime": f"{unpacked_at}e-9"}
                    unpacker.extract(entry)
    if contents is None:
        raise StageFailed(f"the package {name} holds no list of tests", hint="Build it again, with the key 'ctest'.")
    return _relocated(contents.manifest, relocations)


def _read_contents(name: str, archive: tarfile.TarFile, entry: tarfile.TarInfo) -> package.Contents:
    file = archive.extractfile(entry)
    contents = package.Contents.model_validate_json(file.read() if file else b"")
    if contents.format > package.FORMAT:
        raise StageFailed(f"the package {name} has format {contents.format}, which needs a later ci-lib")
    return contents


def _relocated(manifest: Manifest, relocations: Sequence[Relocation]) -> Manifest:
    def in_text(text: str) -> str:
        for relocation in relocations:
            text = relocation.in_text(text)
        return text

    def in_value(value: JsonValue) -> JsonValue:
        if isinstance(value, list):
            return [in_value(item) for item in value]
        return in_text(value) if isinstance(value, str) else value

    entries = []
    for entry in manifest.entries:
        properties = {name: in_value(value) for name, value in entry.properties.items()}
        entries.append(Entry(name=entry.name, command=tuple(map(in_text, entry.command)), properties=properties))
    return manifest.model_copy(update={"folder": in_text(manifest.folder), "entries": tuple(entries)})
