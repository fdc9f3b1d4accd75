"""NVIDIA GPUs. They are listed with `nvidia-smi`."""

import re
from collections.abc import Mapping, Sequence

from ci_lib.errors import MissingGpu, NodeFault
from ci_lib.gpu.vendor import TOOL_MISSING_STATUS, Vendor, first_line_with, last_line
from ci_lib.results.run import GpuInfo

# The query asks for the temperature because a broken card shows an error in its place.
_QUERY = "--query-gpu=index,uuid,name,compute_cap,driver_version,temperature.gpu --format=csv,noheader,nounits"
# It matches the first four columns of a card's line. A model's name may have commas in it.
_CARD_LINE = re.compile(
    r"^\s*(?P<index>\d+), *(?P<uuid>[^,\s]+), *(?P<model>.+?), *(?P<capability>\d+\.\d+) *(?:,|\r?$)", re.MULTILINE
)
_ARCHITECTURE = re.compile(r"(?:sm_?|compute_)?(?P<major>\d+)\.?(?P<minor>\d)[af]?")

_NO_GPU_PHRASES = ("No devices were found", "couldn't communicate with the NVIDIA driver")
_BROKEN_GPU_PHRASES = (
    "ERR!",
    "Unknown Error",
    "GPU is lost",
    "requires reset",
    "Failed to initialize NVML",
    "Unable to determine",
)


class Nvidia(Vendor):
    name = "nvidia"
    tool = "nvidia-smi"
    probe = f"command -v nvidia-smi >/dev/null || exit {TOOL_MISSING_STATUS}; nvidia-smi {_QUERY}"
    tool_comes_with_image = False
    passed_in_by_driver = True
    selectors = ("CUDA_VISIBLE_DEVICES",)

    def read(self, status: int, text: str) -> list[GpuInfo]:
        _require_no_error(status, text)
        cards = [self._read_card(line) for line in _CARD_LINE.finditer(text)]
        if not cards:
            raise MissingGpu(f"nvidia-smi lists no GPU: {last_line(text)}")
        return cards

    def _read_card(self, line: re.Match[str]) -> GpuInfo:
        architecture = self.architecture(line["capability"])
        return GpuInfo(index=int(line["index"]), uuid=line["uuid"], model=line["model"], arch=architecture)

    def architecture(self, spelling: str) -> str:
        # sm_90, sm_90a, 90 and 9.0 all name the same cards.
        version = _ARCHITECTURE.fullmatch(spelling.lower())
        if not version:
            return spelling
        return f"sm_{version['major']}{version['minor']}"

    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        indices = ",".join(str(card.index) for card in cards)
        # nvidia-smi numbers the cards by bus, and CUDA numbers them by speed unless it is told otherwise.
        return {"CUDA_VISIBLE_DEVICES": indices, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _require_no_error(status: int, text: str) -> None:
    """Raise the fault that nvidia-smi reports. Its text comes first, since its exit status may be 0 all the same."""
    no_gpu_line = first_line_with(text, *_NO_GPU_PHRASES)
    if no_gpu_line:
        raise MissingGpu(f"nvidia-smi lists no GPU: {no_gpu_line}")
    error_line = first_line_with(text, *_BROKEN_GPU_PHRASES)
    if error_line:
        raise NodeFault(f"nvidia-smi reports an error: {error_line}")
    if status != 0:
        raise NodeFault(f"nvidia-smi exited with status {status}: {last_line(text)}")
