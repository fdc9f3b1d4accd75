"""Copies a git repository into a snapshot, so that the copy needs no other repository, unless it is sparse."""

import os
import shutil
from pathlib import Path

from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import Cone
from ci_lib.system.git import Repository
from ci_lib.workspace import lfs
from ci_lib.workspace.alternates import alternates_of, borrow_objects, borrowed_folders
from ci_lib.workspace.copying import copy_if_present
from ci_lib.workspace.git_index import null_terminated, write_entries
from ci_lib.workspace.remotes import copy_needed_urls
from ci_lib.workspace.sparse import limit_to

# A copy keeps a file's size and time but not its inode. By default, git would take each file for edited.
_CONFIG = """\
[core]
\tcheckStat = minimal
\ttrustctime = false
[gc]
\tauto = 0
[submodule]
\tactive = .
"""
# Without the checkout's values of these, git would take files for edited that are just as it wrote them.
_CARRIED_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks)$"
# `git ls-files -t` starts with this the line of a file that a sparse checkout leaves out.
_SKIP_WORKTREE_TAG = "S"


def copy_repository(source: Repository, copy: Repository, deadline: Deadline, cone: Cone) -> list[str]:
    """Copy the history, the references and the index, but not the configuration, whose URLs may hold credentials.

    The checkout's files must be in the copy already. Returns the names of those that remain LFS pointers.
    """
    git_folder = copy.root / ".git"
    source_objects = copy.init_like(source)
    _copy_references(source, git_folder)
    _configure(source, copy)
    if cone.is_whole:
        _copy_objects(source_objects, git_folder / "objects", deadline)
    else:
        borrow_objects(copy.root, [source_objects, *borrowed_folders(source_objects)])
        _make_sparse(source, copy, cone)
    _copy_index(source, copy, cone)

    lfs_files = lfs.tracked_files(source, cone)
    pointers = []
    if lfs_files:
        pointers = lfs.replace_pointers(source, copy.root, lfs_files)
        lfs.backdate(copy.root, lfs_files)
        copy = lfs.with_filter(copy)
    copy.try_run("update-index", "-q", "--refresh")
    # LFS's filter installs hooks, which would make git fail in an image that lacks git-lfs.
    shutil.rmtree(git_folder / "hooks", ignore_errors=True)
    copy_needed_urls(source, copy)
    return pointers


def _copy_objects(source: Path, target: Path, deadline: Deadline) -> None:
    # These are copies and not hard links, since through a link a stage could damage the user's own repository.
    loose_objects = source.glob("??/*")
    packs = source.glob("pack/pack-*")
    for path in [*loose_objects, *packs]:
        deadline.check()
        copy = target / path.relative_to(source)
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            copy_if_present(os.path.realpath(path), str(copy), deadline)
    for alternate in alternates_of(source):
        _copy_objects(alternate, target, deadline)


def _copy_references(source: Repository, git_folder: Path) -> None:
    references = source.run(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    if references:
        references += "\n"
    (git_folder / "packed-refs").write_bytes(os.fsencode(references))

    branch = source.branch()
    head = f"ref: refs/heads/{branch}" if branch else source.commit()
    (git_folder / "HEAD").write_bytes(os.fsencode(f"{head}\n"))


def _configure(source: Repository, copy: Repository) -> None:
    with (copy.root / ".git" / "config").open("a") as config:
        config.write(_CONFIG)
    for name, value in source.read_settings(_CARRIED_SETTINGS).items():
        copy.run("config", name, value)


def _make_sparse(source: Repository, copy: Repository, cone: Cone) -> None:
    """Give the copy an index that has the commit's files outside the cone. Those inside it are set afterwards."""
    limit_to(copy, cone)
    if not source.commit():
        return
    copy.run("read-tree", "-m", "HEAD")
    # Older releases of git mark the files that are left out only now.
    copy.try_run("sparse-checkout", "reapply")
    options = ["--cached", "--name-only", "--no-renames", "--diff-filter=D"]
    removed_names = source.run_null_separated("diff-index", *options, "HEAD", "--", *cone.pathspecs)
    if removed_names:
        copy.run("update-index", "--force-remove", "-z", "--stdin", stdin=null_terminated(removed_names))


def _copy_index(source: Repository, copy: Repository, cone: Cone) -> None:
    entries = []
    sparse_paths = []
    for line in source.run_null_separated("ls-files", "--stage", "-t", "--", *cone.pathspecs):
        tag, _, entry = line.partition(" ")
        entries.append(entry)
        if tag != _SKIP_WORKTREE_TAG:
            continue
        path = entry.partition("\t")[2]
        # On a file that is there, the mark would only hide an edit from the stage's git.
        if not os.path.lexists(f"{copy.root}/{path}"):
            sparse_paths.append(path)

    write_entries(copy, entries)
    if sparse_paths:
        copy.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=null_terminated(sparse_paths))
