"""How many tests run at a time, and which GPUs each of them sees."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ci_lib.config.gpus import Gpu
from ci_lib.config.tests import Suite
from ci_lib.errors import SetupFault
from ci_lib.gpu.vendors import VENDORS
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import Variables


@dataclass(frozen=True)
class Workers:
    """The places in which a suite's tests run side by side."""

    # For each worker, the lines of bash that show a process only that worker's GPUs. Without GPUs they are empty.
    preambles: tuple[str, ...]
    # The lines that show a process all of the stage's GPUs.
    preamble_for_all_gpus: str = ""
    gpus_per_test: int = 1

    @property
    def count(self) -> int:
        return len(self.preambles)

    @property
    def have_gpus(self) -> bool:
        return bool(self.preamble_for_all_gpus)


def workers_for(suite: Suite, request: Gpu | None, gpus: Sequence[GpuInfo]) -> Workers:
    """Share the stage's GPUs out. If the suite asks for more workers than that gives, they share cards in turn."""
    asked_count = int(suite.workers or 0)
    if request is None:
        return Workers(("",) * (asked_count or len(os.sched_getaffinity(0))))
    if request.vendor not in VENDORS:
        # Nothing is known of how to hide such a card from a program.
        return Workers(("",) * (asked_count or 1))

    vendor = VENDORS[request.vendor]
    size = int(suite.gpus_per_test)
    if size > len(gpus):
        raise SetupFault(f"each test needs {size} GPUs, but this machine has only {len(gpus)} for the stage")
    groups = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
    preambles = [_as_bash(vendor.visibility_variables(group)) for group in groups]
    count = asked_count or len(groups)
    return Workers(
        preambles=tuple(preambles[worker % len(groups)] for worker in range(count)),
        preamble_for_all_gpus=_as_bash(vendor.visibility_variables(gpus)),
        gpus_per_test=size,
    )


def _as_bash(variables: Variables) -> str:
    lines = []
    for name, value in variables.items():
        if value is None:
            lines.append(f"unset {name}\n")
        else:
            lines.append(f"export {name}={shlex.quote(value)}\n")
    return "".join(lines)
