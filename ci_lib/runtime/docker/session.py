"""A stage's container, from its creation to its removal."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import docker.errors
from docker.types import DeviceRequest, Mount, Ulimit

from ci_lib.config.fields import bytes_in
from ci_lib.config.model import Container
from ci_lib.errors import Fault, NodeFault, ServiceFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.base import DeviceAccess, Output, Session, SessionSpec, Variables, with_bash_at
from ci_lib.runtime.docker.engine import OWNER_LABEL, Engine, address, engine_errors
from ci_lib.runtime.docker.exec import MAIN, Commands
from ci_lib.runtime.docker.images import OUTAGE
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

_GPU_SHM_SIZE = "8g"  # a limit, not a reservation; Docker's 64 MB hang multi-GPU tests
_ROOT = "0:0"
_BAD_OPTION = re.compile(r"invalid --security-opt|Decoding seccomp profile|unknown capability")  # sent as status 500
_NOT_SHARED = (
    "the Docker engine at {} cannot see this machine's files, so its containers would have an empty workspace. "
    "If this agent is a container, mount its workspace at the same path on the Docker host, or use "
    "--runtime host. A remote engine cannot be used."
)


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
    """An engine that has the stage's image."""

    engine: Engine
    spec: SessionSpec
    image: ImageUsed
    disks: Sequence[Path]
    deadline: Deadline

    def open_session(self) -> AbstractContextManager[Session]:
        spec = self.spec
        container = ContainerSpec(
            name=f"ci-lib-{spec.run_id}-{spec.stage_id}-{spec.owner[-6:]}",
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
    engine: Engine, order: ContainerSpec, stage_folder: StageFolder, deadline: Deadline
) -> Iterator[Session]:
    session = _ContainerSession(engine, order, stage_folder)
    try:
        with closing(session.commands):
            session.start(deadline)
            yield session
    except BaseException:
        # What went wrong first matters more. The next run removes what this one could not.
        with suppress(Fault), engine_errors():
            engine.remove(order.name)
        raise
    engine.remove(order.name)


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _make_mount_points(options: Container, workspace: Path) -> None:
    """Those in the workspace, which the engine would make as root, with the folders above them."""
    for mount in options.mounts or ():
        target, source = PurePosixPath(mount.target), Path(mount.source)
        if not target.is_relative_to("/workspace"):
            continue
        point = workspace / target.relative_to("/workspace")
        with suppress(OSError):  # the engine says what is in the way
            if files.is_inside(point, workspace) and not point.exists():
                point.parent.mkdir(parents=True, exist_ok=True)
                point.mkdir() if source.is_dir() else point.touch()


def _host_config(order: ContainerSpec, stage_folder: StageFolder) -> dict[str, Any]:
    options, gpus = order.options, order.gpus
    mounts = [
        Mount("/workspace", str(stage_folder.workspace), type="bind"),
        Mount("/ci-lib", str(stage_folder.inputs), type="bind", read_only=True),
        *(Mount(m.target, m.source, type="bind", read_only=m.read_only) for m in options.mounts or ()),
    ]
    if options.user:
        mounts.append(Mount("/.ci-lib-workspace", str(stage_folder.workspace), type="bind"))
    shm_size = options.shm_size or (_GPU_SHM_SIZE if gpus else None)
    config = {
        "init": True,
        "mounts": mounts,
        "network_mode": options.network,
        "shm_size": bytes_in(shm_size) if shm_size else None,
        "cap_add": options.capabilities,
        "security_opt": options.security_options,
    }
    if options.core_dumps is not None:
        size = -1 if options.core_dumps else 0
        config["ulimits"] = [Ulimit(name="core", soft=size, hard=size)]
    if gpus:
        config["devices"] = [{"PathOnHost": p, "PathInContainer": p, "CgroupPermissions": "rwm"} for p in gpus.devices]
        config["group_add"] = list(gpus.groups)
        config["device_requests"] = [DeviceRequest(count=-1, capabilities=[["gpu"]])] if gpus.by_driver else None
    return config


class _ContainerSession(Session):
    image: ImageUsed

    def __init__(self, engine: Engine, order: ContainerSpec, stage_folder: StageFolder) -> None:
        super().__init__(stage_folder)
        self.image = order.image
        self.variables["CI_PREFIX"] = ""
        self._engine, self._order, self._name = engine, order, order.name
        self.commands = Commands(engine, order.name)
        self._user, self._bash = _ROOT, "bash"

    def start(self, deadline: Deadline) -> None:
        api, token, printed = self._engine.api, uuid.uuid4().hex, bytearray()
        enter = ["/bin/sh", "-c", _script("enter.sh"), "enter", token, self._order.options.user or ""]
        self.stage_folder.write_input("token", token.encode())
        _make_mount_points(self._order.options, self.stage_folder.workspace)
        try:
            api.create_container(
                self.image.id,
                name=self._name,
                labels=dict(self._order.labels),
                entrypoint=[*MAIN, *enter],
                stdin_open=True,
                user=_ROOT,
                working_dir="/workspace",
                healthcheck={"test": ["NONE"]},
                host_config=api.create_host_config(**_host_config(self._order, self.stage_folder)),
            )
            status = self.commands.start(printed.extend, deadline)
        except docker.errors.APIError as error:
            said = str(error.explanation)
            if "bind source path does not exist" in said:
                ours = str(self.stage_folder.workspace.relative_to(self.stage_folder.root.parents[1])) in said
                raise NodeFault(_NOT_SHARED.format(address()) if ours else f"cannot mount: {said}") from error
            if error.status_code == 400 or _BAD_OPTION.search(said):
                raise StageFailed(f"Docker refuses the stage's container options: {said}") from error
            raise
        self._enter(self._exit_status() if status is None else status, printed.decode(errors="replace").strip())

    def _exit_status(self) -> int:
        """Of a container that has ended, which is never a success."""
        with suppress(docker.errors.NotFound):
            return int(self._engine.api.wait(self._name, timeout=60)["StatusCode"]) or 1
        return 1

    def _enter(self, status: int, text: str) -> None:
        if status == 70:
            raise NodeFault(_NOT_SHARED.format(address()))
        if status in (71, 126, 127):
            raise StageFailed(f"the image {self.image.reference} has no bash, which stages are run with")
        if status == 72:
            raise StageFailed(f"the image {self.image.reference} has no user {self._order.options.user}")
        if status:
            self._require_running()
            raise StageFailed(f"cannot set up the stage's user in {self.image.reference}: {text[-300:]}")
        self._bash, identity = text.splitlines()[-2:]
        self._user, name, home = identity.split(" ", 2)
        self.variables |= {"HOME": home, "USER": name, "LOGNAME": name}

    def path(self, path: Path) -> str:
        if path.is_relative_to(self.stage_folder.workspace):
            return str("/workspace" / path.relative_to(self.stage_folder.workspace))
        return str("/ci-lib" / path.relative_to(self.stage_folder.inputs))

    def run(
        self, command: Sequence[str], output: Output, deadline: Deadline, variables: Variables | None = None
    ) -> int:
        return self._execute(command, self._user, {**self.variables, **(variables or {})}, output, deadline)

    def interact(self, command: Sequence[str], deadline: Deadline, variables: Variables) -> None:
        from ci_lib.runtime.docker.terminal import interact

        with engine_errors():
            command = with_bash_at(self._bash, command)
            interact(self._engine, self._name, command, self._user, {**self.variables, **variables}, deadline)

    def _execute(
        self, command: Sequence[str], user: str, variables: Variables, output: Output, deadline: Deadline
    ) -> int:
        with engine_errors():
            try:
                status = self.commands.run(with_bash_at(self._bash, command), user, variables, output, deadline)
            except docker.errors.APIError:
                self._require_running(deadline)
                raise
            if status > 128:
                self._require_running(deadline)
            return status

    def _require_running(self, deadline: Deadline | None = None) -> None:
        """A command that died with its container, as when the engine shuts down, has not failed."""
        (deadline or Deadline()).sleep_briefly()  # the engine learns of the container's end after the command's
        with suppress(docker.errors.NotFound):
            state = self._engine.api.inspect_container(self._name)["State"]
            if state["Running"] or state["OOMKilled"]:
                return
        raise NodeFault("the stage's container was stopped from outside, or the Docker engine is shutting down")

    def install(self, debs: Sequence[Path], log: StageLog, deadline: Deadline) -> None:
        command = ["bash", "-c", _script("install.sh"), "install", *map(self.path, debs)]
        proxies = {name: value for name, value in self.variables.items() if name.lower().endswith("_proxy")}
        if self._execute(command, _ROOT, proxies, log.write, deadline):
            log.flush()
            if OUTAGE.search(log.tail.decode(errors="replace")):
                raise ServiceFault("the packages need more than the image has, and apt cannot reach its repository")
            raise StageFailed("the packages cannot be installed; the log says why")

    def halt(self) -> None:
        self.commands.close()
        with engine_errors():
            self._engine.api.restart(self._name, timeout=0)
