"""The host runtime: commands run on this machine, and packages are unpacked beside the workspace."""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.errors import NodeFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.packages import deb
from ci_lib.runtime import ownership
from ci_lib.runtime.base import Output, Session, Variables, with_bash_at
from ci_lib.system import files, git
from ci_lib.system.cancellation import POLL_SECONDS, Deadline
from ci_lib.workspace.folder import StageFolder

# Leaves a guard in the command's process group. The guard's pipe closes when ci-lib dies, even by
# SIGKILL, and it then kills the group. It also keeps the group's id from being used again.
_GUARDED = """( (trap '' HUP INT TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & ) 3<&0
exec "$@" </dev/null"""
_UNPACK = 'tail -c "+$2" "$1" | head -c "$3" | tar -x --no-same-owner -C "$4" "${@:5}" -f -'
_SEARCH_PATHS = {
    "PATH": ("bin", "sbin"),
    "LD_LIBRARY_PATH": ("lib", "lib64", "lib/*-linux-*"),
    "CMAKE_PREFIX_PATH": ("",),
}


@contextmanager
def host_session(stage_folder: StageFolder, marker: str, withheld: Collection[str]) -> Iterator[Session]:
    with _prefix_in(stage_folder) as prefix:
        session = _HostSession(stage_folder, prefix, marker, withheld)
        try:
            yield session
        finally:
            session.halt()


@contextmanager
def _prefix_in(stage_folder: StageFolder) -> Iterator[Path]:
    prefix = stage_folder.root / "prefix"
    prefix.mkdir()
    if not set(str(prefix)) & set(":;"):
        yield prefix
        return
    # A search path cannot hold these characters, so the prefix gets a second name.
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        Path(folder, "prefix").symlink_to(prefix)
        yield Path(folder, "prefix")


class _HostSession(Session):
    def __init__(self, stage_folder: StageFolder, prefix: Path, marker: str, withheld: Collection[str]) -> None:
        super().__init__(stage_folder)
        self._marker = marker
        self._prefix = prefix
        self._processes: list[subprocess.Popen[bytes]] = []
        self._pipes: list[int] = []
        self._guard_end, self._own_end = -1, -1
        self.variables |= dict.fromkeys([*withheld, *git.LOCATION_VARIABLES])
        self.variables |= {"CI_PREFIX": str(self._prefix), "PWD": str(stage_folder.workspace), ownership.MARKER: marker}
        # Or git, in a workspace that is no repository, would find the one around it.
        self.variables["GIT_CEILING_DIRECTORIES"] = str(stage_folder.root)

    def path(self, path: Path) -> str:
        return str(path)

    def run(
        self, command: Sequence[str], output: Output, deadline: Deadline, variables: Variables | None = None
    ) -> int:
        deadline.check()
        process = self._start(command, {**os.environ, **self.variables, **(variables or {})})
        assert process.stdout
        pipe, pause = process.stdout.fileno(), 0.001
        self._pipes.append(pipe)
        while process.poll() is None:
            deadline.check()
            self._pump(output, POLL_SECONDS if pipe in self._pipes else pause)
            pause = pause if pipe in self._pipes else min(2 * pause, POLL_SECONDS)
        # A process left in the background may go on writing; it is read during later commands.
        end = time.monotonic() + POLL_SECONDS
        while self._pump(output, 0) and time.monotonic() < end:
            pass
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        from ci_lib.runtime.host.terminal import interact

        merged = {**os.environ, **self.variables, **variables}
        given = {name: value for name, value in merged.items() if value is not None}
        interact(with_bash_at(_bash(), command), self.stage_folder.workspace, given, deadline)

    def _start(self, command: Sequence[str], variables: Variables) -> "subprocess.Popen[bytes]":
        if self._own_end < 0:
            self._guard_end, self._own_end = os.pipe()
        bash = _bash()
        try:
            process = subprocess.Popen(
                [bash, "-c", _GUARDED, "ci-lib", *with_bash_at(bash, command)],
                cwd=self.stage_folder.workspace,
                env={name: value for name, value in variables.items() if value is not None},
                stdin=self._guard_end,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise StageFailed("the stage removed its own workspace") from None
        self._processes.append(process)
        return process

    def _pump(self, output: Output, seconds: float) -> bool:
        poller = select.poll()
        for pipe in self._pipes:
            poller.register(pipe, select.POLLIN)
        ready = poller.poll(seconds * 1000)
        for pipe, _ in ready:
            if data := os.read(pipe, files.CHUNK):
                output(data)
            else:
                self._pipes.remove(pipe)
        return bool(ready)

    def halt(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        ownership.kill_marked(lambda marker: marker == self._marker)
        for process in self._processes:
            assert process.stdout
            process.stdout.close()
            with suppress(subprocess.TimeoutExpired):  # a process stuck in a GPU driver cannot be killed
                process.wait(1)
        if self._own_end >= 0:
            os.close(self._own_end)
            os.close(self._guard_end)
        self._processes, self._pipes, self._own_end = [], [], -1

    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        for path in debs:
            data = deb.data_member(path)
            if data.decompressor and not shutil.which(data.decompressor):
                raise NodeFault(f"{data.decompressor} is not installed, and {path.name} is compressed with it")
            flags = ["-I", data.decompressor] if data.decompressor else []
            span = [str(path), str(data.offset + 1), str(data.size), str(self._prefix)]
            if self.run(["bash", "-c", _UNPACK, "unpack", *span, *flags], log.write, deadline):
                raise StageFailed(f"cannot unpack {path.name}")
        for name, folders in _SEARCH_PATHS.items():
            before = self.variables.get(name, os.environ.get(name))
            self.variables[name] = os.pathsep.join(filter(None, [*_installed(self._prefix, folders), before])) or None


def _installed(prefix: Path, folders: Sequence[str]) -> list[str]:
    roots = [*sorted(prefix.glob("opt/*")), prefix / "usr/local", prefix / "usr", prefix]
    found = [path for root in roots for name in folders for path in (sorted(root.glob(name)) if name else [root])]
    return [str(path) for path in found if path.is_dir()]


def _bash() -> str:
    if found := shutil.which("bash"):
        return found
    raise NodeFault("bash is not installed, and stages on the host need it")
