"""The places where a stage's commands run. `base.py` says what a runtime is, and this table lists them.

The command line reads the names on every start, so a runtime is imported only when it is first used.
"""

import os
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ci_lib.errors import UsageError
from ci_lib.system.wording import abbreviate_list

if TYPE_CHECKING:
    from ci_lib.plan.model import Job
    from ci_lib.runtime.base import Runtime

RUNTIMES = {
    "docker": "ci_lib.runtime.docker.runtime:DockerRuntime",
    "host": "ci_lib.runtime.host.runtime:HostRuntime",
}
DEFAULT_RUNTIME = "docker"


def choose_runtime(name: str | None) -> "Runtime":
    """Return the runtime of that name, or else the one in CI_LIB_RUNTIME, or else the default."""
    chosen = name or os.environ.get("CI_LIB_RUNTIME") or DEFAULT_RUNTIME
    if chosen not in RUNTIMES:
        known_names = abbreviate_list(list(RUNTIMES), most=len(RUNTIMES))
        raise UsageError(f"unknown runtime {chosen!r}; the runtimes are {known_names}")
    return _load(chosen)


def runtime_for(job: "Job", chosen: "Runtime") -> "Runtime":
    """Return the runtime in which the job runs. Without an image that is the host, whichever was chosen."""
    return chosen if job.image else _load("host")


def all_runtimes() -> "list[Runtime]":
    return [_load(name) for name in RUNTIMES]


@cache
def _load(name: str) -> "Runtime":
    runtime: Runtime = resolve_name(RUNTIMES[name])()
    return runtime
