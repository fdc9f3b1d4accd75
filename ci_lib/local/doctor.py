"""What this machine has and lacks for running stages, each problem with its remedy."""

import grp
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_lib.errors import Fault, MissingGpu, PermissionDenied
from ci_lib.gpu.devices import device_nodes
from ci_lib.gpu.listing import ToolNotInstalled, host_cards
from ci_lib.gpu.selection import describe, visible_cards
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.results.run import GpuInfo
from ci_lib.runtime import all_runtimes, choose_runtime
from ci_lib.runtime.checks import Check, check_disk
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline

_PUBLISHING_PROGRAMS = ("gpg", "gpg-agent", "dpkg-deb")


def examine(runtime_name: str | None) -> Iterator[Check]:
    """Yield the checks of `ci-lib doctor`: programs, locks, runtimes, GPUs and disk space."""
    chosen_runtime = choose_runtime(runtime_name)
    for program in "git", "bash", "tar":
        yield _check_program(program)
    yield _check_publishing_programs()
    lock_check = _check_lock_folder()
    yield lock_check

    # Listing cards takes a lock and a shell. Without either, a healthy GPU would be called broken.
    can_list_cards = lock_check.state == "ok" and shutil.which("bash") is not None
    vendors = list(VENDORS.values()) if can_list_cards else []
    listings = {vendor: host_cards(vendor, Deadline()) for vendor in vendors}
    working_vendors = [vendor for vendor, cards in listings.items() if not isinstance(cards, Fault)]
    has_driver_gpus = any(vendor.passed_in_by_driver for vendor in working_vendors)

    for runtime in all_runtimes():
        yield from runtime.doctor_checks(is_chosen=runtime is chosen_runtime, has_driver_gpus=has_driver_gpus)
    for vendor, cards in listings.items():
        yield from _check_gpus(vendor, cards)
    yield check_disk("disk", Path.cwd())


def _check_program(name: str) -> Check:
    path = shutil.which(name)
    if path is None:
        return Check(name, "problem", "not on PATH", f"Install {name}.")
    return Check(name, "ok", path)


def _check_publishing_programs() -> Check:
    missing = [program for program in _PUBLISHING_PROGRAMS if shutil.which(program) is None]
    if missing:
        remedy = "Only a stage with `publish` needs them. Install gpg, gpg-agent and dpkg."
        return Check("publishing", "absent", f"not on PATH: {', '.join(missing)}", remedy)
    return Check("publishing", "ok", f"{', '.join(_PUBLISHING_PROGRAMS)} are on PATH")


def _check_lock_folder() -> Check:
    try:
        folder = locks.machine_folder()
        if not os.access(folder, os.W_OK):
            return Check("locks", "problem", f"{folder} is not writable", f"Run: sudo chmod 1777 {folder}")
        locks.require_working_locks(folder)
    except Fault as fault:
        return Check("locks", "problem", fault.problem, fault.hint)
    return Check("locks", "ok", str(folder))


def _check_gpus(vendor: Vendor, cards: list[GpuInfo] | Fault) -> Iterator[Check]:
    topic = f"{vendor.name} GPUs"
    devices = [Path(device) for device in vendor.device_files()]
    has_devices = bool(devices) and all(device.exists() for device in devices)
    unsupported = vendor.unsupported_setup()
    if unsupported:
        yield Check(topic, "absent", unsupported.problem, unsupported.hint)
    elif isinstance(cards, list):
        yield _check_cards(topic, vendor, cards)
    elif isinstance(cards, ToolNotInstalled) and has_devices:
        yield Check(topic, "ok", f"the device files are there; an image's {vendor.tool} will list the cards")
    else:
        yield _explain_fault(topic, cards)
    if has_devices:
        yield _check_groups([node for device in devices for node in device_nodes(device)])


def _check_cards(topic: str, vendor: Vendor, cards: list[GpuInfo]) -> Check:
    hidden_count = len(cards) - len(visible_cards(vendor, cards, os.environ))
    selectors = " or ".join(vendor.selectors_in(os.environ))
    detail = describe(cards)
    if hidden_count:
        detail += f"; {selectors} hides {hidden_count}"
    if hidden_count == len(cards):
        return Check(topic, "absent", detail, f"Unset {selectors}, or name a card there.")
    return Check(topic, "ok", detail)


def _explain_fault(topic: str, fault: Fault) -> Check:
    if isinstance(fault, MissingGpu):
        return Check(topic, "absent", fault.problem, "Stages that need one are faults here, or use --skip-missing-gpu.")
    if isinstance(fault, PermissionDenied):
        remedy = "Join the device's group (sudo usermod -aG render,video $USER) and log in again."
    else:
        remedy = "Look in dmesg for the cause; reload the driver or reboot."
    return Check(topic, "problem", fault.problem, remedy)


def _check_groups(device_files: Sequence[Path]) -> Check:
    closed_files = [path for path in device_files if not os.access(path, os.R_OK | os.W_OK)]
    if not closed_files:
        return Check("groups", "ok", "this user may open the GPUs' device files")
    group_ids = sorted({path.stat().st_gid for path in closed_files})
    group_names = {group.gr_gid: group.gr_name for group in grp.getgrall()}
    groups = ",".join(group_names.get(group_id, str(group_id)) for group_id in group_ids)
    detail = f"this user is not in {groups}, which stages on the host need"
    return Check("groups", "problem", detail, f"Run: sudo usermod -aG {groups} $USER, and log in again.")
