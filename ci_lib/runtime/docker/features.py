"""What kind of engine answers, and the set-ups under which ci-lib cannot run stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.utils import version_gte

from ci_lib.errors import ConfigurationFault

_CONTAINERD_DRIVER_STATUS = ["driver-type", "io.containerd.snapshotter.v1"]
_CONTAINERD_FOLDER = Path("/var/lib/containerd")
# This is the API of Docker 23, in which BuildKit became the default builder.
_BUILDKIT_API_VERSION = "1.42"


@dataclass(frozen=True)
class Limitation:
    """A set-up of the engine that ci-lib does not support. `doctor` and the stage's fault use the same words."""

    problem: str
    remedy: str

    def fault(self) -> ConfigurationFault:
        return ConfigurationFault(self.problem, hint=f"{self.remedy}.")


USER_NAMESPACES = Limitation(
    "the engine remaps users (userns-remap), so its containers cannot write to a stage's workspace",
    "ci-lib does not support that. Use an engine without userns-remap, or run without containers: --runtime host",
)
SELINUX = Limitation(
    "the engine enforces SELinux, which keeps its containers from reading a stage's workspace",
    "ci-lib does not label files for SELinux. Try container.security_options: [label=disable], "
    "or run without containers: --runtime host",
)
ROOTLESS_GROUPS = Limitation(
    "the engine is rootless, so its containers lose the user's groups, such as render",
    "A GPU's device files must be open to this user without a group, as through an ACL. "
    "Otherwise use an engine that runs as root, or run without containers: --runtime host",
)


@dataclass(frozen=True)
class Features:
    """What an engine says of itself."""

    is_podman: bool
    version: str
    # This is in Go's spelling, such as amd64.
    architecture: str
    builds_with_buildkit: bool
    # The engine keeps images and the layers of containers here.
    data_folder: Path
    container_runtimes: tuple[str, ...]
    is_rootless: bool
    remaps_users: bool
    enforces_selinux: bool
    has_cdi: bool
    # Podman and older releases of Docker have CDI devices without listing them.
    listed_cdi_devices: tuple[str, ...]

    @property
    def product(self) -> str:
        return "Podman" if self.is_podman else "Docker"


def read_features(version: Mapping[str, Any], info: Mapping[str, Any]) -> Features:
    """Return the features in the engine's answers to `docker version` and `docker info`."""
    is_podman = any("Podman" in component["Name"] for component in version.get("Components") or ())
    # An option reads like "name=seccomp,profile=default".
    security_options = {option.partition(",")[0] for option in info.get("SecurityOptions") or ()}
    return Features(
        is_podman=is_podman,
        version=version["Version"],
        architecture=version["Arch"],
        builds_with_buildkit=not is_podman and version_gte(version["ApiVersion"], _BUILDKIT_API_VERSION),
        data_folder=_data_folder(info),
        container_runtimes=tuple(sorted(info.get("Runtimes") or ())),
        is_rootless="name=rootless" in security_options,
        remaps_users="name=userns" in security_options,
        enforces_selinux="name=selinux" in security_options,
        has_cdi=is_podman or bool(info.get("CDISpecDirs")),
        listed_cdi_devices=tuple(device["ID"] for device in info.get("DiscoveredDevices") or ()),
    )


def _data_folder(info: Mapping[str, Any]) -> Path:
    driver_status = info.get("DriverStatus") or ()
    if _CONTAINERD_DRIVER_STATUS in driver_status and _CONTAINERD_FOLDER.exists():
        return _CONTAINERD_FOLDER
    return Path(info.get("DockerRootDir", "/"))
