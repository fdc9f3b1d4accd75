"""The git command line, for one work tree."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from ci_lib.errors import NodeFault
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

# A hook that calls ci-lib has these set, and they would redirect git away from the work tree.
LOCATION_VARIABLES = frozenset(
    {
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR",
        "GIT_OBJECT_DIRECTORY",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_PREFIX",
    }
)
# git must neither lock the user's index merely to refresh it, nor wait at a prompt for a password.
_UNATTENDED_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
# How long git has to clean up between SIGTERM and SIGKILL.
_CLEAN_UP_SECONDS = 1


class GitError(NodeFault):
    """git refused, or is not installed."""


class _Output(NamedTuple):
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Repository:
    """Runs git in the work tree at `root`. The deadline can cut any command short."""

    root: Path
    deadline: Deadline = field(default_factory=Deadline, compare=False)

    @property
    def exists(self) -> bool:
        """Whether `root` is the top of a git work tree."""
        return (self.root / ".git").exists()

    def run(
        self, *arguments: str, stdin: str = "", variables: Mapping[str, str] | None = None, seconds: float | None = None
    ) -> str:
        """Run git, and return its output without the last newline.

        Raises GitError if git fails, or takes longer than `seconds`.
        """
        subcommand = arguments[0]
        try:
            process = self._start(arguments, stdin, _environment(variables or {}))
        except FileNotFoundError as error:
            raise GitError(f"cannot run git in {self.root}: {error}. Is git installed?") from error
        output = self._wait_for_output(process, seconds)
        if output is None:
            raise GitError(f"git {subcommand} gave no answer within {seconds} seconds")
        if process.returncode != 0:
            error_output = output.stderr or output.stdout
            message = error_output.decode(errors="replace").strip()
            raise GitError(f"git {subcommand} failed in {self.root}: {message}")
        return os.fsdecode(output.stdout).removesuffix("\n")

    def try_run(self, *arguments: str, seconds: float | None = None) -> str | None:
        """Run git and return its output, or None if it fails. This suits a question that may have no answer."""
        try:
            return self.run(*arguments, seconds=seconds)
        except GitError:
            return None

    def run_null_separated(self, *arguments: str) -> list[str]:
        """Run a command that lists paths, and return them. With `-z`, git prints every path as it is, unquoted."""
        subcommand, *options = arguments
        output = self.run(subcommand, "-z", *options)
        # Every item ends in a NUL, so the last piece is empty.
        return output.split("\0")[:-1]

    def init_like(self, source: "Repository") -> Path:
        """Start an empty repository that can hold the objects of `source`, and return the folder that has them."""
        answer = source.run("rev-parse", "--git-common-dir", "--show-object-format")
        common_dir, object_format = answer.rsplit("\n", 1)
        source_git_folder = (source.root / common_dir).resolve()
        self.run(
            "init",
            "--quiet",
            "--template=",
            f"--object-format={object_format}",
            variables={"GIT_DEFAULT_REF_FORMAT": "files"},
        )
        # A shallow clone lists here the commits whose parents it lacks. Without the list, its history looks damaged.
        shallow_list = source_git_folder / "shallow"
        if shallow_list.exists():
            shutil.copy(shallow_list, self.root / ".git")
        return source_git_folder / "objects"

    def commit(self, revision: str = "HEAD") -> str | None:
        """Return the hash of the commit that `revision` names, or None if it names none."""
        return self.try_run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def tree(self) -> str | None:
        """Return the hash of HEAD's tree, or None if nothing is committed."""
        return self.try_run("rev-parse", "--verify", "--quiet", "HEAD^{tree}")

    def branch(self) -> str | None:
        """Return the name of the current branch, or None if HEAD is detached."""
        reference = self.try_run("symbolic-ref", "--quiet", "HEAD")
        if reference is None:
            return None
        return reference.removeprefix("refs/heads/")

    def is_edited(self) -> bool:
        """Return whether the work tree has uncommitted changes or untracked files."""
        status = self.run("status", "--porcelain", "--untracked-files=normal")
        return status != ""

    def fork_point(self, branch: str) -> str | None:
        """Return the commit at which HEAD left `branch`: the later one, if the local and the remote branch differ."""
        local_and_remote = [f"refs/heads/{branch}", f"refs/remotes/*/{branch}"]
        tips = self.run("for-each-ref", "--format=%(objectname)", *local_and_remote).split()
        if not tips:
            return None
        return self.try_run("merge-base", "HEAD", *tips)

    def changed_since(self, commit: str) -> list[str]:
        """Return the paths that changed, with uncommitted and untracked ones, and both names of a renamed file."""
        tracked = self.run_null_separated("diff", "--name-only", "--no-renames", "--no-ext-diff", commit, "--")
        untracked = self.run_null_separated("ls-files", "--others", "--exclude-standard")
        return sorted({*tracked, *untracked})

    def _start(self, arguments: Sequence[str], stdin: str, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        with _open_input_file(stdin) as input_file:
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self.root,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                # Ctrl-C must reach only ci-lib, which then stops git itself and cleans up.
                start_new_session=True,
            )

    def _wait_for_output(self, process: "subprocess.Popen[bytes]", seconds: float | None) -> _Output | None:
        """Return what the process printed, or None if it took longer than `seconds`. It has ended either way."""
        started_at = time.monotonic()
        with process:
            try:
                while seconds is None or time.monotonic() - started_at < seconds:
                    with suppress(subprocess.TimeoutExpired):
                        stdout, stderr = process.communicate(timeout=POLL_SECONDS)
                        return _Output(stdout, stderr)
                    self.deadline.check()
                return None
            finally:
                if process.returncode is None:
                    _end_process_group(process)


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    return {**inherited, **_UNATTENDED_VARIABLES, **variables}


@contextmanager
def _open_input_file(text: str) -> Iterator[IO[bytes]]:
    """Open a file that holds `text`, to be a process's standard input."""
    if not text:
        with open(os.devnull, "rb") as empty_file:
            yield empty_file
        return
    # A pipe would not do, since `communicate` does not resume writing its input after a timeout.
    with tempfile.TemporaryFile() as input_file:
        input_file.write(os.fsencode(text))
        input_file.seek(0)
        yield input_file


def _end_process_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        # SIGTERM comes first, because git removes its lock files on it.
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(_CLEAN_UP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


def find_checkout(file: Path) -> Path:
    """Return the work tree that holds `file`, or the file's own folder if that is outside git or ignored by it."""
    folder = file.absolute().parent.resolve()
    work_tree = _enclosing_work_tree(folder)
    if work_tree is None or work_tree == folder:
        return folder
    is_ignored = Repository(work_tree).try_run("check-ignore", str(folder)) is not None
    if is_ignored:
        return folder
    return work_tree


def _enclosing_work_tree(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if Repository(candidate).exists:
            return candidate
    return None
