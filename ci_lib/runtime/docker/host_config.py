"""Translates a stage's `container` options and its GPUs into what Docker calls a container's host configuration."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from docker.types import DeviceRequest, Mount, Ulimit

from ci_lib.config.containers import Container
from ci_lib.config.fields import bytes_in
from ci_lib.runtime.base import DeviceAccess
from ci_lib.system import files
from ci_lib.workspace.folder import StageFolder

# A container sees the stage's workspace and its inputs under these names.
WORKSPACE = "/workspace"
INPUTS = "/ci-lib"
# enter.sh hands the workspace to another user under this second name, which has none of the stage's mounts in it.
_WORKSPACE_WITHOUT_MOUNTS = "/.ci-lib-workspace"

# This is a limit and not a reservation. With Docker's default of 64 MB, tests on several GPUs hang.
_GPU_SHM_SIZE = "8g"
_UNLIMITED = -1
_ALL_GPUS = -1


def host_config_arguments(options: Container, gpus: DeviceAccess | None, stage_folder: StageFolder) -> dict[str, Any]:
    """Return the arguments for the SDK's `create_host_config`."""
    arguments = {
        "init": True,
        "mounts": _mounts(options, stage_folder),
        "network_mode": options.network,
        "shm_size": _shared_memory_bytes(options, gpus),
        "cap_add": options.capabilities,
        "security_opt": options.security_options,
    }
    if options.core_dumps is not None:
        core_size = _UNLIMITED if options.core_dumps else 0
        arguments["ulimits"] = [Ulimit(name="core", soft=core_size, hard=core_size)]
    if gpus:
        arguments["devices"] = [_device_mapping(path) for path in gpus.devices]
        arguments["group_add"] = list(gpus.groups)
        if gpus.by_driver:
            arguments["device_requests"] = [DeviceRequest(count=_ALL_GPUS, capabilities=[["gpu"]])]
    return arguments


def _mounts(options: Container, stage_folder: StageFolder) -> list[Mount]:
    mounts = [
        Mount(WORKSPACE, str(stage_folder.workspace), type="bind"),
        Mount(INPUTS, str(stage_folder.inputs), type="bind", read_only=True),
    ]
    for mount in options.mounts or ():
        mounts.append(Mount(mount.target, mount.source, type="bind", read_only=mount.read_only))
    if options.user:
        mounts.append(Mount(_WORKSPACE_WITHOUT_MOUNTS, str(stage_folder.workspace), type="bind"))
    return mounts


def _shared_memory_bytes(options: Container, gpus: DeviceAccess | None) -> int | None:
    if options.shm_size:
        return bytes_in(options.shm_size)
    if gpus:
        return bytes_in(_GPU_SHM_SIZE)
    return None


def _device_mapping(path: str) -> dict[str, str]:
    return {"PathOnHost": path, "PathInContainer": path, "CgroupPermissions": "rwm"}


def make_mount_points(options: Container, workspace: Path) -> None:
    """Make the mount points that lie in the workspace. The engine would make them, and their folders, as root."""
    for mount in options.mounts or ():
        target = PurePosixPath(mount.target)
        if not target.is_relative_to(WORKSPACE):
            continue
        mount_point = workspace / target.relative_to(WORKSPACE)
        # If something is in the way, the engine will say what it is.
        with suppress(OSError):
            if not files.is_inside(mount_point, workspace) or mount_point.exists():
                continue
            mount_point.parent.mkdir(parents=True, exist_ok=True)
            if Path(mount.source).is_dir():
                mount_point.mkdir()
            else:
                mount_point.touch()
