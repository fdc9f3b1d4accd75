"""Finds the files in which a checkout differs from a commit, whatever git has been told to overlook."""

import filecmp
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import GitError, Repository
from ci_lib.workspace.git_index import SUBMODULE_MODE, Index, null_terminated, write_entries

_THOROUGH_SETTINGS = {
    # git is to notice an edit that kept the file's size and time.
    "core.checkStat": "default",
    "core.trustctime": "true",
    # git is not to list a file that was only touched.
    "diff.autoRefreshIndex": "true",
    # The copy of the index must leave no file in the user's repository.
    "core.splitIndex": "false",
}
# In `git diff-index -z`, a change reads ":OLD_MODE NEW_MODE OLD_OBJECT NEW_OBJECT STATUS<null>PATH<null>".
_RAW_CHANGE = re.compile(r":(?P<old_mode>\d+) \d+ (?P<old_object>\w+) [^\0]*\0(?P<path>[^\0]*)\0")


def is_edited(repository: Repository, cone: Cone = WHOLE) -> bool:
    """Return whether the checkout's files are not those of its commit."""
    commit = repository.commit()
    return commit is None or bool(changed_paths(repository, commit, cone))


def changed_paths(repository: Repository, commit: str, cone: Cone = WHOLE) -> list[str]:
    """Return the paths that differ from the commit, with uncommitted and untracked ones, and those in submodules.

    A renamed file is there under both names. A path that ends in a slash is a nested repository, in which any file
    may have changed.
    """
    index = Index.of(repository, cone)
    untracked_paths = repository.run_null_separated("ls-files", "--others", "--exclude-standard", *cone.exclude_options)
    filtered_paths = filter(cone.has_file, _edits_that_a_filter_hides(repository))
    edited_paths = [*_changed_files(index, commit, cone), *filtered_paths]
    return sorted({*edited_paths, *untracked_paths, *_changes_of_submodules(index, commit, cone)})


def _changed_files(index: Index, commit: str, cone: Cone) -> list[str]:
    with _with_copy_of_index(index.repository) as repository:
        write_entries(repository, index.overlooked_entries())
        options = ["--name-only", "--no-renames", "--no-relative", "--no-ext-diff", "--ignore-submodules=all"]
        return repository.run_null_separated("diff", *options, commit, "--", *cone.pathspecs)


def _edits_that_a_filter_hides(repository: Repository) -> list[str]:
    """Return the files that are not as git would write them, although their clean filter may say so."""
    settings = repository.read_settings(r"^filter\..*\.(clean|process)$")
    filters = {name.removeprefix("filter.").rpartition(".")[0] for name in settings}
    # Git LFS loses nothing. A pathspec can name only a filter with a plain name.
    pathspecs = [f":(attr:filter={name})" for name in filters - {"lfs"} if re.fullmatch(r"[\w-]+", name)]
    if not pathspecs:
        return []
    names = repository.run_null_separated("ls-files", "--", *pathspecs)
    names = [
        name for name in names if os.path.isfile(repository.root / name) and not os.path.islink(repository.root / name)
    ]
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        # A file that cannot be written, as during a merge, counts as edited.
        with suppress(GitError):
            repository.run("checkout-index", "-z", "--stdin", f"--prefix={folder}/", stdin=null_terminated(names))
        _same, different, missing = filecmp.cmpfiles(repository.root, folder, names, shallow=False)
    return [*different, *missing]


@contextmanager
def _with_copy_of_index(repository: Repository) -> Iterator[Repository]:
    """Yield the repository with thorough settings, and with an index that may be written to."""
    settings = dict(_THOROUGH_SETTINGS)
    if _keeps_file_modes(repository):
        settings["core.fileMode"] = "true"
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        copy = Path(folder, "index")
        # The copy keeps the index's time, since git distrusts the entries of files that are no older than that.
        with suppress(FileNotFoundError):
            shutil.copy2(repository.git_path("index"), copy)
        yield repository.configured(settings, variables={"GIT_INDEX_FILE": str(copy)})


def _keeps_file_modes(repository: Repository) -> bool:
    """Return False for a file system that shows every file as executable, as a Windows drive does."""
    return not repository.git_path("config").stat().st_mode & stat.S_IXUSR


def _changes_of_submodules(index: Index, commit: str, cone: Cone) -> Iterator[str]:
    repository = index.repository
    new_commits = index.submodule_commits()
    # A submodule that the commit lacks has None here.
    old_commits: dict[str, str | None] = dict(new_commits)
    options = ["-z", "--cached", "--ignore-submodules=none"]
    raw_changes = repository.run("diff-index", *options, commit, "--", *cone.pathspecs)
    for change in _RAW_CHANGE.finditer(raw_changes):
        if change["old_mode"] == SUBMODULE_MODE:
            old_commits[change["path"]] = change["old_object"]
        elif change["path"] in new_commits:
            old_commits[change["path"]] = None

    for path, old_commit in old_commits.items():
        inner_paths = _changes_inside(repository.nested(path), old_commit, new_commits.get(path))
        if inner_paths is None:
            yield f"{path}/"
        elif inner_paths:
            yield from (f"{path}/{inner_path}" for inner_path in inner_paths)
        elif old_commit != new_commits[path]:
            # The submodule has moved to a commit that has the same files.
            yield path


def _changes_inside(submodule: Repository, old_commit: str | None, new_commit: str | None) -> list[str] | None:
    """Return the paths that changed in a submodule, or None if they cannot be known."""
    if old_commit is None or new_commit is None:
        return None
    if submodule.root.is_symlink() or not submodule.root.is_dir():
        return None
    has_moved = old_commit != new_commit
    if not submodule.exists:
        return None if has_moved else []
    if has_moved and submodule.commit() != new_commit:
        # The files on disk are not yet those of the new commit, and a stage may fetch these.
        return None
    if not submodule.commit(old_commit):
        return None
    return changed_paths(submodule, old_commit)
