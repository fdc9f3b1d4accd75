"""Translates a stage's `container` options and its GPUs into what Docker calls a container's host configuration."""

from typing import Any

from docker.types import DeviceRequest, Ulimit

from ci_lib.config.containers import UNLIMITED, Container, Limits, is_cdi_name, limits_in
from ci_lib.config.fields import bytes_in
from ci_lib.runtime.base import DeviceAccess
from ci_lib.workspace.folder import StageFolder

# This is a limit and not a reservation. With Docker's default of 64 MB, tests on several GPUs hang.
_GPU_SHM_SIZE = "8g"
_ALL_GPUS = -1
_SECCOMP_OPTION = "seccomp="


def host_config_arguments(options: Container, gpus: DeviceAccess | None) -> dict[str, Any]:
    """Return the arguments for the SDK's `create_host_config`, but for the mounts."""
    arguments: dict[str, Any] = {
        "init": True,
        "network_mode": options.network,
        "ipc_mode": options.ipc,
        "shm_size": _shared_memory_bytes(options, gpus),
        "cap_add": options.capabilities,
        "security_opt": options.security_options,
        "ulimits": _ulimits(options) or None,
    }
    if gpus:
        arguments["devices"] = [_device_mapping(device) for device in gpus.devices if not is_cdi_name(device)]
        arguments["group_add"] = list(gpus.groups)
        arguments["device_requests"] = _device_requests(gpus) or None
    return arguments


def with_profiles_in_files(options: Container, stage_folder: StageFolder) -> Container:
    """Return the options as Podman takes them, which wants a file where Docker wants a seccomp profile's text."""
    security_options = []
    for option in options.security_options or ():
        profile = option.removeprefix(_SECCOMP_OPTION)
        if profile.lstrip().startswith("{"):
            security_options.append(f"{_SECCOMP_OPTION}{stage_folder.write_input('seccomp.json', profile.encode())}")
        else:
            security_options.append(option)
    return options.model_copy(update={"security_options": security_options})


def _shared_memory_bytes(options: Container, gpus: DeviceAccess | None) -> int | None:
    if options.ipc == "host":
        # The container has the machine's /dev/shm. Docker would ignore a size, and Podman refuses one.
        return None
    if options.shm_size:
        return bytes_in(options.shm_size)
    if gpus:
        return bytes_in(_GPU_SHM_SIZE)
    return None


def _ulimits(options: Container) -> list[Ulimit]:
    limits_by_resource = {}
    if options.core_dumps is not None:
        core_size = UNLIMITED if options.core_dumps else 0
        limits_by_resource["core"] = Limits(core_size, core_size)
    for resource, text in (options.ulimits or {}).items():
        limits_by_resource[resource] = limits_in(text)
    return [Ulimit(name=name, soft=limits.soft, hard=limits.hard) for name, limits in limits_by_resource.items()]


def _device_mapping(path: str) -> dict[str, str]:
    return {"PathOnHost": path, "PathInContainer": path, "CgroupPermissions": "rwm"}


def _device_requests(gpus: DeviceAccess) -> list[DeviceRequest]:
    device_requests = []
    if gpus.by_driver:
        device_requests.append(DeviceRequest(count=_ALL_GPUS, capabilities=[["gpu"]]))
    cdi_names = [device for device in gpus.devices if is_cdi_name(device)]
    if cdi_names:
        device_requests.append(DeviceRequest(driver="cdi", device_ids=cdi_names))
    return device_requests
