"""What a runtime offers a stage, and the folders that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_lib.logs.stage_log import ANSI, StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.system.cancellation import Deadline

Output = Callable[[bytes], None]
Variables = Mapping[str, str | None]  # None unsets

BASH = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail")
_CAPTURED_BYTES = 4 << 20


def with_bash_at(path: str, command: Sequence[str]) -> list[str]:
    """So that the command starts whatever the stage sets PATH to."""
    return [path if command[0] == BASH[0] else command[0], *command[1:]]


@dataclass(frozen=True)
class StageFolder:
    """A stage's private folder. The stage writes only in `workspace`."""

    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def inputs(self) -> Path:
        """Scripts, packages and secret files."""
        return self.root / "given"

    @property
    def packages(self) -> Path:
        return self.inputs / "packages"

    def write_input(self, name: str, content: bytes, mode: int = 0o644) -> Path:
        path = self.inputs / name
        path.write_bytes(content)
        path.chmod(mode)
        return path


class Session(ABC):
    """The place where one stage's commands run: a container, or this machine."""

    image: ImageUsed | None = None

    def __init__(self, stage_folder: StageFolder) -> None:
        self.stage_folder = stage_folder
        self.variables: dict[str, str | None] = {}

    @abstractmethod
    def run(
        self, command: Sequence[str], output: Output, deadline: Deadline, variables: Variables | None = None
    ) -> int:
        """Run a command in the workspace and return its exit status. If this raises, it may still be running."""

    @abstractmethod
    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        """Run a command on a terminal that is joined to the user's, until it ends."""

    @abstractmethod
    def path(self, path: Path) -> str:
        """A path in the area, as commands see it."""

    @abstractmethod
    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        """Make the packages usable by later commands."""

    @abstractmethod
    def halt(self) -> None:
        """End every process. The session can still run commands."""

    def capture(self, script: str, deadline: Deadline, variables: Variables | None = None) -> tuple[int, str]:
        """Run a script for its exit status and its text."""
        text = bytearray()

        def keep(data: bytes) -> None:
            text.extend(data[: max(0, _CAPTURED_BYTES - len(text))])

        status = self.run([*BASH, "-c", script], keep, deadline, variables)
        return status, ANSI.sub("", text.decode(errors="replace"))
