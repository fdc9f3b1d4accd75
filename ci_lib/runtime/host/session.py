"""A stage's session on the host: commands run on this machine, and packages are unpacked beside the workspace."""

import os
import shutil
import signal
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ci_lib.errors import SetupFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime import filters, ownership
from ci_lib.runtime.base import SIGNAL_STATUS_BASE, Output, Session, Variables, with_bash_at, without_unset
from ci_lib.runtime.host.pipes import OpenPipes, Pipes
from ci_lib.runtime.host.prefix import make_prefix, redirect_absolute_links, search_path_folders, unpack_command
from ci_lib.system import git
from ci_lib.system.cancellation import POLL_SECONDS, Deadline
from ci_lib.workspace.folder import StageFolder

# The wrapper leaves a guard in the command's process group. The guard reads from a pipe that closes when
# ci-lib dies, even by SIGKILL, and then kills the group. It also keeps the group's id from being used again.
_WRAPPER = """( (trap '' HUP INT TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & ) 3<&0
exec "$@" </dev/null"""

_FIRST_EXIT_WAIT_SECONDS = 0.001
_KILL_WAIT_SECONDS = 1


@contextmanager
def host_session(stage_folder: StageFolder, marker: str, withheld_variables: Collection[str]) -> Iterator[Session]:
    """Open a session whose processes all carry `marker`, and kill them when the block ends. See `ownership`."""
    with make_prefix(stage_folder) as prefix:
        session = _HostSession(stage_folder, prefix, marker, withheld_variables)
        try:
            yield session
        finally:
            session.halt()


class _GuardPipe(NamedTuple):
    """The pipe that the guards read from. Nothing is ever written to it."""

    read_end: int
    write_end: int


class _HostSession(Session):
    def __init__(
        self, stage_folder: StageFolder, prefix: Path, marker: str, withheld_variables: Collection[str]
    ) -> None:
        super().__init__(stage_folder)
        self._marker = marker
        self._prefix = prefix
        self._processes: list[subprocess.Popen[bytes]] = []
        self._pipes = Pipes()
        self._guard_pipe: _GuardPipe | None = None
        self.variables |= dict.fromkeys([*withheld_variables, *git.LOCATION_VARIABLES], None)
        self.variables |= {
            "CI_PREFIX": str(prefix),
            "PWD": str(stage_folder.working_folder),
            ownership.MARKER_VARIABLE: marker,
            # Without this, git in a workspace that is no repository would find the repository around it.
            "GIT_CEILING_DIRECTORIES": str(stage_folder.root),
        }

    def path(self, path: Path) -> str:
        return str(path)

    def run(
        self,
        command: Sequence[str],
        output: Output,
        deadline: Deadline,
        variables: Variables | None = None,
        *,
        errors: Output | None = None,
    ) -> int:
        deadline.check()
        process = self._start(command, self._environment(variables), separate_errors=errors is not None)
        assert process.stdout
        outputs = {process.stdout.fileno(): output}
        if process.stderr and errors:
            outputs[process.stderr.fileno()] = errors
        self._pipes.redirect(output)
        self._pipes.outputs_by_descriptor |= outputs
        own_pipes = OpenPipes(self._pipes, list(outputs), self._marker)
        _read_until_exit(process, own_pipes, deadline)
        filters.read_to_end(own_pipes, deadline)
        if process.returncode < 0:
            signal_number = -process.returncode
            return SIGNAL_STATUS_BASE + signal_number
        return process.returncode

    def finish_output(self, output: Output, deadline: Deadline) -> None:
        self._pipes.redirect(output)
        all_pipes = OpenPipes(self._pipes, list(self._pipes.outputs_by_descriptor), self._marker)
        filters.release_filters(all_pipes, deadline)

    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        from ci_lib.runtime.host.terminal import interact

        command = with_bash_at(_find_bash(), command)
        interact(command, self.stage_folder.working_folder, self._environment(variables), deadline)

    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        for deb in debs:
            status = self.run(unpack_command(deb, self._prefix), log.write, deadline)
            if status != 0:
                raise StageFailed(f"cannot unpack {deb.name}")
        redirect_absolute_links(self._prefix)
        for name, folders in search_path_folders(self._prefix).items():
            self._prepend_to_search_path(name, folders)

    def halt(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        ownership.kill_marked(lambda marker: marker == self._marker)
        for process in self._processes:
            assert process.stdout
            process.stdout.close()
            if process.stderr:
                process.stderr.close()
            # A process that is stuck in a GPU driver cannot be killed.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_KILL_WAIT_SECONDS)
        if self._guard_pipe:
            os.close(self._guard_pipe.write_end)
            os.close(self._guard_pipe.read_end)
        self._processes = []
        self._pipes = Pipes()
        self._guard_pipe = None

    def _environment(self, command_variables: Variables | None) -> dict[str, str]:
        return without_unset({**os.environ, **self.variables_with(command_variables)})

    def _prepend_to_search_path(self, name: str, folders: list[str]) -> None:
        current_value = self.variables.get(name, os.environ.get(name))
        if current_value:
            folders = [*folders, current_value]
        self.variables[name] = os.pathsep.join(folders) if folders else None

    def _start(
        self, command: Sequence[str], environment: dict[str, str], *, separate_errors: bool
    ) -> "subprocess.Popen[bytes]":
        if not self._guard_pipe:
            self._guard_pipe = _GuardPipe(*os.pipe())
        bash = _find_bash()
        try:
            process = subprocess.Popen(
                [bash, "-c", _WRAPPER, "ci-lib", *with_bash_at(bash, command)],
                cwd=self.stage_folder.working_folder,
                env=environment,
                stdin=self._guard_pipe.read_end,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if separate_errors else subprocess.STDOUT,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise StageFailed("the stage removed its own workspace") from None
        self._processes.append(process)
        return process


def _read_until_exit(process: "subprocess.Popen[bytes]", pipes: OpenPipes, deadline: Deadline) -> None:
    exit_wait_seconds = _FIRST_EXIT_WAIT_SECONDS
    while process.poll() is None:
        deadline.check()
        if pipes.is_open:
            pipes.read(POLL_SECONDS)
        else:
            # A process usually exits just after its output closes, and nothing will wake this loop when it does.
            exit_wait_seconds = min(2 * exit_wait_seconds, POLL_SECONDS)
            pipes.read(exit_wait_seconds)


def _find_bash() -> str:
    path = shutil.which("bash")
    if not path:
        raise SetupFault("bash is not installed, and stages on the host need it", hint="Install it, or put it on PATH.")
    return path
