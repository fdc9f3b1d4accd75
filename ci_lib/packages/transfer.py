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
from ci_lib.runtime.base import Area
from ci_lib.system import files
from ci_lib.system.cancellation import Watch
from ci_lib.workspace.files import Products


def store_packages(
    job: Job, products: Products, area: Area, run: Path, watch: Watch
) -> dict[str, tuple[StoredFile, ...]]:
    """All of the stage's packages, or none."""
    found = {
        job.package_id(name): _debs(name, source, products, area, watch) for name, source in job.stage.packages.items()
    }
    try:
        return {
            name: tuple(_store(path, run, f"packages/{name}", watch) for path in debs) for name, debs in found.items()
        }
    except BaseException:
        for name in found:
            files.remove_tree(run / "packages" / name)
        raise


def _debs(name: str, source: list[str] | Tree, products: Products, area: Area, watch: Watch) -> list[Path]:
    if isinstance(source, Tree):
        root = area.workspace / source.tree
        if not files.is_inside(root, area.workspace) or not any(not p.is_dir() for p in root.glob("**/*")):
            raise StageFailed(f"package {name}: the tree {source.tree} is missing or holds no file")
        with _reading(f"package {name}", area.workspace):
            return [deb.pack_tree(root.resolve(), name, source, area.root / "packed" / name, watch)]
    by_name: dict[str, Path] = {}
    for pattern in source:
        if not pattern.startswith("!") and not products.made([pattern]):
            raise StageFailed(f"package {name}: {products.no_match([pattern])}")
    for path in (area.workspace / found for found in products.made(source)):
        deb.data_member(path)
        if not path.name.isprintable():
            raise StageFailed(f"package {name}: the name {path.name!a} is not printable UTF-8; rename the file")
        if by_name.setdefault(path.name, path) != path:
            raise StageFailed(f"package {name}: two files are named {path.name}; narrow the glob")
    if not by_name:
        raise StageFailed(f"package {name}: {products.no_match(source)}")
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


def _store(source: Path, run: Path, folder: str, watch: Watch) -> StoredFile:
    target = run / folder / source.name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        copy_file(source, target, watch)
    target.chmod(0o644)
    return _described(target, run, watch)


def copy_file(source: Path, target: Path, watch: Watch) -> None:
    with files.replacing(target) as file:
        for chunk in files.chunks(source):
            watch.check()
            file.write(chunk)
    target.chmod(0o644)


def _described(path: Path, run: Path, watch: Watch) -> StoredFile:
    sha256 = files.sha256_of(path, watch.check)
    return StoredFile(path=path.relative_to(run).as_posix(), sha256=sha256, size=path.stat().st_size)


def verified(stored: StoredFile, run: Path, watch: Watch) -> Path:
    path = run / stored.path
    if not files.is_inside(path, run) or not path.is_file():
        raise ServiceFault(f"{stored.path} did not arrive from the stage that made it")
    if _described(path, run, watch).sha256 != stored.sha256:
        raise ServiceFault(f"{stored.path} is damaged: its SHA-256 is not the one recorded when it was made")
    return path


def receive_packages(job: Job, ended: Mapping[str, StageResult], area: Area, run: Path, watch: Watch) -> list[Path]:
    """Place the packages that the job takes, and return the debs that it installs."""
    to_install = []
    for take in job.takes:
        producer = ended[take.producer]
        if producer.status.succeeded and not producer.packages.get(take.package):
            raise ServiceFault(f"the result of {take.producer} names no package {take.package}")
        for stored in producer.packages.get(take.package, ()):
            target = area.packages / take.folder / Path(stored.path).name
            target.parent.mkdir(exist_ok=True)
            target.parent.chmod(0o755)
            if take.install:
                files.link_or_copy(verified(stored, run, watch), target)
                to_install.append(target)
            else:  # no link: signing it in place would change the run's own copy
                copy_file(verified(stored, run, watch), target, watch)
    return to_install


def store_outputs(job: Job, products: Products, run: Path, watch: Watch) -> StoredFile | None:
    """One tar archive, since a stash would lose modes, links and some dot files."""
    if not job.stage.outputs:
        return None
    for pattern in job.stage.outputs:
        if not pattern.startswith("!") and not products.find([pattern], links=True):
            raise StageFailed(f"outputs: nothing matches {pattern}")
    path = run / "outputs" / job.id / "outputs.tar"
    with files.replacing(path) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name in products.find(job.stage.outputs, links=True):
            watch.check()
            archive.inodes.clear()  # type: ignore[attr-defined]  # so hard links are stored as files
            with _reading("outputs", products.root):
                archive.add(products.root / name, name, recursive=False)
    return _described(path, run, watch)


def restore_outputs(sources: Iterable[StageResult], workspace: Path, run: Path, watch: Watch) -> None:
    for stored in filter(None, (source.outputs for source in sources)):
        with tarfile.open(verified(stored, run, watch)) as archive:
            for entry in archive:
                _restore(archive, entry, workspace, watch)


def _restore(archive: tarfile.TarFile, entry: tarfile.TarInfo, workspace: Path, watch: Watch) -> None:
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
                watch.check()
                file.write(chunk)
        target.chmod(entry.mode & 0o777)
        os.utime(target, (entry.mtime, entry.mtime))
