"""Another revision of the checkout, in a folder of its own. The user's checkout and repository stay as they are."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.system import files
from ci_lib.system.git import Repository
from ci_lib.workspace.snapshot import STATE_FOLDER

# The file mode by which git's index marks a submodule.
_SUBMODULE_MODE = "160000"


@contextmanager
def temporary_clone(repository: Repository) -> Iterator[Repository]:
    """Yield a clone that has nothing checked out, and remove it afterwards.

    The clone reads the repository's objects where they are. It has the same tags, remote branches and origin.
    """
    if not repository.exists:
        raise UsageError(f"{repository.root} is not a git repository", hint="Run this in a clone of the project.")
    state_folder = files.make_ignored_folder(repository.root / STATE_FOLDER)
    with tempfile.TemporaryDirectory(prefix="revision-", dir=state_folder) as folder:
        clone = Repository(Path(folder), repository.deadline)
        objects_folder = clone.init_like(repository)
        alternates_file = clone.root / ".git/objects/info/alternates"
        alternates_file.write_bytes(os.fsencode(objects_folder) + b"\n")
        _copy_tags_and_remote_branches(repository, clone)
        _copy_origin(repository, clone)
        yield clone


def _copy_tags_and_remote_branches(repository: Repository, clone: Repository) -> None:
    commands = repository.run("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags", "refs/remotes")
    if commands:
        clone.run("update-ref", "--stdin", stdin=f"{commands}\n")


def _copy_origin(repository: Repository, clone: Repository) -> None:
    origin_url = repository.try_run("config", "--get", "remote.origin.url")
    if not origin_url:
        return
    is_relative_path = ":" not in origin_url and not origin_url.startswith("/")
    if is_relative_path:
        origin_url = str(repository.root / origin_url)
    clone.run("config", "remote.origin.url", origin_url)


def check_out_submodules(clone: Repository, repository: Repository) -> None:
    """Check out in the clone each submodule that the user's checkout has, at the commit that the clone names."""
    for path, commit in _submodule_commits(clone).items():
        users_submodule = Repository(repository.root / path)
        if not users_submodule.exists:
            continue
        submodule = Repository(clone.root / path, clone.deadline)
        submodule.run("clone", "--quiet", "--shared", "--no-checkout", "--", str(users_submodule.root), ".")
        if not submodule.commit(commit):
            raise UsageError(f"the submodule {path} lacks the commit {commit}", hint="Fetch it there first.")
        submodule.run("checkout", "--quiet", "--detach", commit)
        check_out_submodules(submodule, users_submodule)


def _submodule_commits(repository: Repository) -> dict[str, str]:
    """Return the commit that the index names for each submodule, by the submodule's path."""
    if not (repository.root / ".gitmodules").exists():
        return {}
    commits = {}
    for entry in repository.run_null_separated("ls-files", "--stage"):
        # An entry reads "MODE OBJECT STAGE<tab>PATH".
        details, _, path = entry.partition("\t")
        mode, object_id, _ = details.split(" ")
        if mode == _SUBMODULE_MODE:
            commits[path] = object_id
    return commits
