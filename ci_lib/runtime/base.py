"""What a runtime is. A new one implements `Runtime`, `PreparedRuntime` and `Session`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ci_lib.config.containers import Container
from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.checks import Check
from ci_lib.runtime.image_spec import ImageSpec
from ci_lib.system.cancellation import Deadline, StopSignal
from ci_lib.workspace.folder import StageFolder

Output = Callable[[bytes], None]
# A value of None unsets the variable.
Variables = Mapping[str, str | None]

# In every runtime that uses images, commands know their workspace by this path.
CONTAINER_WORKSPACE = "/workspace"
BASH = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail")
# A command that a signal killed has this exit status plus the signal's number, as in a shell.
SIGNAL_STATUS_BASE = 128
_CAPTURED_BYTES = 4 << 20


@dataclass(frozen=True)
class DeviceAccess:
    """What a container needs to reach its GPUs."""

    devices: tuple[str, ...]
    # These are this machine's group numbers, which differ from the image's.
    groups: tuple[str, ...]
    # The vendor's container toolkit passes the cards in, and not their device files.
    by_driver: bool


@dataclass(frozen=True)
class SessionSpec:
    """All that a runtime needs to know of a stage. The executor fills it."""

    run_id: str
    stage_id: str
    # The name of the ci-lib process that owns the session. See `runtime.ownership`.
    owner: str
    stage_folder: StageFolder
    run_folder: Path
    image: ImageSpec | None
    # From an image's content tag to the reference by digest under which this run has pushed it.
    pushed_images: Mapping[str, str]
    # The sources of its mounts are absolute.
    container: Container
    device_access: DeviceAccess | None
    # These variables of ci-lib's own environment must not reach the stage.
    withheld_variables: tuple[str, ...]


class Runtime(Protocol):
    """A way to run stages. Creating one must be cheap, and must import no client library."""

    @property
    def uses_images(self) -> bool:
        """Whether stages run in containers. If not, the methods about images may be called with None for one."""

    def prepare(
        self, spec: SessionSpec, log: StageLog, deadline: Deadline
    ) -> AbstractContextManager["PreparedRuntime"]:
        """Check that this machine can run the stage, and get its image."""

    def expected_image_id(self, image: ImageSpec | None, deadline: Deadline) -> str | None:
        """Return what a cache key knows the image by, without building or pulling it. None means unknown."""

    def used_image_id(self, image: ImageSpec | None, used: ImageUsed | None, deadline: Deadline) -> str:
        """Return what a cache key knows the image by, once a stage has run in it."""

    def built_image_id(self, image: ImageSpec | None, deadline: Deadline) -> str | None:
        """Return the id of the image that this machine has for the image's Dockerfile, if it has one."""
        return None

    def find_pushed_images(self, images: Sequence[ImageSpec], deadline: Deadline) -> dict[str, str] | None:
        """Return what `push_images` would, if every image is in its registry already."""

    def push_images(
        self, images: Sequence[ImageSpec], run_folder: Path, log: StageLog, deadline: Deadline
    ) -> dict[str, str]:
        """Build and push the images. Return each one's content tag with its reference by digest."""

    def restore_ownership(self, stage_folder: StageFolder, owner: str, stop: StopSignal) -> None:
        """Make this user the owner of whatever a stage of this runtime wrote as another."""

    def remove_orphans(self, stop: StopSignal | None = None) -> None:
        """End what killed runs left running. A runtime that this machine does not have does nothing."""

    def doctor_checks(self, *, is_chosen: bool, has_driver_gpus: bool) -> Iterator[Check]:
        """Check what the runtime needs. `has_driver_gpus` means GPUs that a container toolkit must pass in."""


class PreparedRuntime(Protocol):
    """A runtime that has passed its checks for one stage, and has the stage's image."""

    @property
    def disks(self) -> Sequence[Path]:
        """A folder on each disk whose filling up would make the stage fail."""

    def open_session(self) -> AbstractContextManager["Session"]:
        """Open the place where the stage's commands run. Leaving it ends all of them."""

    def remove_orphans(self) -> None:
        """End what killed runs left running in this runtime. Trouble with that is a fault."""


class Session(ABC):
    """The place where one stage's commands run: a container, or this machine."""

    # The image that the commands run in. It is None on the host.
    image: ImageUsed | None = None

    def __init__(self, stage_folder: StageFolder) -> None:
        self.stage_folder = stage_folder
        # Every command gets these. The runtime sets the first, and the executor adds the stage's.
        self.variables: dict[str, str | None] = {}

    @abstractmethod
    def run(
        self,
        command: Sequence[str],
        output: Output,
        deadline: Deadline,
        variables: Variables | None = None,
        *,
        errors: Output | None = None,
    ) -> int:
        """Run a command in the workspace and return its exit status.

        `output` is called with each piece that the command prints. If `errors` is given, it gets the standard
        error instead, and the order between the two is lost. If this raises, the command may still be running.

        It returns once the output has been read to its end. `runtime.filters` says where that is.
        """

    def finish_output(self, output: Output, deadline: Deadline) -> None:  # noqa: B027
        """Pass on what the commands have printed and their background processes still hold. This may end those."""

    @abstractmethod
    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        """Run a command on a terminal that is joined to the user's, until it ends."""

    @abstractmethod
    def path(self, path: Path) -> str:
        """Return the name under which commands see a path in the stage's workspace or among its inputs."""

    @abstractmethod
    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        """Make the packages usable by later commands."""

    @abstractmethod
    def halt(self) -> None:
        """End every process of the stage. The session can still run commands afterwards."""

    def capture(self, script: str, deadline: Deadline, variables: Variables | None = None) -> tuple[int, str]:
        """Run a bash script, and return its exit status and what it printed, without colours. Nothing is logged."""
        output = bytearray()

        def append_up_to_limit(data: bytes) -> None:
            room = _CAPTURED_BYTES - len(output)
            output.extend(data[:room])

        status = self.run([*BASH, "-c", script], append_up_to_limit, deadline, variables)
        return status, ANSI_ESCAPE.sub("", output.decode(errors="replace"))

    def variables_with(self, command_variables: Variables | None) -> dict[str, str | None]:
        """Return the session's variables, overridden by those of one command."""
        return {**self.variables, **(command_variables or {})}


def without_unset(variables: Variables) -> dict[str, str]:
    """Return the variables that have a value."""
    return {name: value for name, value in variables.items() if value is not None}


def unset_names(variables: Variables) -> list[str]:
    """Return the names of the variables that are to be unset."""
    return [name for name, value in variables.items() if value is None]


def with_bash_at(path: str, command: Sequence[str]) -> list[str]:
    """Return the command with bash's full path, so that it starts whatever the stage sets PATH to."""
    program, *arguments = command
    if program == "bash":
        program = path
    return [program, *arguments]
