"""Another revision of the checkout, in a folder of its own. The user's checkout and repository stay as they are."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.system import files
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.workspace import lfs, remotes
from ci_lib.workspace.alternates import borrow_objects
from ci_lib.workspace.git_index import Index
from ci_lib.workspace.snapshot import STATE_FOLDER
from ci_lib.workspace.sparse import limit_to


@contextmanager
def temporary_clone(repository: Repository, cone: Cone = WHOLE, parent: Path | None = None) -> Iterator[Repository]:
    """Yield a clone that has nothing checked out, and remove it afterwards.

    The clone reads the repository's objects where they are. It has the same tags, branches and origin.
    It will check out only the files of `cone`. It lies in `parent`, or else in the checkout's `.ci-lib`.
    """
    if not repository.exists:
        raise UsageError(f"{repository.root} is not a git repository", hint="Run this in a clone of the project.")
    parent = parent or files.make_ignored_folder(repository.root / STATE_FOLDER)
    with tempfile.TemporaryDirectory(prefix="revision-", dir=parent) as folder:
        clone = Repository(Path(folder), repository.deadline)
        _borrow_from(repository, clone)
        if not cone.is_whole:
            limit_to(clone, cone)
        yield clone


def _borrow_from(repository: Repository, clone: Repository) -> None:
    """Make an empty folder a clone that reads the repository's objects, and fetches from where that one does."""
    objects_folder = clone.init_like(repository)
    borrow_objects(clone.root, [objects_folder])
    _copy_references(repository, clone)
    if origin_url := remotes.remote_url(repository, "origin"):
        clone.run("config", "remote.origin.url", origin_url)
    remotes.add_promisors(clone, remotes.promisor_urls(repository))
    clone.run("config", "lfs.storage", str(lfs.storage_folder(repository).absolute()))


def _copy_references(repository: Repository, clone: Repository) -> None:
    kinds = ["refs/heads", "refs/tags", "refs/remotes"]
    commands = repository.run("for-each-ref", "--format=create %(refname) %(objectname)", *kinds)
    if commands:
        clone.run("update-ref", "--stdin", stdin=f"{commands}\n")


def check_out_submodules(clone: Repository, repository: Repository, cone: Cone = WHOLE) -> list[Path]:
    """Check out in the clone each submodule that the user's checkout has, at the commit that the clone names.

    Returns the folders of the others, which stay empty.
    """
    empty_folders = []
    for path, commit in Index.of(clone, cone).submodule_commits().items():
        if not cone.reaches_into(path):
            continue
        users_submodule = repository.nested(path)
        if not users_submodule.exists:
            empty_folders.append(clone.root / path)
            continue
        submodule = clone.nested(path)
        _borrow_from(users_submodule, submodule)
        if not submodule.commit(commit):
            raise UsageError(f"the submodule {path} lacks the commit {commit}", hint="Fetch it there first.")
        submodule.run("checkout", "--quiet", "--detach", commit)
        empty_folders += check_out_submodules(submodule, users_submodule)
    return empty_folders
