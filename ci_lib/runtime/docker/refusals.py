"""Why an engine will not start a stage's container, in plain words and with the blame where it lies."""

import re
from http import HTTPStatus

import docker.errors

from ci_lib.config.containers import Container
from ci_lib.errors import CiLibError, Fault, NodeFault, SetupFault, StageFailed
from ci_lib.runtime.base import DeviceAccess
from ci_lib.runtime.docker import gpus
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.features import SELINUX
from ci_lib.system.sickness import shows_sick_machine
from ci_lib.workspace.folder import StageFolder

# The engine reports these mistakes in a stage's options with status 500, as if they were its own.
_BAD_OPTION = re.compile(
    r"invalid --security-opt|(decoding|opening) seccomp profile|unknown capability|duplicate mount destination",
    re.IGNORECASE,
)
_LIMIT_REACHED = re.compile(
    r"too many open files|resource temporarily unavailable|cannot allocate memory", re.IGNORECASE
)
_MOUNT_IN_READ_ONLY_MOUNT = re.compile(r"error mounting .*: read-only file system", re.IGNORECASE)
# With these words a healthy engine says that this machine lacks, or does not allow, what the stage asks for.
_UNMET_REQUEST = re.compile(
    r"error mounting|invalid mount|not a directory|statfs |rlimit|apparmor|seccomp|selinux|label option"
    r"|network \S+ not found|network not found|no such container|namespace of|cannot share the host"
    r"|error gathering device information|not a device|stat /dev/|unable to find group|capabilit"
    r"|exec format error|requirement error|unsatisfied condition|permission denied|operation not permitted",
    re.IGNORECASE,
)


def explain(
    error: docker.errors.APIError,
    engine: Engine,
    options: Container,
    device_access: DeviceAccess | None,
    stage_folder: StageFolder,
) -> CiLibError:
    """Return the error for the engine's refusal to create or start a container."""
    explanation = str(error.explanation)
    if device_access and gpus.is_refusal(explanation):
        return gpus.refusal_fault(device_access, engine.features, explanation)
    if "bind source path does not exist" in explanation:
        scratch = stage_folder.root.parents[1]
        workspace_in_scratch = str(stage_folder.workspace.relative_to(scratch))
        if workspace_in_scratch in explanation:
            return _files_not_shared(engine)
        return SetupFault(f"cannot mount: {explanation}")
    if "error setting rlimit" in explanation or "setrlimit" in explanation:
        return SetupFault(
            f"the engine may not set the container's limits: {explanation}",
            hint="Lower container.ulimits, or raise the limits of the engine itself.",
        )
    if options.ulimits and _LIMIT_REACHED.search(explanation):
        return SetupFault(
            f"the container cannot start within its limits: {explanation}", hint="Raise container.ulimits."
        )
    if _MOUNT_IN_READ_ONLY_MOUNT.search(explanation):
        return SetupFault(
            f"cannot mount: {explanation}", hint="A target inside a read-only mount must exist in that mount's source."
        )
    if error.status_code == HTTPStatus.BAD_REQUEST or _BAD_OPTION.search(explanation):
        return StageFailed(f"{engine.features.product} refuses the stage's container options: {explanation}")
    fault_class = SetupFault if error.is_client_error() else fault_class_for_refusal(explanation)
    return fault_class(f"the Docker engine refused: {explanation}")


def fault_class_for_refusal(explanation: str) -> type[NodeFault]:
    """Return the class of fault for a container, or a step of a build, that the engine could not start."""
    if _UNMET_REQUEST.search(explanation) and not shows_sick_machine(explanation):
        return SetupFault
    return NodeFault


def unreadable_files_fault(engine: Engine, options: Container) -> Fault:
    """Return the fault for a container that cannot read the files that are mounted into it."""
    has_labels_off = any(re.fullmatch("label[=:]disable", option) for option in options.security_options or ())
    if engine.features.enforces_selinux and not has_labels_off:
        return SELINUX.fault()
    return _files_not_shared(engine)


def _files_not_shared(engine: Engine) -> SetupFault:
    return SetupFault(
        f"the Docker engine at {engine.endpoint} cannot see this machine's files, "
        "so its containers would have an empty workspace",
        hint="If this agent is a container, mount its workspace at the same path on the Docker host, or use "
        "--runtime host. A remote engine cannot be used.",
    )
