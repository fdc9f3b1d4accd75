"""The device files through which a container reaches its GPUs."""

import os
from pathlib import Path

from ci_lib.config.containers import is_cdi_name
from ci_lib.config.gpus import Gpu
from ci_lib.errors import MissingGpu, UnsuitableGpu
from ci_lib.gpu import bus
from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS
from ci_lib.runtime.base import DeviceAccess


def device_access(request: Gpu, in_container: bool) -> DeviceAccess:
    """Return what a stage needs to reach the GPUs that it asks for. Raise MissingGpu if a device file is missing."""
    vendor = VENDORS.get(request.vendor)
    if vendor and in_container and request.devices is None:
        devices = vendor.device_files()
        by_driver = vendor.passed_in_by_driver
    else:
        # Only the stage's own list counts here. On the host, the vendor's tool knows best which files it needs.
        devices = request.devices or []
        by_driver = False

    group_ids: set[str] = set()
    for device in devices:
        if is_cdi_name(device):
            # Only the engine knows which files such a name stands for.
            continue
        if not os.path.exists(device):
            raise _missing_device_fault(device, vendor)
        group_ids.update(str(node.stat().st_gid) for node in device_nodes(Path(device)))
    return DeviceAccess(devices=tuple(devices), groups=tuple(sorted(group_ids)), by_driver=by_driver)


def _missing_device_fault(device: str, vendor: Vendor | None) -> MissingGpu:
    hint = "See: ci-lib doctor"
    if vendor and device in vendor.device_files() and bus.has_card_of(vendor):
        return MissingGpu(f"{device} does not exist, although there is a card: its driver is not loaded", hint=hint)
    return UnsuitableGpu(f"{device} does not exist: no such GPU here, or its driver is not loaded", hint=hint)


def device_nodes(device: Path) -> list[Path]:
    """Return the device file itself, or the files in it if it is a folder, as /dev/dri is."""
    candidates = [device, *device.glob("*")]
    return [path for path in candidates if path.exists() and not path.is_dir()]
