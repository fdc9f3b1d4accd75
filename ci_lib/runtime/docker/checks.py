"""What `ci-lib doctor` checks of the container engine."""

import os
from collections.abc import Iterator

from ci_lib.errors import Fault, PermissionDenied
from ci_lib.runtime.checks import Check, State, check_disk
from ci_lib.runtime.docker import buildkit, gpus
from ci_lib.runtime.docker.endpoint import Endpoint
from ci_lib.runtime.docker.engine import connect
from ci_lib.runtime.docker.features import ROOTLESS_GROUPS, SELINUX, USER_NAMESPACES, Features
from ci_lib.system.cancellation import Deadline

_OR_USE_HOST = "or run without containers: --runtime host"


def check_engine(*, is_chosen: bool, has_driver_gpus: bool) -> Iterator[Check]:
    # What keeps every container from working does not matter to a machine that runs stages on its host.
    unusable: State = "problem" if is_chosen else "absent"
    try:
        with connect(Deadline()) as engine:
            endpoint = engine.endpoint
            features = engine.features
    except Fault as error:
        yield Check("engine", unusable, error.problem, f"{_remedy_for(error)}, {_OR_USE_HOST}.")
        return

    yield Check("engine", "ok", f"{features.product} {features.version} at {endpoint}")
    yield Check("runtimes", "ok", ", ".join(features.container_runtimes))
    yield _check_builder(endpoint, features)
    if os.path.exists(features.data_folder):
        yield check_disk("engine's disk", features.data_folder)
    if features.remaps_users:
        yield Check("user namespaces", unusable, USER_NAMESPACES.problem, f"{USER_NAMESPACES.remedy}.")
    if features.enforces_selinux:
        yield Check("SELinux", unusable, SELINUX.problem, f"{SELINUX.remedy}.")
    if features.is_rootless:
        yield Check("device groups", "absent", ROOTLESS_GROUPS.problem, f"{ROOTLESS_GROUPS.remedy}.")
    if features.is_podman:
        remedy = "image-<name> pushes in every build, and a cached stage is reused only once its image is pulled."
        yield Check("registry lookup", "absent", "Podman cannot ask a registry for an image's digest", remedy)
    if has_driver_gpus:
        yield _check_nvidia_passage(features)


def _remedy_for(error: Exception) -> str:
    if isinstance(error, PermissionDenied):
        return "Join its group (sudo usermod -aG docker $USER) and log in again"
    return "Start Docker, set DOCKER_HOST or a context to the socket of Docker or Podman"


def _check_builder(endpoint: Endpoint, features: Features) -> Check:
    if features.is_podman:
        return Check("builder", "ok", "Podman's own")
    program = buildkit.find_client(endpoint, Deadline())
    if program:
        return Check("builder", "ok", f"{program} has BuildKit")
    remedy = "Install Docker's buildx plugin. Until then, images are built with the classic builder if they can be."
    return Check("builder", "absent", "no docker command on PATH has BuildKit", remedy)


def _check_nvidia_passage(features: Features) -> Check:
    passage = gpus.nvidia_passage(features)
    if passage:
        return Check("GPU runtime", "ok", f"NVIDIA's cards are passed in through {passage}")
    remedy = f"{gpus.nvidia_remedy(features)}, {_OR_USE_HOST}."
    return Check("GPU runtime", "problem", f"{features.product} cannot pass this machine's GPUs in", remedy)
