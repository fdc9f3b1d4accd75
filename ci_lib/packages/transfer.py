"""Packages and outputs: from the stage that makes them to the run's folder, and on to those that take them."""

import os
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ci_lib.config.model import Tree
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.packages import deb
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles
from ci_lib.workspace.folder import StageFolder


def store_packages(
    job: Job, workspace_files: WorkspaceFiles, stage_folder: StageFolder, run: Path, deadline: Deadline
) -> dict[str, tuple[StoredFile, ...]]:
    """All of the stage's packages, or none."""
    found = {
        job.package_id(name): _debs(name, source, workspace_files, stage_folder, deadline)
        for name, source in job.stage.packages.items()
    }
    try:
        return {
            name: tuple(_store(path, run, f"packages/{name}", deadline) for path in debs)
            for name, debs in found.items()
        }
    except BaseException:
        for name in found:
            files.remove_tree(run / "packages" / name)
        raise


def _debs(
    name: str, source: list[str] | Tree, workspace_files: WorkspaceFiles, stage_folder: StageFolder, deadline: Deadline
) -> list[Path]:
    if isinstance(source, Tree):
        root = stage_folder.workspace / source.tree
        if not files.is_inside(root, stage_folder.workspace) or not any(not p.is_dir() for p in root.glob("**/*")):
            raise StageFailed(f"package {name}: the tree {source.tree} is missing or holds no file")
        with _reading(f"package {name}", stage_folder.workspace):
            return [deb.pack_tree(root.resolve(), name, source, stage_folder.root / "packed" / name, deadline)]
    by_name: dict[str, Path] = {}
    for pattern in source:
        if not pattern.startswith("!") and not workspace_files.written_by_stage([pattern]):
            raise StageFailed(f"package {name}: {workspace_files.no_match([pattern])}")
    for path in (stage_folder.workspace / found for found in workspace_files.written_by_stage(source)):
        deb.data_member(path)
        if not path.name.isprintable():
            raise StageFailed(f"package {name}: the name {path.name!a} is not printable UTF-8; rename the file")
        if by_name.setdefault(path.name, path) != path:
            raise StageFailed(f"package {name}: two files are named {path.name}; narrow the glob")
    if not by_name:
        raise StageFailed(f"package {name}: {workspace_files.no_match(source)}")
    return list(by_name.values())


@contextmanager
def _reading(what: str, workspace: Path) -> Iterator[None]:
    """A file that the stage made unreadable would be so on any machine."""
    try:
        yield
    except PermissionError as error:
        if not error.filename or not files.is_inside(Path(error.filename), workspace):
            raise
        name = os.path.relpath(os.path.realpath(error.filename), workspace.resolve())
        raise StageFailed(f"{what}: {name} is not readable") from None


def _store(source: Path, run: Path, folder: str, deadline: Deadline) -> StoredFile:
    target = run / folder / source.name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        copy_file(source, target, deadline)
    target.chmod(0o644)
    return _described(target, run, deadline)


def copy_file(source: Path, target: Path, deadline: Deadline) -> None:
    with files.replacing(target) as file:
        for chunk in files.chunks(source):
            deadline.check()
            file.write(chunk)
    target.chmod(0o644)


def _described(path: Path, run: Path, deadline: Deadline) -> StoredFile:
    sha256 = files.sha256_of(path, deadline.check)
    return StoredFile(path=path.relative_to(run).as_posix(), sha256=sha256, size=path.stat().st_size)


def verified(stored: StoredFile, run: Path, deadline: Deadline) -> Path:
    path = run / stored.path
    if not files.is_inside(path, run) or not path.is_file():
        raise ServiceFault(f"{stored.path} did not arrive from the stage that made it")
    if _described(path, run, deadline).sha256 != stored.sha256:
        raise ServiceFault(f"{stored.path} is damaged: its SHA-256 is not the one recorded when it was made")
    return path


def receive_packages(
    job: Job, finished_stages: Mapping[str, StageResult], stage_folder: StageFolder, run: Path, deadline: Deadline
) -> list[Path]:
    """Place the packages that the job takes, and return the debs that it installs."""
    to_install = []
    for package_input in job.package_inputs:
        producer = finished_stages[package_input.producer]
        if producer.status.succeeded and not producer.packages.get(package_input.package):
            raise ServiceFault(f"the result of {package_input.producer} names no package {package_input.package}")
        for stored in producer.packages.get(package_input.package, ()):
            target = stage_folder.packages / package_input.folder / Path(stored.path).name
            target.parent.mkdir(exist_ok=True)
            target.parent.chmod(0o755)
            if package_input.install:
                files.link_or_copy(verified(stored, run, deadline), target)
                to_install.append(target)
            else:  # no link: signing it in place would change the run's own copy
                copy_file(verified(stored, run, deadline), target, deadline)
    return to_install


def store_outputs(job: Job, workspace_files: WorkspaceFiles, run: Path, deadline: Deadline) -> StoredFile | None:
    """One tar archive, since a stash would lose modes, links and some dot files."""
    if not job.stage.outputs:
        return None
    for pattern in job.stage.outputs:
        if not pattern.startswith("!") and not workspace_files.find([pattern], links=True):
            raise StageFailed(f"outputs: nothing matches {pattern}")
    path = run / "outputs" / job.id / "outputs.tar"
    with files.replacing(path) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name in workspace_files.find(job.stage.outputs, links=True):
            deadline.check()
            archive.inodes.clear()  # type: ignore[attr-defined]  # so hard links are stored as files
            with _reading("outputs", workspace_files.root):
                archive.add(workspace_files.root / name, name, recursive=False)
    return _described(path, run, deadline)


def restore_outputs(sources: Iterable[StageResult], workspace: Path, run: Path, deadline: Deadline) -> None:
    for stored in filter(None, (source.outputs for source in sources)):
        with tarfile.open(verified(stored, run, deadline)) as archive:
            for entry in archive:
                _restore(archive, entry, workspace, deadline)


def _restore(archive: tarfile.TarFile, entry: tarfile.TarInfo, workspace: Path, deadline: Deadline) -> None:
    target = workspace / entry.name
    if target.name == ".." or not files.is_inside(target.parent, workspace):
        raise StageFailed(f"the output {entry.name} would land outside the workspace")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise StageFailed(f"the output {entry.name} lies under what is a file in the checkout") from None
    files.remove_tree(target)
    if entry.issym():
        target.symlink_to(entry.linkname)
    elif content := archive.extractfile(entry):
        with content, target.open("xb") as file:
            while chunk := content.read(files.CHUNK):
                deadline.check()
                file.write(chunk)
        target.chmod(entry.mode & 0o777)
        os.utime(target, (entry.mtime, entry.mtime))
