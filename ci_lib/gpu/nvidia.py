"""NVIDIA GPUs, through `nvidia-smi`."""

import re
from collections.abc import Mapping, Sequence

from ci_lib.errors import MissingGpu, NodeFault
from ci_lib.gpu.vendor import Vendor, first_line_with, last_line
from ci_lib.results.run import GpuInfo

# The temperature is asked for because a sick card gives itself away there.
_QUERY = "--query-gpu=index,uuid,name,compute_cap,driver_version,temperature.gpu --format=csv,noheader,nounits"
_SICK = ("ERR!", "Unknown Error", "GPU is lost", "requires reset", "Failed to initialize NVML", "Unable to determine")


class Nvidia(Vendor):
    name = "nvidia"
    tool = "nvidia-smi"
    probe = f"command -v nvidia-smi >/dev/null || exit 127; nvidia-smi {_QUERY}"
    tool_comes_with_image = False
    passed_in_by_driver = True
    selectors = ("CUDA_VISIBLE_DEVICES",)

    def read(self, status: int, text: str) -> list[GpuInfo]:
        if line := first_line_with(text, "No devices were found", "couldn't communicate with the NVIDIA driver"):
            raise MissingGpu(f"nvidia-smi lists no GPU: {line}")
        if line := first_line_with(text, *_SICK):
            raise NodeFault(f"nvidia-smi reports an error: {line[:300]}")
        if status:
            raise NodeFault(f"nvidia-smi exited with status {status}: {last_line(text)}")
        rows = re.findall(r"(?m)^\s*(\d+), *([^,\s]+), *(.+?), *(\d+\.\d+) *(?:,|\r?$)", text)
        if not rows:
            raise MissingGpu(f"nvidia-smi lists no GPU: {last_line(text)}")
        return [
            GpuInfo(index=int(i), uuid=uuid, model=model, arch=self.architecture(cc)) for i, uuid, model, cc in rows
        ]

    def architecture(self, wanted: str) -> str:
        """sm_90, sm_90a, 90 and 9.0 all name the same cards."""
        found = re.fullmatch(r"(?:sm_?|compute_)?(\d+)\.?(\d)[af]?", wanted.lower())
        return f"sm_{found[1]}{found[2]}" if found else wanted

    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        # nvidia-smi numbers cards by bus, and CUDA by speed unless told otherwise.
        indices = ",".join(str(card.index) for card in cards)
        return {"CUDA_VISIBLE_DEVICES": indices, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
