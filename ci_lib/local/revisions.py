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


@contextmanager
def borrowed_clone(repository: Repository) -> Iterator[Repository]:
    """An empty work tree that reads the checkout's objects, with its tags and its remote branches."""
    if not repository.exists:
        raise UsageError(f"{repository.root} is not a git repository")
    state = files.make_ignored_folder(repository.root / STATE_FOLDER)
    with tempfile.TemporaryDirectory(prefix="revision-", dir=state) as folder:
        clone = Repository(Path(folder), repository.deadline)
        objects = clone.init_like(repository)
        (clone.root / ".git/objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        tips = repository.run("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags", "refs/remotes")
        clone.run("update-ref", "--stdin", stdin=tips and f"{tips}\n")
        if origin := repository.try_run("config", "--get", "remote.origin.url"):
            is_relative = ":" not in origin and not origin.startswith("/")
            clone.run("config", "remote.origin.url", str(repository.root / origin) if is_relative else origin)
        yield clone


def fill_submodules(clone: Repository, repository: Repository) -> None:
    """Check out the submodules that the user's checkout has, at the commits that the clone wants."""
    for entry in clone.run_null_separated("ls-files", "--stage") if (clone.root / ".gitmodules").exists() else ():
        mode, commit, rest = entry.split(" ", 2)
        name = rest.partition("\t")[2]
        own, theirs = Repository(clone.root / name, clone.deadline), Repository(repository.root / name)
        if mode == "160000" and theirs.exists:
            own.run("clone", "--quiet", "--shared", "--no-checkout", "--", str(theirs.root), ".")
            if not own.commit(commit):
                raise UsageError(f"the submodule {name} lacks the commit {commit}; fetch it there first")
            own.run("checkout", "--quiet", "--detach", commit)
            fill_submodules(own, theirs)
