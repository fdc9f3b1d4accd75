"""A copy of the checkout that stands alone: its files as they are now, and a repository that needs no other."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from ci_lib.errors import NodeFault
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository

STATE_FOLDER = ".ci-lib"
# Copies keep a file's size and time but not its inode, and git would take each one for edited.
_CONFIG = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n[submodule]\n\tactive = .\n"
# Without these, git would take files for edited that are as it wrote them.
_CARRIED_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks)$"


def take_snapshot(checkout: Path, target: Path, deadline: Deadline) -> None:
    """Copy the tracked and the unignored files. Submodules and other nested repositories get the same."""
    checkout = checkout.resolve()
    repository = Repository(checkout, deadline)
    target.mkdir(parents=True, exist_ok=True)
    for folder, names in groupby(source_files(repository), lambda name: os.path.dirname(name.rstrip("/"))):
        deadline.check()
        # A folder that has become a link is listed by itself.
        if (checkout / folder).resolve() == checkout / folder:
            _copy_entries(checkout, [name for name in names if os.path.lexists(f"{checkout}/{name}")], target, deadline)
    if repository.exists:
        _copy_repository(repository, Repository(target, deadline), deadline)


def source_files(repository: Repository) -> list[str]:
    arguments = "ls-files", "--cached", "--others", "--exclude-standard"
    if repository.exists:
        names = repository.run_null_separated(*arguments)
    else:  # a folder that is no repository may still have a .gitignore
        with tempfile.TemporaryDirectory() as empty:
            Repository(Path(empty)).run("init", "--quiet", "--bare", "--template=")
            variables = {"GIT_DIR": empty, "GIT_WORK_TREE": str(repository.root)}
            names = repository.run(*arguments, "-z", variables=variables).split("\0")[:-1]
    return [name for name in dict.fromkeys(names) if name.partition("/")[0] != STATE_FOLDER]


def _copy_entries(checkout: Path, names: list[str], target: Path, deadline: Deadline) -> None:
    """Those of one folder."""
    if names:
        (target / names[0]).parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        _copy_entry(f"{checkout}/{name}", f"{target}/{name}", deadline)


def _copy_entry(source: str, copy: str, deadline: Deadline) -> None:
    if os.path.isfile(source) or os.path.islink(source):
        _copy_if_there(source, copy, deadline)
    elif Repository(Path(source)).exists:
        take_snapshot(Path(source), Path(copy), deadline)
    elif os.path.isdir(source):  # a submodule that is not checked out
        os.makedirs(copy, exist_ok=True)


def _copy_if_there(source: str, copy: str, deadline: Deadline) -> None:
    """The checkout is in use: an editor's or git's own files come and go."""
    with suppress(FileNotFoundError):
        _copy_file(source, copy, deadline)


def _copy_file(source: str, copy: str, deadline: Deadline) -> None:
    """With its mode and time. For a small file, pathlib and `shutil.copy2` cost more than the copy itself."""
    deadline.check()
    found = os.lstat(source)
    if not stat.S_ISREG(found.st_mode):
        shutil.copy2(source, copy, follow_symlinks=False)
        return
    with open(source, "rb", buffering=0) as original, open(copy, "wb") as file:
        while chunk := original.read(files.CHUNK):
            deadline.check()
            file.write(chunk)
    os.chmod(copy, stat.S_IMODE(found.st_mode))
    os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))


def _copy_repository(source: Repository, copy: Repository, deadline: Deadline) -> None:
    """History, references and index; not the configuration, whose URLs may hold credentials."""
    new = copy.root / ".git"
    _copy_objects(copy.init_like(source), new / "objects", deadline)
    references = source.run(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    (new / "packed-refs").write_bytes(os.fsencode(references + "\n" if references else ""))
    branch = source.branch()
    (new / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n" if branch else f"{source.commit()}\n"))
    with (new / "config").open("a") as config:
        config.write(_CONFIG)
    for setting in (source.try_run("config", "--get-regexp", _CARRIED_SETTINGS) or "").splitlines():
        name, _, value = setting.partition(" ")
        copy.run("config", name, value or "true")
    _copy_index(source, copy)


def _copy_index(source: Repository, copy: Repository) -> None:
    entries = source.run_null_separated("ls-files", "--stage", "-t")
    copy.run("update-index", "-z", "--index-info", stdin="".join(f"{entry[2:]}\0" for entry in entries))
    if sparse := [entry.partition("\t")[2] for entry in entries if entry.startswith("S")]:
        copy.run("update-index", "--skip-worktree", "-z", "--stdin", stdin="\0".join(sparse) + "\0")
    copy.try_run("update-index", "-q", "--refresh")


def _copy_objects(source: Path, target: Path, deadline: Deadline) -> None:
    """Copies, not hard links: through a link, a stage could damage the user's own repository."""
    for path in [*source.glob("??/*"), *source.glob("pack/pack-*")]:
        deadline.check()
        copy = target / path.relative_to(source)
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            _copy_if_there(os.path.realpath(path), str(copy), deadline)
    alternates = source / "info" / "alternates"
    for line in os.fsdecode(alternates.read_bytes()).splitlines() if alternates.exists() else ():
        if line and not line.startswith("#"):
            _copy_objects(source / line, target, deadline)


def copy_snapshot(snapshot: Path, target: Path, deadline: Deadline, *, share_objects: bool) -> None:
    """A workspace from the snapshot. git's objects never change, so stages that keep their owner can share them."""

    def copy(source: str, destination: str) -> None:
        deadline.check()
        if share_objects and "/.git/objects/" in source[len(str(snapshot)) :]:
            files.link_or_copy(source, destination)
        else:
            _copy_file(source, destination, deadline)

    try:
        shutil.copytree(snapshot, target, symlinks=True, copy_function=copy)
    except shutil.Error as error:  # which lists every file, and has lost the error's number
        raise NodeFault(f"cannot make the workspace: {error.args[0][0][2]}") from error
