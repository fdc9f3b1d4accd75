"""A stage's container, from its creation to its removal."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker.errors

from ci_lib.config.containers import UNLIMITED, Container, is_cdi_name, limits_in
from ci_lib.errors import Fault, NodeFault, SetupFault, StageFailed, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.base import SIGNAL_STATUS_BASE, DeviceAccess, Output, Session, SessionSpec, Variables, with_bash_at
from ci_lib.runtime.docker import gpus, mounts, refusals
from ci_lib.runtime.docker.engine import OWNER_LABEL, Engine
from ci_lib.runtime.docker.exec import MAIN_PROCESS, Commands
from ci_lib.runtime.docker.features import ROOTLESS_GROUPS
from ci_lib.runtime.docker.host_config import host_config_arguments, with_profiles_in_files
from ci_lib.runtime.docker.install import install_error
from ci_lib.runtime.docker.mounts import INPUTS, WORKSPACE
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

_ROOT = "0:0"

# These are the exit statuses of enter.sh. A shell gives 126 and 127 for a program that it cannot run.
_FILES_NOT_SHARED = 70
_NO_BASH = (71, 126, 127)
_NO_SUCH_USER = 72
# Podman's init process says this, with status 1, in an image that has not even /bin/sh.
_NO_SHELL_PHRASE = "failed to exec pid1"

_START_SECONDS = 120
# For another user, the start includes handing over every file of the workspace.
_START_FOR_OTHER_USER_SECONDS = 30 * 60
_OPEN_DEVICES_SCRIPT = 'for device; do [ -d "$device" ] || [ -r "$device" -a -w "$device" ] || exit 1; done'

_OWNER_DIGITS_IN_NAME = 6
_EXIT_WAIT_SECONDS = 60
_SETTLING_SECONDS = 20
_QUOTED_LENGTH = 300


@dataclass(frozen=True)
class ContainerSpec:
    """All that a container is made from."""

    name: str
    labels: Mapping[str, str]
    image: ImageUsed
    options: Container
    gpus: DeviceAccess | None


@dataclass(frozen=True)
class PreparedContainer:
    """Docker's `PreparedRuntime`: an engine that has the stage's image."""

    engine: Engine
    spec: SessionSpec
    image: ImageUsed
    disks: Sequence[Path]
    deadline: Deadline

    def open_session(self) -> AbstractContextManager[Session]:
        spec = self.spec
        container = ContainerSpec(
            name=f"ci-lib-{spec.run_id}-{spec.stage_id}-{spec.owner[-_OWNER_DIGITS_IN_NAME:]}",
            labels={OWNER_LABEL: spec.owner, "ci-lib.run": spec.run_id, "ci-lib.stage": spec.stage_id},
            image=self.image,
            options=spec.container,
            gpus=spec.device_access,
        )
        return container_session(self.engine, container, spec.stage_folder, self.deadline)

    def remove_orphans(self) -> None:
        self.engine.remove_orphans()


@contextmanager
def container_session(
    engine: Engine, container: ContainerSpec, stage_folder: StageFolder, deadline: Deadline
) -> Iterator[Session]:
    """Start a container, and remove it however the block ends."""
    session = _ContainerSession(engine, container, stage_folder)
    try:
        with closing(session):
            session.start(deadline)
            yield session
    except BaseException:
        # What went wrong first matters more. The next run removes what this one could not.
        with suppress(Fault), engine.errors():
            engine.remove(container.name)
        raise
    engine.remove(container.name)


class _ContainerSession(Session):
    image: ImageUsed

    def __init__(self, engine: Engine, container: ContainerSpec, stage_folder: StageFolder) -> None:
        super().__init__(stage_folder)
        self.image = container.image
        self.commands = Commands(engine, container.name)
        # Packages are installed at the root of the container.
        self.variables["CI_PREFIX"] = ""
        self._engine = engine
        self._container = container
        self._mount_links = ExitStack()
        # `start` replaces these two with what it finds in the image.
        self._user = _ROOT
        self._bash = "bash"

    def close(self) -> None:
        self.commands.close()
        self._mount_links.close()

    def start(self, deadline: Deadline) -> None:
        """Start the container. That is the engine's work, so it has a time limit apart from the stage's."""
        seconds = _START_FOR_OTHER_USER_SECONDS if self._container.options.user else _START_SECONDS
        try:
            with self._engine.errors(), deadline.paused(seconds) as start_deadline:
                self._enter(start_deadline)
                self._require_open_devices(start_deadline)
        except TimedOut as error:
            raise NodeFault(f"the Docker engine did not start the stage's container: it {error}") from None

    def _enter(self, deadline: Deadline) -> None:
        """Create and start the container, whose first command, enter.sh, sets up the stage's user."""
        # If the container can read this token, the engine sees the same files as this process.
        token = uuid.uuid4().hex
        self.stage_folder.write_input("token", token.encode())
        mounts.make_mount_points(self._container.options, self.stage_folder.workspace)
        output = bytearray()
        try:
            with mounts.refusing_missing_sources(self._container.options, is_podman=self._engine.features.is_podman):
                status = self._launch(token, output.extend, deadline)
        except docker.errors.APIError as error:
            options = self._container.options
            raise refusals.explain(error, self._engine, options, self._container.gpus, self.stage_folder) from error
        if status is None:
            status = self._status_of_ended_container()
        enter_output = output.decode(errors="replace").strip()
        self._require_entered(status, enter_output)
        self._adopt_user(enter_output)

    def _launch(self, token: str, output: Output, deadline: Deadline) -> int | None:
        """Run enter.sh in a new container, with the first way of passing its GPUs in that the engine accepts."""
        *first_ways, last_way = gpus.ways_to_pass_in(self._container.gpus, self._engine.features)
        for way in first_ways:
            try:
                self._create_container(token, way)
                return self.commands.start(output, deadline)
            except docker.errors.APIError as error:
                if not gpus.is_refusal(str(error.explanation)):
                    raise
            self._engine.remove(self._container.name)
        self._create_container(token, last_way)
        return self.commands.start(output, deadline)

    def _create_container(self, token: str, device_access: DeviceAccess | None) -> None:
        api = self._engine.api
        is_podman = self._engine.features.is_podman
        options = self._container.options
        if is_podman:
            options = with_profiles_in_files(options, self.stage_folder)
        all_mounts = mounts.mounts_of(options, self.stage_folder)
        api_mounts = self._mount_links.enter_context(mounts.as_engine_takes_them(all_mounts, is_podman=is_podman))
        enter_command = ["/bin/sh", "-c", _read_script("enter.sh"), "enter", token, options.user or ""]
        api.create_container(
            self.image.id,
            name=self._container.name,
            labels=dict(self._container.labels),
            entrypoint=[*MAIN_PROCESS, *enter_command],
            stdin_open=True,
            user=_ROOT,
            working_dir=self.path(self.stage_folder.working_folder),
            healthcheck={"test": ["NONE"]},
            host_config=api.create_host_config(mounts=api_mounts, **host_config_arguments(options, device_access)),
        )

    def _require_open_devices(self, deadline: Deadline) -> None:
        """Explain a device file that is closed for want of a group. The GPU check would call its card broken."""
        if not self._container.gpus or not self._engine.features.is_rootless:
            return
        device_files = [device for device in self._container.gpus.devices if not is_cdi_name(device)]
        if self.run(["/bin/sh", "-c", _OPEN_DEVICES_SCRIPT, "check", *device_files], lambda _: None, deadline) != 0:
            raise ROOTLESS_GROUPS.fault()

    def _status_of_ended_container(self) -> int:
        """Return the exit status of a container that ended by itself. That is no success, so it is never 0."""
        try:
            ending = self._engine.api.wait(self._container.name, timeout=_EXIT_WAIT_SECONDS)
        except docker.errors.NotFound:
            return 1
        return int(ending["StatusCode"]) or 1

    def _require_entered(self, status: int, enter_output: str) -> None:
        """Raise the error that the exit status of enter.sh stands for, unless it is 0."""
        image = self.image.reference
        if status == _FILES_NOT_SHARED:
            raise refusals.unreadable_files_fault(self._engine, self._container.options)
        if status in _NO_BASH or _NO_SHELL_PHRASE in enter_output:
            raise StageFailed(
                f"the image {image} has no bash, which stages are run with", hint="Install bash in the image."
            )
        if status == _NO_SUCH_USER:
            raise StageFailed(
                f"the image {image} has no user {self._container.options.user}",
                hint="Add it to the image, or give container.user as a number.",
            )
        if status != 0:
            self._require_running(Deadline())
            raise StageFailed(f"cannot set up the stage's user in {image}: {enter_output[-_QUOTED_LENGTH:]}")

    def _adopt_user(self, enter_output: str) -> None:
        """Run later commands with the bash and as the user that the last two lines of enter.sh name."""
        self._bash, user_line = enter_output.splitlines()[-2:]
        self._user, user_name, home = user_line.split(" ", 2)
        self.variables |= {"HOME": home, "USER": user_name, "LOGNAME": user_name}

    def path(self, path: Path) -> str:
        if path.is_relative_to(self.stage_folder.workspace):
            return str(WORKSPACE / path.relative_to(self.stage_folder.workspace))
        return str(INPUTS / path.relative_to(self.stage_folder.inputs))

    def run(
        self,
        command: Sequence[str],
        output: Output,
        deadline: Deadline,
        variables: Variables | None = None,
        *,
        errors: Output | None = None,
    ) -> int:
        return self._run_as(self._user, command, self.variables_with(variables), output, deadline, errors)

    def finish_output(self, output: Output, deadline: Deadline) -> None:
        with self._engine.errors():
            self.commands.finish_output(self._user, output, deadline)

    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        from ci_lib.runtime.docker.terminal import interact

        command = self._ready_to_run(command)
        with self._engine.errors():
            interact(self._engine, self._container.name, command, self._user, self.variables_with(variables), deadline)

    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        deb_paths = [self.path(deb) for deb in debs]
        command = ["bash", "-c", _read_script("install.sh"), "install", *deb_paths]
        proxies = {name: value for name, value in self.variables.items() if name.lower().endswith("_proxy")}
        status = self._run_as(_ROOT, command, proxies, log.write, deadline)
        if status == 0:
            return
        log.flush()
        raise install_error(status, log.tail.decode(errors="replace"))

    def halt(self) -> None:
        self.commands.close()
        with self._engine.errors():
            self._engine.api.restart(self._container.name, timeout=0)

    def _ready_to_run(self, command: Sequence[str]) -> list[str]:
        command = with_bash_at(self._bash, command)
        open_files = (self._container.options.ulimits or {}).get("nofile")
        if not open_files:
            return command
        soft_limit = limits_in(open_files).soft
        if soft_limit == UNLIMITED:
            return command
        # Now and then runc 1.1 starts a command with this soft limit raised to the hard one.
        return ["/bin/sh", "-c", f'ulimit -Sn {soft_limit}; exec "$@"', "limit", *command]

    def _run_as(
        self,
        user: str,
        command: Sequence[str],
        variables: Variables,
        output: Output,
        deadline: Deadline,
        errors: Output | None = None,
    ) -> int:
        deadline = self._engine.watchdog.guard(deadline)
        with self._engine.errors():
            try:
                status = self.commands.run(self._ready_to_run(command), user, variables, output, deadline, errors)
            except docker.errors.APIError:
                self._require_running(deadline)
                raise
            was_killed = status > SIGNAL_STATUS_BASE
            if was_killed:
                self._require_running(deadline)
            return status

    def _require_running(self, deadline: Deadline) -> None:
        """Raise a fault if the container was stopped. A command that died with its container has not failed."""
        if self._can_start_command(deadline):
            return
        with suppress(docker.errors.NotFound):
            state = self._settled_state(deadline)
            if state["Running"] or state["OOMKilled"]:
                return
            # Podman may keep no events, so their absence proves nothing.
            if not self._engine.features.is_podman and not self._engine.has_signalled(self._container.name):
                raise SetupFault(
                    f"the stage's container ended with status {state['ExitCode']}, although the engine did not stop it",
                    hint="See whether a step kills processes that it did not start, or container.ulimits is too low.",
                )
        raise NodeFault("the stage's container was stopped from outside, or the Docker engine is shutting down")

    def _can_start_command(self, deadline: Deadline) -> bool:
        try:
            return "alive" in self.commands.capture(["echo alive"], _ROOT, deadline)
        except docker.errors.APIError:
            return False

    def _settled_state(self, deadline: Deadline) -> Mapping[str, Any]:
        """Return the container's state. A busy engine learns of its end well after that of its commands."""
        with suppress(TimedOut), deadline.paused(_SETTLING_SECONDS) as settling:
            while self._state()["Running"]:
                settling.sleep_briefly()
        return self._state()

    def _state(self) -> Mapping[str, Any]:
        state: Mapping[str, Any] = self._engine.api.inspect_container(self._container.name)["State"]
        return state


def _read_script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
