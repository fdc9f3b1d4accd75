"""The header that Composable Kernel's own scripts write at the start of a benchmark's log."""

import re
from dataclasses import dataclass

from ci_lib.results.benchmarks import gpu_model

# The one benchmark of CK's that checks results and takes no times.
UNTIMED_BENCHMARK = "splitK_gemm_verify"
# An ordinary build of 2024 wrote this log's header to another file.
LOG_WITHOUT_HEADER = "perf_grouped_conv_fwd_fp16.log"

_BRANCH = re.compile(r"(?m)^(?:On branch|Branch name:)[ \t]+(\S+)")
_NODE = re.compile(r"(?m)^Node name:[ \t]+(\S+)")
_ARCHITECTURE = re.compile(r"(?m)^(?:GPU_arch:)?[ \t]*(?:Name:[ \t]+)?(gfx\w+)\s*$")
_COMPUTE_UNITS = re.compile(r"Compute Unit:[ \t]+(\d{1,9})")


@dataclass(frozen=True)
class CkHeader:
    branch: str | None
    node: str | None
    gpu: str | None


def read_header(text: str) -> CkHeader | None:
    """Return what the header says, or None if `text` is not the start of one of CK's logs."""
    node = _first_capture(_NODE, text)
    if node is None and "GPU_arch:" not in text:
        return None
    return CkHeader(branch=_first_capture(_BRANCH, text), node=node, gpu=_first_gpu(text))


def _first_capture(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match[1] if match else None


def _first_gpu(text: str) -> str | None:
    """Return history's name for the first GPU in the header, which is the one that ckProfiler uses."""
    architectures = _ARCHITECTURE.findall(text)
    unit_counts = _COMPUTE_UNITS.findall(text)
    if not architectures or not unit_counts:
        return None

    # The header quotes rocminfo, which counts the compute units of every device, CPUs first, but names only the GPUs.
    cpu_count = len(unit_counts) - len(architectures)
    if cpu_count > 0:
        compute_units = unit_counts[cpu_count]
    else:
        compute_units = unit_counts[-1]
    return gpu_model([(architectures[0], "", int(compute_units))])
