"""The lines that start CK's own logs."""

import re
from dataclasses import dataclass

from ci_lib.results.benchmarks import gpu_model

UNTIMED = "splitK_gemm_verify"

_BRANCH = re.compile(r"(?m)^(?:On branch|Branch name:)[ \t]+(\S+)")
_NODE = re.compile(r"(?m)^Node name:[ \t]+(\S+)")
_ARCH = re.compile(r"(?m)^(?:GPU_arch:)?[ \t]*(?:Name:[ \t]+)?(gfx\w+)\s*$")
_UNITS = re.compile(r"Compute Unit:[ \t]+(\d{1,9})")


@dataclass(frozen=True)
class CkHeader:
    branch: str | None
    node: str | None
    gpu: str | None


def read_header(text: str) -> CkHeader | None:
    """None if `text` is not the start of a log of CK's."""
    branch, node = _BRANCH.search(text), _NODE.search(text)
    if not node and "GPU_arch:" not in text:
        return None
    return CkHeader(branch[1] if branch else None, node[1] if node else None, _first_gpu(text))


def _first_gpu(text: str) -> str | None:
    """ckProfiler uses the first GPU. Every agent has a line of compute units, CPUs first, but only GPUs are named."""
    architectures, units = _ARCH.findall(text), _UNITS.findall(text)
    if not architectures or not units:
        return None
    first = -len(architectures) if len(units) > len(architectures) else -1
    return gpu_model([(architectures[0], "", int(units[first]))])
