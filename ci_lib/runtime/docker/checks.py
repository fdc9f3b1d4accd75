"""What `ci-lib doctor` checks of Docker."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_lib.errors import Fault, PermissionDenied, TimedOut
from ci_lib.runtime.checks import Check, State, check_disk
from ci_lib.runtime.docker.engine import address, connect
from ci_lib.system.cancellation import Deadline

_CONNECT_SECONDS = 20
_OR_USE_HOST = "or run without containers: --runtime host"


def check_engine(*, is_chosen: bool, has_driver_gpus: bool) -> Iterator[Check]:
    try:
        with connect(Deadline(seconds=_CONNECT_SECONDS)) as engine:
            info = engine.api.info()
    except (Fault, TimedOut) as error:
        state: State = "problem" if is_chosen else "absent"
        yield Check("engine", state, error.problem, f"{_remedy_for(error)}, {_OR_USE_HOST}.")
        return

    yield Check("engine", "ok", f"Docker {info.get('ServerVersion')} at {address()}")
    container_runtimes = sorted(info.get("Runtimes") or ())
    yield Check("runtimes", "ok", ", ".join(container_runtimes))
    data_folder = info.get("DockerRootDir", "")
    if os.path.exists(data_folder):
        yield check_disk("engine's disk", Path(data_folder))
    if has_driver_gpus and not _has_nvidia_toolkit(container_runtimes):
        remedy = f"Install the NVIDIA Container Toolkit and restart Docker, {_OR_USE_HOST}."
        yield Check("GPU runtime", "problem", "Docker cannot pass this machine's GPUs in", remedy)


def _remedy_for(error: Exception) -> str:
    if isinstance(error, PermissionDenied):
        return "Join its group (sudo usermod -aG docker $USER) and log in again"
    return "Start Docker, set DOCKER_HOST"


def _has_nvidia_toolkit(container_runtimes: Sequence[str]) -> bool:
    if "nvidia" in container_runtimes:
        return True
    return any(shutil.which(program) for program in ("nvidia-container-runtime-hook", "nvidia-ctk"))
