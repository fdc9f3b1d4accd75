"""The snapshot of a checkout: which files belong in it, taking it, and making a workspace from it.

A snapshot stands alone. It has the checkout's files as they are on disk, and a repository that needs no other.
A sparse one has only some folders, and reads the history where it is, since a monorepo's may have gigabytes.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from ci_lib.system import files, walking
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.system.wording import plural
from ci_lib.workspace.copying import copy_if_present, copy_with_metadata
from ci_lib.workspace.git_copy import copy_repository

# ci-lib keeps its runs in this folder of the checkout, so its files are never sources.
STATE_FOLDER = ".ci-lib"


def source_files(repository: Repository, under: str | None = None, cone: Cone = WHOLE) -> list[str]:
    """Return the names of the tracked and the unignored files, or only of those at or under one path.

    git lists a nested repository by its folder, and lists nothing inside it.
    """
    arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    if under is not None:
        arguments += ["--", f":(literal){under}"]
    else:
        arguments += [*cone.exclude_options, "--", *cone.pathspecs]
    if repository.exists:
        listing = repository.run(*arguments)
    else:
        listing = _run_with_empty_repository(repository, arguments)
    # A file with a merge conflict is listed once for each side.
    names = dict.fromkeys(listing.split("\0")[:-1])
    return [name for name in names if not is_in_state_folder(name)]


def is_in_state_folder(name: str) -> bool:
    return name.partition("/")[0] == STATE_FOLDER


def _run_with_empty_repository(folder: Repository, arguments: list[str]) -> str:
    """Run git in a folder that is no repository. Such a folder may still have a .gitignore, which must count."""
    with tempfile.TemporaryDirectory() as git_folder:
        Repository(Path(git_folder)).run("init", "--quiet", "--bare", "--template=")
        return folder.run(*arguments, variables={"GIT_DIR": git_folder, "GIT_WORK_TREE": str(folder.root)})


def files_in_snapshot(root: Path, under: Path, deadline: Deadline) -> Iterator[Path]:
    """Yield the files at or under a path that a snapshot of `root` would hold, with those of nested repositories."""
    if not under.is_relative_to(root):
        return
    listed_path = _outermost_nested_repository(root, under) or under
    for name in source_files(Repository(root, deadline), listed_path.relative_to(root).as_posix()):
        deadline.check()
        path = root / name
        if _is_reached_through_link(path.parent):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and Repository(path).exists:
            nested_under = under if under.is_relative_to(path) else path
            yield from files_in_snapshot(path, nested_under, deadline)


def _outermost_nested_repository(root: Path, path: Path) -> Path | None:
    """Return the first repository on the way down from `root` to `path`, if there is one."""
    for folder in [*reversed(path.parents), path]:
        if root in folder.parents and folder.is_dir() and Repository(folder).exists:
            return folder
    return None


def _is_reached_through_link(folder: Path) -> bool:
    """Return whether a symbolic link has replaced the folder, or one above it.

    git then lists the link itself, beside the files that it still tracks in the folder, which are gone.
    """
    return folder.resolve() != folder


def take_snapshot(
    checkout: Path, target: Path, deadline: Deadline, warn: Callable[[str], None] | None = None, cone: Cone = WHOLE
) -> None:
    """Copy the tracked and the unignored files, and the repository. Do the same for each nested repository."""
    target = target.resolve()
    pointers = _copy_checkout(checkout, target, deadline, cone)
    if pointers and warn:
        example = pointers[0].relative_to(target)
        warn(
            f"the stages get Git LFS pointers in place of the data of {plural(len(pointers), 'file')}, such as "
            f"{example}. Run `git lfs pull` in the checkout, or for a Jenkins job `ci-lib jenkins sync`."
        )


def _copy_checkout(checkout: Path, target: Path, deadline: Deadline, cone: Cone = WHOLE) -> list[Path]:
    """Copy one repository and those inside it. Return the copies that are LFS pointers."""
    pointers = []
    checkout = checkout.resolve()
    repository = Repository(checkout, deadline)
    target.mkdir(parents=True, exist_ok=True)
    # Going folder by folder checks and makes each folder once, and not once for each of its files.
    for folder, names in groupby(source_files(repository, cone=cone), _folder_of):
        deadline.check()
        if _is_reached_through_link(checkout / folder):
            continue
        present_names = [name for name in names if os.path.lexists(f"{checkout}/{name}")]
        if present_names:
            files.make_folders(target / folder)
        is_above_cone = folder in cone.parents
        for name in present_names:
            if is_above_cone and _is_unwanted_submodule(checkout, name, cone):
                (target / name).mkdir()
            else:
                pointers += _copy_entry(f"{checkout}/{name}", f"{target}/{name}", deadline)
    if repository.exists:
        pointer_names = copy_repository(repository, Repository(target, deadline), deadline, cone)
        pointers += [target / name for name in pointer_names]
    return pointers


def _is_unwanted_submodule(checkout: Path, name: str, cone: Cone) -> bool:
    """Return whether this is a submodule beside the cone's folders, which git takes for one of the files there."""
    path = checkout / name
    return path.is_dir() and not path.is_symlink() and not cone.reaches_into(name.rstrip("/"))


def _folder_of(name: str) -> str:
    # The name of a nested repository ends in a slash.
    return os.path.dirname(name.rstrip("/"))


def _copy_entry(source: str, target: str, deadline: Deadline) -> list[Path]:
    """Copy a file or a nested repository. Return the LFS pointers in the latter."""
    if os.path.isfile(source) or os.path.islink(source):
        copy_if_present(source, target, deadline)
    elif Repository(Path(source)).exists:
        return _copy_checkout(Path(source), Path(target), deadline)
    elif os.path.isdir(source):
        # This is a submodule that is not checked out.
        os.makedirs(target, exist_ok=True)
    return []


def copy_snapshot(snapshot: Path, target: Path, deadline: Deadline, *, share_objects: bool) -> None:
    """Make a workspace from the snapshot.

    With `share_objects`, git's objects are hard links to the snapshot's. They never change, so that is safe
    unless the workspace's files are given to another user.
    """
    target.mkdir()
    # `shutil.copytree` calls itself for each level, which fails in a deep tree.
    for entry in walking.walk(snapshot, on_error=walking.raise_error):
        deadline.check()
        source = f"{snapshot}/{entry.name}"
        destination = f"{target}/{entry.name}"
        if entry.is_folder:
            os.mkdir(destination)
        elif share_objects and "/.git/objects/" in f"/{entry.name}":
            files.link_or_copy(source, destination)
        else:
            copy_with_metadata(source, destination, deadline)
