"""AMD GPUs, through `rocminfo`: unlike `rocm-smi`, it opens the cards as a program would."""

import os
import re
from collections.abc import Mapping, Sequence

from ci_lib.errors import MissingGpu, NodeFault, PermissionDenied
from ci_lib.gpu.vendor import Vendor, first_line_with, last_line
from ci_lib.results.run import GpuInfo


class Amd(Vendor):
    name = "amd"
    tool = "rocminfo"
    probe = "PATH=$PATH:${ROCM_PATH:-/opt/rocm}/bin:/opt/rocm/bin; command -v rocminfo >/dev/null || exit 127; rocminfo"
    tool_comes_with_image = True
    passed_in_by_driver = False
    selectors = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

    def read(self, status: int, text: str) -> list[GpuInfo]:
        _refuse_broken(status, text)
        agents = [_fields(block) for block in re.split(r"(?m)^Agent \d+\s*$", text)[1:]]
        cards = [agent for agent in agents if agent.get("Device Type") == "GPU"]
        if not cards:
            raise MissingGpu("rocminfo lists no GPU" + (", only CPUs" if agents else f": {last_line(text)}"))
        uuids = [card.get("Uuid", "") for card in cards]
        return [
            GpuInfo(
                index=index,
                arch=self.architecture(card.get("Name", "")),
                model=card.get("Marketing Name", ""),
                compute_units=int(units) if (units := card.get("Compute Unit", "")).isdecimal() else None,
                uuid=uuid if re.fullmatch(r"GPU-[0-9a-fA-F]{4,}", uuid) and uuids.count(uuid) == 1 else None,
            )
            for index, (card, uuid) in enumerate(zip(cards, uuids, strict=True))
        ]

    def architecture(self, wanted: str) -> str:
        """Features, as in gfx90a:xnack+, are modes of one card."""
        return wanted.partition(":")[0].lower()

    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        # HIP applies the other two on top, where their numbers would mean different cards.
        indices = ",".join(str(card.index) for card in cards)
        return {"ROCR_VISIBLE_DEVICES": indices, "HIP_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None}

    def selectors_in(self, variables: Mapping[str, str]) -> list[str]:
        """HIP reads CUDA's variable where its own is not set."""
        unread = "CUDA_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in variables else None
        return [name for name in super().selectors_in(variables) if name != unread]

    def device_files(self) -> list[str]:
        under_wsl = os.path.exists("/dev/dxg") and not os.path.exists("/dev/kfd")
        return ["/dev/dxg"] if under_wsl else ["/dev/kfd", "/dev/dri"]


def _fields(block: str) -> dict[str, str]:
    """The first of each field: `Name` comes again under each instruction set."""
    return dict(reversed(re.findall(r"(?m)^[ \t]*([A-Za-z ]+):[ \t]*(.*?)\s*$", block)))


def _refuse_broken(status: int, text: str) -> None:
    if "ROCk module is NOT loaded" in text:
        raise MissingGpu("the amdgpu driver is not loaded (rocminfo: ROCk module is NOT loaded)")
    if found := re.search(r"Unable to open /dev/kfd read-write:[ \t]*(.*)", text):
        raise _device_fault(found[1].strip())
    if line := first_line_with(text, "HSA_STATUS_ERROR"):
        raise NodeFault(f"rocminfo failed: {line[:300]}")
    if status:
        raise NodeFault(f"rocminfo exited with status {status}: {last_line(text)}")


def _device_fault(cause: str) -> NodeFault:
    """Return the fault for the reason that rocminfo gave for not opening /dev/kfd."""
    problem = f"rocminfo cannot open /dev/kfd ({cause.lower()})"
    hint = "See: ci-lib doctor"
    if cause.startswith("No such file"):
        return MissingGpu(problem, hint=hint)
    if cause != "Permission denied":
        return NodeFault(problem, hint=hint)
    if os.path.exists("/dev/kfd"):
        problem += f". The device belongs to group {os.stat('/dev/kfd').st_gid}"
    return PermissionDenied(problem, hint=hint)
