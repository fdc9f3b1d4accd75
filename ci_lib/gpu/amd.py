"""AMD GPUs. They are listed with `rocminfo`, which unlike `rocm-smi` opens the cards as a program would."""

import os
import re
from collections.abc import Mapping, Sequence

from ci_lib.errors import ConfigurationFault, Fault, MissingGpu, NodeFault, PermissionDenied, UnsuitableGpu
from ci_lib.gpu.vendor import TOOL_MISSING_STATUS, Vendor, first_line_with, is_slurm_job, last_line
from ci_lib.results.run import GpuInfo

# rocminfo prints a block of fields for each CPU and each GPU, and calls both agents.
_AGENT_HEADING = re.compile(r"^Agent \d+\s*$", re.MULTILINE)
_FIELD = re.compile(r"^[ \t]*([A-Za-z ]+):[ \t]*(.*?)\s*$", re.MULTILINE)
_UUID = re.compile(r"GPU-[0-9a-fA-F]{4,}")
_CANNOT_OPEN_DEVICE = re.compile(r"Unable to open /dev/kfd read-write:[ \t]*(?P<cause>.*)")
_WSL_HINT = (
    "ci-lib does not support AMD GPUs under WSL: it passes a container only /dev/dxg. ROCm also needs libdxcore.so "
    "and librocdxg.so in container.mounts, and HSA_ENABLE_DXG_DETECTION=1 in env."
)


class Amd(Vendor):
    name = "amd"
    pci_id = "0x1002"
    tool = "rocminfo"
    probe = (
        "PATH=$PATH:${ROCM_PATH:-/opt/rocm}/bin:/opt/rocm/bin; "
        f"command -v rocminfo >/dev/null || exit {TOOL_MISSING_STATUS}; "
        "rocminfo"
    )
    tool_comes_with_image = True
    passed_in_by_driver = False
    selectors = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    architecture_form = re.compile(r"gfx[0-9a-f]+")
    example_architecture = "gfx90a"

    def read(self, status: int, text: str) -> list[GpuInfo]:
        try:
            return self._read_cards(status, text)
        except NodeFault as fault:
            if not _is_under_wsl():
                raise
            # /dev/dxg is there for any vendor's card, so a missing GPU may be just that.
            fault_class = UnsuitableGpu if isinstance(fault, MissingGpu) else ConfigurationFault
            raise fault_class(fault.problem, hint=_WSL_HINT) from fault

    def _read_cards(self, status: int, text: str) -> list[GpuInfo]:
        _require_no_error(status, text)
        _preamble, *agent_blocks = _AGENT_HEADING.split(text)
        agents = [_read_fields(block) for block in agent_blocks]
        if not agents:
            raise MissingGpu(f"rocminfo lists no GPU: {last_line(text)}")
        gpu_agents = [agent for agent in agents if agent.get("Device Type") == "GPU"]
        if not gpu_agents:
            raise MissingGpu("rocminfo lists no GPU, only CPUs")

        cards = []
        for index, agent in enumerate(gpu_agents):
            compute_units = agent.get("Compute Unit", "")
            card = GpuInfo(
                index=index,
                arch=self.architecture(agent.get("Name", "")),
                model=agent.get("Marketing Name", ""),
                compute_units=int(compute_units) if compute_units.isdecimal() else None,
                uuid=_unique_uuid(agent, gpu_agents),
            )
            cards.append(card)
        return cards

    def architecture(self, spelling: str) -> str:
        # Features, as in gfx90a:xnack+, are modes of one and the same card.
        without_features = spelling.partition(":")[0]
        return without_features.lower()

    def visibility_variables(self, cards: Sequence[GpuInfo]) -> Mapping[str, str | None]:
        indices = ",".join(str(card.index) for card in cards)
        # HIP and OpenCL would apply these on top of the first, where their numbers would mean different cards.
        later_selectors = dict.fromkeys(["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"], None)
        return {"ROCR_VISIBLE_DEVICES": indices, **later_selectors}

    def selectors_in(self, variables: Mapping[str, str]) -> list[str]:
        selectors = super().selectors_in(variables)
        # HIP reads CUDA's variable only where its own is not set.
        if "HIP_VISIBLE_DEVICES" in selectors and "CUDA_VISIBLE_DEVICES" in selectors:
            selectors.remove("CUDA_VISIBLE_DEVICES")
        # Slurm writes one grant into the variables of every vendor. The copy is no second choice among those cards.
        if is_slurm_job(variables) and len({variables[selector] for selector in selectors}) == 1:
            return selectors[:1]
        return selectors

    def device_files(self) -> list[str]:
        if _is_under_wsl():
            return ["/dev/dxg"]
        return ["/dev/kfd", "/dev/dri"]

    def unsupported_setup(self) -> Fault | None:
        if _is_under_wsl():
            return ConfigurationFault("this machine runs under WSL", hint=_WSL_HINT)
        return None


def _is_under_wsl() -> bool:
    return os.path.exists("/dev/dxg") and not os.path.exists("/dev/kfd")


def _read_fields(agent_block: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in _FIELD.findall(agent_block):
        # The first value is the agent's own. `Name` comes again under each of its instruction sets.
        fields.setdefault(name, value)
    return fields


def _unique_uuid(agent: Mapping[str, str], gpu_agents: Sequence[Mapping[str, str]]) -> str | None:
    """Return the card's UUID, unless it is a placeholder or other cards have it too."""
    uuid = agent.get("Uuid", "")
    all_uuids = [other.get("Uuid") for other in gpu_agents]
    if _UUID.fullmatch(uuid) and all_uuids.count(uuid) == 1:
        return uuid
    return None


def _require_no_error(status: int, text: str) -> None:
    """Raise the fault that rocminfo reports. Its text comes first, since its exit status may be 0 all the same."""
    refusal = _CANNOT_OPEN_DEVICE.search(text)
    if refusal:
        raise _device_fault(refusal["cause"].strip())
    # Up to ROCm 4.0 this is only a warning, which a driver that is built into the kernel brings on too.
    has_reached_driver = "Able to open /dev/kfd" in text or _AGENT_HEADING.search(text) is not None
    if "ROCk module is NOT loaded" in text and not has_reached_driver:
        raise MissingGpu("the amdgpu driver is not loaded (rocminfo: ROCk module is NOT loaded)")
    error_line = first_line_with(text, "HSA_STATUS_ERROR")
    if error_line:
        raise NodeFault(f"rocminfo failed: {error_line}")
    if status != 0:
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
