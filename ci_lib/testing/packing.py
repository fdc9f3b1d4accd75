"""Works out which files a build's tests need, and lays them out for a deb. See `package`."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from pydantic import JsonValue

from ci_lib.config.packages import CTestFolder
from ci_lib.config.root_paths import Root
from ci_lib.errors import StageFailed
from ci_lib.packages import relocation
from ci_lib.results.impact import Impact
from ci_lib.runtime.base import Session
from ci_lib.system import files, globs, walking
from ci_lib.system.cancellation import Deadline
from ci_lib.testing import package
from ci_lib.testing.ctest_configuration import for_configuration
from ci_lib.testing.ctest_listing import HINT_OF_OPTION, Manifest, list_folder
from ci_lib.testing.launcher import REPORT, Launcher
from ci_lib.testing.queries import ask
from ci_lib.workspace.folder import StageFolder

# No test needs these, unless it runs the build tool on the build folder.
_INTERMEDIATES = ("CMakeFiles", ".ninja_deps", ".ninja_log")
# No test needs these at all.
_LEFTOVERS = (".git", "_CPack_Packages")
_BUILD_TOOLS = ("make", "gmake", "ninja")
_CMAKE_BUILD_OPTIONS = ("--build", "--install")
# Where a path ends within an argument, a variable's value or a list of folders.
_REST_OF_PATH = r"/[^\0\n:;,\"']*"


@dataclass(frozen=True)
class ListedTests:
    """What only the building stage's session can tell of a package's tests."""

    source: CTestFolder
    contents: package.Contents
    # The files and folders that the tests' commands, properties and libraries name, relative to the workspace.
    named_paths: frozenset[str]

    def with_impact(self, impact: Impact) -> "ListedTests":
        manifest = self.contents.manifest.model_copy(update={"impact": impact})
        return replace(self, contents=self.contents.model_copy(update={"manifest": manifest}))


def list_tests(name: str, source: CTestFolder, session: Session, launcher: Launcher) -> ListedTests:
    workspace = session.path(session.stage_folder.workspace)
    workspace_paths = [workspace] if session.image else relocation.paths_of_workspace(session.stage_folder)
    folder = os.path.normpath(f"{workspace}/{source.ctest}")
    arguments = ["--build-config", source.config] if source.config else []
    manifest = list_folder(launcher, folder, arguments, f"package {name}")
    if not manifest.entries:
        written_folder = Root(session.stage_folder.project_root).as_written(source.ctest)
        raise StageFailed(f"package {name}: CTest knows no test in {written_folder}", hint=HINT_OF_OPTION)

    def is_file(path: str) -> bool:
        return (session.stage_folder.workspace / os.path.relpath(path, workspace)).is_file()

    manifest = for_configuration(manifest, source.config, is_file, f"package {name}")
    texts = [*_texts_of(manifest), *_libraries_of(manifest, workspace_paths, launcher)]
    contents = package.Contents(workspace_paths=tuple(workspace_paths), manifest=manifest)
    return ListedTests(source, contents, frozenset(_paths_in(texts, workspace_paths)))


def _texts_of(manifest: Manifest) -> Iterator[str]:
    """Yield every text in which a test may name a file. A relative path is also given from the working directory."""
    for entry in manifest.entries:
        working_directory = manifest.working_directory(entry)
        for text in (*entry.command, *_strings_in(list(entry.properties.values()))):
            yield text
            if text and not text.startswith(("/", "-")):
                yield f"{working_directory}/{text}"


def _strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)


def _libraries_of(manifest: Manifest, workspace_paths: Sequence[str], launcher: Launcher) -> list[str]:
    """Return the folder of each shared library that the tests' programs load."""
    paths = {os.path.join(manifest.working_directory(entry), entry.command[0]) for entry in manifest.entries}
    programs = [path for path in paths if path.startswith(tuple(workspace_paths))]
    if not programs:
        return []
    script = f'for program in {shlex.join(sorted(programs))}; do [[ -f $program ]] && ldd "$program"; done >{REPORT}'
    listing = os.fsdecode(ask(launcher, script).report)
    return [os.path.dirname(library) for library in set(re.findall(r"=> (/.*) \(0x", listing))]


def _paths_in(texts: Sequence[str], workspace_paths: Sequence[str]) -> Iterator[str]:
    pattern = re.compile(f"(?:{'|'.join(map(re.escape, workspace_paths))})({_REST_OF_PATH})")
    for text in set(texts):
        for path in pattern.findall(text):
            # In a shell's command line a space ends the path, and in an argument of its own it does not.
            for spelling in (path, path.partition(" ")[0]):
                yield os.path.normpath(spelling.lstrip("/") or ".")


def lay_out(name: str, listed: ListedTests, stage_folder: StageFolder, snapshot: Path, deadline: Deadline) -> Path:
    """Make the folder that becomes / in the package's deb, and return it. No process of the stage may be left."""
    workspace = stage_folder.workspace
    root = stage_folder.root / "laid-out" / name
    folder = root / package.folder_in_deb(name)
    files.write_text(folder / package.CONTENTS_FILE, listed.contents.model_dump_json())

    for entry in _needed_entries(name, listed, stage_folder):
        deadline.check()
        path = workspace / entry.name
        target = folder / package.FILES_FOLDER / entry.name
        if entry.is_folder:
            files.make_folders(target)
        elif not entry.is_special and not _came_with_checkout(path, snapshot / entry.name):
            files.make_folders(target.parent)
            if path.is_symlink():
                link = relocation.portable_link_target(os.readlink(path), entry.name, listed.contents.workspace_paths)
                target.symlink_to(link)
            else:
                files.link_or_copy(path, target)
    return root


def _needed_entries(name: str, listed: ListedTests, stage_folder: StageFolder) -> list[walking.Entry]:
    """Return the build folder, whatever else the tests name, and what `files` adds, less what `files` takes out.

    A program may open any file of the build folder without naming it anywhere, so all of them go along.
    """
    workspace = stage_folder.workspace
    build_folder = os.path.normpath(listed.source.ctest)
    left_out_names = _LEFTOVERS if _runs_build_tool(listed.contents.manifest) else (*_LEFTOVERS, *_INTERMEDIATES)
    ctest_logs = os.path.normpath(f"{build_folder}/Testing/Temporary")

    def is_left_out(path: str) -> bool:
        return os.path.basename(path) in left_out_names or path == ctest_logs

    entries: dict[str, walking.Entry] = {}
    # A test that names the whole source tree means the sources, and not every other build in it.
    named_paths = [path for path in listed.named_paths if not PurePosixPath(build_folder).is_relative_to(path)]
    other_paths = [path for path in named_paths if not PurePosixPath(path).is_relative_to(build_folder)]
    for start in [build_folder, *other_paths]:
        entries |= {entry.name: entry for entry in _entries_at(workspace, start, is_left_out)}
    for path in named_paths:
        # A file that a test names is needed even if it lies among the intermediates.
        if os.path.isfile(workspace / path):
            entries |= {entry.name: entry for entry in _entries_at(workspace, path, is_left_out)}

    for pattern in listed.source.files:
        matches = globs.find(workspace, [pattern.removeprefix("!")])
        if pattern.startswith("!"):
            for match in matches:
                entries.pop(match, None)
        elif matches:
            entries |= {match: walking.entry_at(workspace, match) for match in matches}
        else:
            written_pattern = Root(stage_folder.project_root).as_written(pattern)
            raise StageFailed(f"package {name}: nothing matches {written_pattern}")
    return sorted(entries.values())


def _entries_at(workspace: Path, start: str, is_left_out: Callable[[str], bool]) -> Iterator[walking.Entry]:
    """Yield what is at or below a path, unless it is missing or a link puts it outside the workspace."""
    path = workspace / start
    if start == ".":
        yield from walking.walk(workspace, on_error=walking.raise_error, skip=is_left_out)
        return
    if not os.path.lexists(path) or not files.is_inside(path.parent, workspace):
        return
    name = os.path.relpath(path.parent.resolve() / path.name, workspace.resolve())
    entry = walking.entry_at(workspace, name)
    yield entry
    if entry.is_folder:
        yield from walking.walk(workspace, name, on_error=walking.raise_error, skip=is_left_out)
    elif path.is_symlink() and os.path.exists(path) and files.is_inside(path, workspace):
        target = os.path.relpath(path.resolve(), workspace.resolve())
        if target != ".":
            yield from _entries_at(workspace, target, is_left_out)


def _runs_build_tool(manifest: Manifest) -> bool:
    """Return whether a test may build or install the project itself, as one does that expects a compiler's error."""
    for entry in manifest.entries:
        # `ctest --build-and-test` names a build tool too, but runs it in a folder of its own.
        words = [] if "--build-and-test" in entry.command else " ".join(entry.command).split()
        if any(word in _CMAKE_BUILD_OPTIONS or os.path.basename(word) in _BUILD_TOOLS for word in words):
            return True
    return False


def _came_with_checkout(path: Path, original: Path) -> bool:
    """Return whether a file is as the checkout has it. The testing stage has its own copy of those."""
    try:
        original_status = original.lstat()
    except OSError:
        return False
    status = path.lstat()
    return (status.st_size, status.st_mtime_ns) == (original_status.st_size, original_status.st_mtime_ns)
