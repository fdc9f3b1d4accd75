"""The ways in which an engine passes GPUs in other than as device files, and what it means when it cannot."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from ci_lib.config.containers import is_cdi_name
from ci_lib.errors import SetupFault, UnsuitableGpu
from ci_lib.runtime.base import DeviceAccess
from ci_lib.runtime.docker.features import Features

_NVIDIA_CDI_KIND = "nvidia.com/gpu"
ALL_NVIDIA_GPUS = f"{_NVIDIA_CDI_KIND}=all"
# Docker hands a request for "gpu" to this program of the NVIDIA Container Toolkit.
_NVIDIA_HOOK = "nvidia-container-runtime-hook"
_CDI_FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))
_LISTING_SECONDS = 3

_REFUSAL_PHRASES = (
    "could not select device driver",
    "error gathering device information",
    "failed to discover GPU vendor",
    "unresolvable CDI devices",
)


def ways_to_pass_in(gpus: DeviceAccess | None, features: Features) -> list[DeviceAccess | None]:
    """Return what to ask the engine for, in the order in which to try it."""
    if not gpus or not gpus.by_driver or not features.has_cdi:
        return [gpus]
    through_cdi = replace(gpus, devices=(*gpus.devices, ALL_NVIDIA_GPUS), by_driver=False)
    if features.is_podman:
        # Podman drops a request for "gpu" without a word.
        return [through_cdi]
    return [gpus, through_cdi]


def is_refusal(explanation: str) -> bool:
    """Return whether the engine's error says that it cannot pass a device in."""
    return any(phrase in explanation for phrase in _REFUSAL_PHRASES)


def refusal_fault(gpus: DeviceAccess, features: Features, explanation: str) -> SetupFault:
    """Return the fault for a refusal. The GPU counts as missing, and may be skipped, only if the machine lacks it."""
    problem = f"{features.product} cannot pass the GPU in: {explanation}"
    cdi_names = [device for device in gpus.devices if is_cdi_name(device)]
    asks_for_nvidia = gpus.by_driver or any(name.startswith(_NVIDIA_CDI_KIND) for name in cdi_names)
    if cdi_names and not features.has_cdi:
        hint = "This engine has no CDI. Use a current Docker or Podman, or name device files in gpu.devices."
    elif asks_for_nvidia:
        hint = f"{nvidia_remedy(features)}. See: ci-lib doctor"
    else:
        hint = "See: ci-lib doctor"
    if asks_for_nvidia and _has_nvidia_cards():
        return SetupFault(problem, hint=hint)
    return UnsuitableGpu(problem, hint=hint)


def nvidia_passage(features: Features) -> str | None:
    """Return how the engine will pass NVIDIA's cards in, for `doctor`, or None if it has no way."""
    if not features.is_podman and shutil.which(_NVIDIA_HOOK):
        return _NVIDIA_HOOK
    if ALL_NVIDIA_GPUS in features.listed_cdi_devices or (features.has_cdi and _has_nvidia_specification()):
        return f"the CDI device {ALL_NVIDIA_GPUS}"
    return None


def nvidia_remedy(features: Features) -> str:
    write_specification = "run: sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"
    install_hook = f"Install the NVIDIA Container Toolkit with its {_NVIDIA_HOOK} and restart Docker"
    if features.is_podman:
        return f"Install the NVIDIA Container Toolkit, and {write_specification}"
    if features.has_cdi:
        return f"{install_hook}, or {write_specification}"
    return install_hook


def _has_nvidia_specification() -> bool:
    for folder in _CDI_FOLDERS:
        for path in [*folder.glob("*.yaml"), *folder.glob("*.json")]:
            if _NVIDIA_CDI_KIND in path.read_text(errors="replace"):
                return True
    return False


def _has_nvidia_cards() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, timeout=_LISTING_SECONDS)
    except subprocess.TimeoutExpired:
        # Only a driver that has cards to wake takes so long.
        return True
    return listing.returncode == 0 and bool(listing.stdout.strip()) and b"No devices" not in listing.stdout
