"""What this machine has and lacks for running stages, each problem with its remedy."""

import grp
import os
import shutil
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ci_lib.errors import Fault, MissingGpu, TimedOut
from ci_lib.gpu.check import NoTool, describe, selected
from ci_lib.gpu.devices import device_nodes
from ci_lib.gpu.preflight import host_cards
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.results.run import GpuInfo
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace import disk

_HOST_RUNTIME = "or run without containers: --runtime host"


@dataclass(frozen=True)
class Check:
    """`absent` is something that only some stages need."""

    topic: str
    state: Literal["ok", "absent", "problem"]
    detail: str
    remedy: str = ""


def examine(runtime: str) -> Iterator[Check]:
    yield from _programs()
    can_lock = yield from _lock_folder()
    runtimes = yield from _engine(runtime)
    for vendor in VENDORS.values() if can_lock and shutil.which("bash") else ():
        yield from _gpus(vendor, runtimes)
    yield _disk("disk", Path.cwd())


def _programs() -> Iterator[Check]:
    for name in "git", "bash", "tar":
        path = shutil.which(name)
        yield (Check(name, "ok", path) if path else Check(name, "problem", "not on PATH", f"Install {name}."))


def _lock_folder() -> Generator[Check, None, bool]:
    try:
        folder = locks.machine_folder()
    except Fault as fault:
        yield Check("locks", "problem", *str(fault).rsplit(". ", 1))
        return False
    if not os.access(folder, os.W_OK):
        yield Check("locks", "problem", f"{folder} is not writable", f"Run: sudo chmod 1777 {folder}")
        return False
    yield Check("locks", "ok", str(folder))
    return True


def _engine(runtime: str) -> Generator[Check, None, list[str] | None]:
    from ci_lib.runtime.docker.engine import address, connect

    try:
        with connect(Deadline(seconds=20)) as engine:
            info = engine.api.info()
    except (Fault, TimedOut) as error:
        denied = "Permission denied" in str(error)
        remedy = (
            "Join its group (sudo usermod -aG docker $USER) and log in again"
            if denied
            else "Start Docker, set DOCKER_HOST"
        )
        state: Literal["absent", "problem"] = "problem" if runtime == "docker" else "absent"
        yield Check("engine", state, str(error).split(". Start one")[0], f"{remedy}, {_HOST_RUNTIME}.")
        return None
    yield Check("engine", "ok", f"Docker {info.get('ServerVersion')} at {address()}")
    runtimes = sorted(info.get("Runtimes") or ())
    yield Check("runtimes", "ok", ", ".join(runtimes))
    if os.path.exists(folder := info.get("DockerRootDir", "")):
        yield _disk("engine's disk", Path(folder))
    return runtimes


def _gpus(vendor: Vendor, runtimes: list[str] | None) -> Iterator[Check]:
    topic, cards = f"{vendor.name} GPUs", host_cards(vendor, Deadline())
    devices = [Path(device) for device in vendor.device_files()]
    has_devices = bool(devices) and all(device.exists() for device in devices)
    if isinstance(cards, list):
        yield _cards(topic, vendor, cards)
        if vendor.passed_in_by_driver and runtimes is not None and not _has_toolkit(runtimes):
            remedy = "Install the NVIDIA Container Toolkit and restart Docker"
            yield Check("GPU runtime", "problem", "Docker cannot pass these GPUs in", f"{remedy}, {_HOST_RUNTIME}.")
    elif isinstance(cards, NoTool) and has_devices:
        yield Check(topic, "ok", f"the device files are there; an image's {vendor.tool} will list the cards")
    else:
        detail = str(cards).removesuffix(" See: ci-lib doctor")
        if isinstance(cards, MissingGpu):
            yield Check(topic, "absent", detail, "Stages that need one are faults here, or use --skip-missing-gpu.")
        else:
            yield Check(topic, "problem", detail, _remedy_for(detail))
    if has_devices:
        yield _groups([node for device in devices for node in device_nodes(device)])


def _cards(topic: str, vendor: Vendor, cards: list[GpuInfo]) -> Check:
    hidden, names = len(cards) - len(selected(vendor, cards, os.environ)), " or ".join(vendor.selectors_in(os.environ))
    detail = describe(cards) + (f"; {names} hides {hidden}" if hidden else "")
    if hidden == len(cards):
        return Check(topic, "absent", detail, f"Unset {names}, or name a card there.")
    return Check(topic, "ok", detail)


def _remedy_for(fault: str) -> str:
    if "permission denied" in fault.lower():
        return "Join the device's group (sudo usermod -aG render,video $USER) and log in again."
    return "Look in dmesg for the cause; reload the driver or reboot."


def _has_toolkit(runtimes: list[str]) -> bool:
    return "nvidia" in runtimes or any(map(shutil.which, ("nvidia-container-runtime-hook", "nvidia-ctk")))


def _groups(nodes: list[Path]) -> Check:
    closed = sorted({node.stat().st_gid for node in nodes if not os.access(node, os.R_OK | os.W_OK)})
    if not closed:
        return Check("groups", "ok", "this user may open the GPUs' device files")
    known = {group.gr_gid: group.gr_name for group in grp.getgrall()}
    names = ",".join(known.get(gid, str(gid)) for gid in closed)
    detail = f"this user is not in {names}, which stages on the host need"
    return Check("groups", "problem", detail, f"Run: sudo usermod -aG {names} $USER, and log in again.")


def _disk(topic: str, folder: Path) -> Check:
    free = shutil.disk_usage(folder).free
    detail = f"{free / 2**30:,.1f} GB free in {folder}"
    if free >= disk.minimum():
        return Check(topic, "ok", detail)
    remedy = f"Stages need {disk.minimum() >> 20:,} MB. Remove old runs from .ci-lib/runs, or run: docker image prune"
    return Check(topic, "problem", detail, remedy)
