"""The device files through which a container reaches its GPUs."""

import os
from pathlib import Path

from ci_lib.config.model import Gpu as Wanted
from ci_lib.errors import MissingGpu
from ci_lib.gpu.vendors import VENDORS
from ci_lib.runtime.base import DeviceAccess


def device_access(wanted: Wanted, in_container: bool) -> DeviceAccess:
    """Raises MissingGpu if a device file is missing. On the host the vendor's tool knows best which it needs."""
    vendor = VENDORS.get(wanted.vendor) if in_container and wanted.devices is None else None
    devices = vendor.device_files() if vendor else wanted.devices or []
    for device in devices:
        if not os.path.exists(device):
            raise MissingGpu(
                f"{device} does not exist: no such GPU here, or its driver is not loaded", hint="See: ci-lib doctor"
            )
    groups = {str(file.stat().st_gid) for device in devices for file in device_nodes(Path(device))}
    return DeviceAccess(tuple(devices), tuple(sorted(groups)), bool(vendor and vendor.passed_in_by_driver))


def device_nodes(device: Path) -> list[Path]:
    return [path for path in (device, *device.glob("*")) if path.exists() and not path.is_dir()]
