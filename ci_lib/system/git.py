"""The git command line, for one work tree."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from ci_lib.errors import NodeFault, SetupFault
from ci_lib.system.cancellation import POLL_SECONDS, Deadline, format_seconds
from ci_lib.system.sickness import shows_sick_machine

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
_WITHHELD_VARIABLES = LOCATION_VARIABLES | {
    # These change what a path on the command line means.
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    # This names a program that asks for a password in a window.
    "SSH_ASKPASS",
}
_FIXED_VARIABLES = {
    # git must not lock the user's index merely to refresh it.
    "GIT_OPTIONAL_LOCKS": "0",
    # Neither git, nor ssh, nor Git Credential Manager may wait for someone to type a password.
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    # A commit is what its hash says, as it is on every other machine.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": "",
}
_FIXED_SETTINGS = {
    # Under other values of these, git would believe that a file is unchanged without looking at it.
    "core.fsmonitor": "",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    # A new Kernel.h would be taken for the tracked kernel.h.
    "core.ignoreCase": "false",
    # A hook could edit the files that git has just checked out.
    "core.hooksPath": os.devnull,
}
# A project's own repository goes by one of these names. Any other remote may be a colleague's fork.
_USUAL_REMOTES = ("upstream", "origin")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
# The limit of a command that has none of its own. Checking out a large repository can take many minutes.
_DEFAULT_SECONDS = 3600
# How long git has to clean up between SIGTERM and SIGKILL.
_CLEAN_UP_SECONDS = 1


class GitError(NodeFault):
    """git did not do what it was asked."""


class GitRefused(GitError, SetupFault):
    """git is not installed, or refused for a reason that says nothing about the machine's health."""


class _Output(NamedTuple):
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Repository:
    """Runs git in the work tree at `root`. The deadline can cut any command short."""

    root: Path
    deadline: Deadline = field(default_factory=Deadline, compare=False)
    # Every command gets these settings, which override the user's, and these variables.
    settings: Mapping[str, str] = field(default_factory=dict, compare=False)
    variables: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def exists(self) -> bool:
        """Whether `root` is the top of a git work tree."""
        return (self.root / ".git").exists()

    def nested(self, path: str) -> "Repository":
        """Return the repository in a folder of this one. It may not exist."""
        return Repository(self.root / path, self.deadline)

    def configured(self, settings: Mapping[str, str], variables: Mapping[str, str] | None = None) -> "Repository":
        """Return the same repository, with more settings and variables for each command."""
        return replace(self, settings={**self.settings, **settings}, variables={**self.variables, **(variables or {})})

    def run(
        self,
        *arguments: str,
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
        seconds: float = _DEFAULT_SECONDS,
        other_good_status: int | None = None,
    ) -> str:
        """Run git, and return its output without the last newline.

        Raises GitError if git takes longer than `seconds`, or exits with neither 0 nor `other_good_status`.
        """
        subcommand = arguments[0]
        try:
            process = self._start(arguments, stdin, _environment({**self.variables, **(variables or {})}))
        except FileNotFoundError as error:
            raise GitRefused(f"cannot run git in {self.root}: {error}. Is git installed?") from error
        output = self._wait_for_output(process, seconds)
        if output is None:
            raise GitError(f"git {subcommand} gave no answer within {format_seconds(seconds)} in {self.root}")
        if process.returncode not in (0, other_good_status):
            error_output = output.stderr or output.stdout
            message = _LOGIN_IN_URL.sub("", error_output.decode(errors="replace").strip())
            error_class = GitError if shows_sick_machine(message) else GitRefused
            raise error_class(f"git {subcommand} failed in {self.root}: {message}")
        return os.fsdecode(output.stdout).removesuffix("\n")

    def try_run(self, *arguments: str, seconds: float = _DEFAULT_SECONDS) -> str | None:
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

    def read_settings(self, pattern: str) -> dict[str, str]:
        """Return the settings whose names match a regular expression. One that has no value is "true", as to git."""
        listing = self.try_run("config", "--null", "--get-regexp", pattern) or ""
        settings = {}
        for setting in listing.split("\0")[:-1]:
            name, separator, value = setting.partition("\n")
            settings[name] = value if separator else "true"
        return settings

    def is_enabled(self, setting: str) -> bool:
        return self.try_run("config", "--type=bool", "--get", setting) == "true"

    def is_shallow(self) -> bool:
        return self.run("rev-parse", "--is-shallow-repository") == "true"

    def git_path(self, name: str) -> Path:
        """Return where git keeps one of its own files, which is not in `.git` for a submodule or a linked worktree."""
        return self.root / self.run("rev-parse", "--git-path", name)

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

    def checked_out_tag(self) -> str | None:
        """Return the tag by whose name HEAD's commit was checked out, if it was."""
        # After a checkout, the reflog's last line reads "checkout: moving from OLD to NEW".
        last_move = self.try_run("log", "--walk-reflogs", "--max-count=1", "--no-show-signature", "--format=%gs") or ""
        checked_out_name = last_move.rpartition(" ")[2].removeprefix("refs/").removeprefix("tags/")
        tag = self.try_run("show-ref", "--verify", "--hash", f"refs/tags/{checked_out_name}")
        if tag and self.commit(tag) == self.commit():
            return checked_out_name
        return None

    def any_tag(self) -> str | None:
        """Return a tag of HEAD's commit, if it has any."""
        return self.try_run("describe", "--tags", "--exact-match", "HEAD")

    def has_branch(self, branch: str) -> bool:
        """Return whether the repository knows a local or a remote branch of that name."""
        return bool(self._tips_of(branch))

    def fork_point(self, branch: str) -> str | None:
        """Return the commit at which HEAD left `branch`: the later one, if the local and the remote branch differ."""
        tips = self._tips_of(branch)
        if not tips:
            return None
        return self.try_run("merge-base", "HEAD", *tips)

    def _tips_of(self, branch: str) -> list[str]:
        local_and_remote = [f"refs/heads/{branch}", f"refs/remotes/*/{branch}"]
        tips = {}
        for line in self.run("for-each-ref", "--format=%(objectname) %(refname)", *local_and_remote).split("\n"):
            commit, _, reference = line.partition(" ")
            # git also lists the branches whose names go on after a slash.
            if reference.endswith(f"/{branch}"):
                tips[reference] = commit
        usual_references = [f"refs/remotes/{remote}/{branch}" for remote in _USUAL_REMOTES]
        if tips.keys().isdisjoint(usual_references):
            return list(tips.values())
        return [tips[reference] for reference in (f"refs/heads/{branch}", *usual_references) if reference in tips]

    def _start(self, arguments: Sequence[str], stdin: str, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        options = []
        for name, value in {**_FIXED_SETTINGS, **self.settings}.items():
            options += ["-c", f"{name}={value}"]
        with _open_input_file(stdin) as input_file:
            return subprocess.Popen(
                ["git", *options, *arguments],
                cwd=self.root,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                # Ctrl-C must reach only ci-lib, which then stops git itself and cleans up.
                start_new_session=True,
            )

    def _wait_for_output(self, process: "subprocess.Popen[bytes]", seconds: float) -> _Output | None:
        """Return what the process printed, or None if it took longer than `seconds`. It has ended either way."""
        started_at = time.monotonic()
        with process:
            try:
                while time.monotonic() - started_at < seconds:
                    with suppress(subprocess.TimeoutExpired):
                        stdout, stderr = process.communicate(timeout=POLL_SECONDS)
                        return _Output(stdout, stderr)
                    self.deadline.check()
                return None
            finally:
                if process.returncode is None:
                    _end_process_group(process)


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _WITHHELD_VARIABLES}
    return {**inherited, **_FIXED_VARIABLES, **variables}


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
    if _is_ignored(Repository(work_tree), folder):
        return folder
    return work_tree


def _is_ignored(repository: Repository, folder: Path) -> bool:
    # A folder with tracked files is not ignored. Only the index tells that, and a monorepo's is slow to read.
    if repository.try_run("check-ignore", "--no-index", str(folder)) is None:
        return False
    return repository.try_run("check-ignore", str(folder)) is not None


def _enclosing_work_tree(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if Repository(candidate).exists:
            return candidate
    return None
