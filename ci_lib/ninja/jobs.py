"""Decides how many compilers run at a time."""

import math
from dataclasses import dataclass
from importlib.resources import files as resource_files

from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline

_GIGABYTE = 1 << 30


@dataclass(frozen=True)
class Resources:
    """What a stage may really use: the least of what its machine has free and what its control groups allow."""

    cores: int
    # It is None if the machine does not tell.
    memory_bytes: int | None

    def jobs_for(self, memory_per_job: int | None) -> int:
        if memory_per_job is None or self.memory_bytes is None:
            return self.cores
        return max(1, min(self.cores, self.memory_bytes // memory_per_job))

    def __str__(self) -> str:
        if self.memory_bytes is None:
            return f"{self.cores} cores"
        return f"{self.cores} cores and {self.memory_bytes / _GIGABYTE:.1f} GB of memory"


def read_resources(session: Session, deadline: Deadline) -> Resources:
    script = (resource_files(__package__) / "resources.sh").read_text()
    _, output = session.capture(script, deadline)
    return parse_resources(output)


def parse_resources(output: str) -> Resources:
    core_limits = []
    memory_limits = []
    for line in output.splitlines():
        word, *values = line.split() or [""]
        # A group without a limit says "max" or -1.
        if not values or not all(value.isdigit() for value in values):
            continue
        if word == "cores":
            core_limits.append(int(values[0]))
        elif word == "quota":
            core_limits.append(math.ceil(int(values[0]) / int(values[-1])))
        elif word == "memory":
            memory_limits.append(int(values[0]))
    return Resources(min(core_limits, default=1), min(memory_limits, default=None))
