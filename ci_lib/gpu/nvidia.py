"""NVIDIA GPUs. They are listed with `nvidia-smi`."""

import re
from collections.abc import Mapping, Sequence

from ci_lib.errors import MissingGpu, NodeFault
from ci_lib.gpu.vendor import TOOL_MISSING_STATUS, UNKNOWN_ARCHITECTURE, Vendor, first_line_with, last_line
from ci_lib.results.run import GpuInfo

# The queries ask for the temperature because a broken card shows an error in its place.
_QUERY = "--query-gpu=index,uuid,name,compute_cap,driver_version,temperature.gpu --format=csv,noheader,nounits"
_OLD_DRIVER_QUERY = "--query-gpu=index,uuid,name,driver_version,temperature.gpu --format=csv,noheader,nounits"
# Old drivers, such as 470, refuse the first query with a message that has this word.
_REFUSED_FIELD = "compute_cap"
_PROBE = f"""command -v nvidia-smi >/dev/null || exit {TOOL_MISSING_STATUS}
status=0
answer=$(nvidia-smi {_QUERY} 2>&1) || status=$?
echo "$answer"
[[ $answer == *{_REFUSED_FIELD}* ]] || exit $status
nvidia-smi {_OLD_DRIVER_QUERY}"""

# A model's name may have commas in it, so it ends where the next column begins. A value that is unknown is in brackets.
_LINE_START = r"^\s*(?P<index>\d+), *(?P<uuid>[^,\s]+), *(?P<model>.+?), *"
_CARD_LINE = re.compile(_LINE_START + r"(?P<capability>\d+\.\d+|\[[^]]*\]) *(?:,|\r?$)", re.MULTILINE)
_OLD_DRIVER_CARD_LINE = re.compile(_LINE_START + r"[^,\n]*,[^,\n]*$", re.MULTILINE)
_ARCHITECTURE = re.compile(r"(?:sm_?|compute_)?(?P<major>\d+)\.?(?P<minor>\d)[af]?")
# These are the common cards of the drivers that do not tell a compute capability.
_ARCHITECTURES_BY_MODEL = {
    r"K80": "sm_37",
    r"P100": "sm_60",
    r"P40?|GTX 10[5-8]0": "sm_61",
    r"V100S?|TITAN V": "sm_70",
    r"T4|GTX 16[56]0|RTX 20[6-8]0|Quadro RTX \d000|TITAN RTX": "sm_75",
    r"A100|A30": "sm_80",
    r"A10G?|A16|A40|RTX A\d{4}|RTX 30[5-9]0": "sm_86",
}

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
    pci_id = "0x10de"
    tool = "nvidia-smi"
    probe = _PROBE
    tool_comes_with_image = False
    passed_in_by_driver = True
    selectors = ("CUDA_VISIBLE_DEVICES",)
    architecture_form = re.compile(r"sm_\d+")
    example_architecture = "sm_90"

    def read(self, status: int, text: str) -> list[GpuInfo]:
        _require_no_error(status, text)
        card_line = _OLD_DRIVER_CARD_LINE if _REFUSED_FIELD in text else _CARD_LINE
        cards = [self._read_card(line) for line in card_line.finditer(text)]
        if not cards:
            raise MissingGpu(f"nvidia-smi lists no GPU: {last_line(text)}")
        return cards

    def _read_card(self, line: re.Match[str]) -> GpuInfo:
        architecture = self.architecture(line.groupdict().get("capability", ""))
        if not self.architecture_form.fullmatch(architecture):
            architecture = _architecture_of_model(line["model"])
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


def _architecture_of_model(model: str) -> str:
    for pattern, architecture in _ARCHITECTURES_BY_MODEL.items():
        if re.search(rf"\b(?:{pattern})\b", model):
            return architecture
    return UNKNOWN_ARCHITECTURE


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
