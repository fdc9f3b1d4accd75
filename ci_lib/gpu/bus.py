"""Asks the PCI bus whose cards this machine has. It knows even where their driver has failed."""

from contextlib import suppress
from pathlib import Path

from ci_lib.gpu.vendor import Vendor
from ci_lib.gpu.vendors import VENDORS

DEVICES_FOLDER = Path("/sys/bus/pci/devices")
# These are display controllers, and processing accelerators such as the MI300.
_GPU_CLASSES = ("0x03", "0x12")


def has_card_of(vendor: Vendor) -> bool:
    for device in DEVICES_FOLDER.glob("*"):
        with suppress(OSError):
            is_gpu = (device / "class").read_text().startswith(_GPU_CLASSES)
            if is_gpu and (device / "vendor").read_text().strip() == vendor.pci_id:
                return True
    return False


def has_only_cards_of_others(vendor: Vendor) -> bool:
    return not has_card_of(vendor) and any(has_card_of(other) for other in VENDORS.values())
