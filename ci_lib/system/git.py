"""The git command line, for one work tree."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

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


class GitError(NodeFault):
    """git refused, or is not installed."""


@dataclass(frozen=True)
class Repository:
    root: Path
    deadline: Deadline = field(default_factory=Deadline, compare=False)

    @property
    def exists(self) -> bool:
        return (self.root / ".git").exists()

    def run(
        self, *arguments: str, stdin: str = "", variables: Mapping[str, str] | None = None, seconds: float | None = None
    ) -> str:
        inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        try:
            process = self._start(
                arguments,
                stdin,
                {**inherited, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **(variables or {})},
            )
        except FileNotFoundError as error:
            raise GitError(f"cannot run git in {self.root}: {error}. Is git installed?") from error
        if not (answer := self._finish(process, seconds)):
            raise GitError(f"git {arguments[0]} gave no answer within {seconds} seconds")
        output, errors = answer
        if process.returncode:
            said = (errors or output).decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]} failed in {self.root}: {said}")
        return os.fsdecode(output).removesuffix("\n")

    def _start(self, arguments: Sequence[str], stdin: str, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        # A file, since `communicate` does not resume writing its input after a timeout.
        with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as given:
            given.write(os.fsencode(stdin))
            given.seek(0)
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self.root,
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                start_new_session=True,  # Ctrl-C is for ci-lib, which stops in good order
            )

    def _finish(self, process: "subprocess.Popen[bytes]", seconds: float | None) -> tuple[bytes, bytes] | None:
        """Its output and its errors, or None if it took too long."""
        start = time.monotonic()
        with process:
            try:
                while seconds is None or time.monotonic() - start < seconds:
                    with suppress(subprocess.TimeoutExpired):
                        return process.communicate(timeout=POLL_SECONDS)
                    self.deadline.check()
                return None
            finally:
                if process.returncode is None:
                    _end_group(process)

    def try_run(self, *arguments: str, seconds: float | None = None) -> str | None:
        """For questions that may have no answer."""
        try:
            return self.run(*arguments, seconds=seconds)
        except GitError:
            return None

    def run_null_separated(self, *arguments: str) -> list[str]:
        return self.run(arguments[0], "-z", *arguments[1:]).split("\0")[:-1]

    def init_like(self, source: "Repository") -> Path:
        """Start an empty repository that can hold `source`'s objects. Returns the folder that has those."""
        common, hashing = source.run("rev-parse", "--git-common-dir", "--show-object-format").rsplit("\n", 1)
        theirs, variables = (source.root / common).resolve(), {"GIT_DEFAULT_REF_FORMAT": "files"}
        self.run("init", "--quiet", "--template=", f"--object-format={hashing}", variables=variables)
        if (theirs / "shallow").exists():
            shutil.copy(theirs / "shallow", self.root / ".git")
        return theirs / "objects"

    def commit(self, revision: str = "HEAD") -> str | None:
        return self.try_run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def tree(self) -> str | None:
        return self.try_run("rev-parse", "--verify", "--quiet", "HEAD^{tree}")

    def branch(self) -> str | None:
        reference = self.try_run("symbolic-ref", "--quiet", "HEAD")
        return reference and reference.removeprefix("refs/heads/")

    def is_edited(self) -> bool:
        return bool(self.run("status", "--porcelain", "--untracked-files=normal"))

    def fork_point(self, branch: str) -> str | None:
        """Where HEAD left `branch`: the later point, if the local and the remote branch differ."""
        tips = self.run("for-each-ref", "--format=%(objectname)", *_references(branch)).split()
        return self.try_run("merge-base", "HEAD", *tips) if tips else None

    def changed_since(self, commit: str) -> list[str]:
        """Changed paths, with uncommitted and untracked ones, and both names of a renamed file."""
        tracked = self.run_null_separated("diff", "--name-only", "--no-renames", "--no-ext-diff", commit, "--")
        return sorted({*tracked, *self.run_null_separated("ls-files", "--others", "--exclude-standard")})


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    """SIGTERM first, on which git removes its lock files."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


def _references(branch: str) -> tuple[str, str]:
    return f"refs/heads/{branch}", f"refs/remotes/*/{branch}"


def find_checkout(file: Path) -> Path:
    """The work tree that holds `file`, or the file's folder where git has no say over it."""
    folder = file.absolute().parent.resolve()
    root = next((path for path in (folder, *folder.parents) if Repository(path).exists), folder)
    if root != folder and Repository(root).try_run("check-ignore", str(folder)) is not None:
        return folder
    return root
