"""Builds an image with the builder that `docker build` would use, and says who is to blame if that fails."""

import os
import re

from ci_lib.errors import CiLibError, NodeFault, SetupFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime.docker import api_builder, buildkit
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.docker.logins import Login
from ci_lib.runtime.docker.refusals import fault_class_for_refusal
from ci_lib.runtime.docker.registry import error_class_for
from ci_lib.system.cancellation import Deadline

# This much of the log's end is searched for signs of an outage, a full disk or a broken runtime.
_SEARCHED_LOG_BYTES = 2000
_QUOTED_LENGTH = 400
_BUILDKIT_NETWORKS = (None, "bridge", "default", "host", "none")

# The builder's message quotes the step that failed, whose text may hold anything.
_FAILED_STEP = re.compile(r"did not complete successfully|returned a non-zero code|executor failed running|at STEP")
_BROKEN_MACHINE = re.compile(
    r"(Cannot|trying to) connect to the [Dd]ocker|failed to connect to the docker|error during connect"
    r"|code = Unavailable|context canceled|failed to dial gRPC"
)
_MISSING_NETWORK = re.compile(r"network \S+ not found$")
_FAILED_CREDENTIAL_HELPER = "error getting credentials"
# These are the words of BuildKit, the classic builder and Podman for a step that could not be started.
_RUNTIME_FAILURE = re.compile(
    r"^(#\d+ )?[\d.]+ runc run failed: .*|OCI runtime create failed: .*|^error running container: from .*", re.MULTILINE
)
# The image lacks the program, the user or the folder that the step was to start with.
_STEP_CANNOT_START = re.compile(r"exec(:| /)|executable file|unable to find (user|group)|chdir to cwd|not a directory")


def build(
    engine: Engine, image_build: ImageBuild, login: Login | None, log: StageLog, deadline: Deadline, *, afresh: bool
) -> None:
    """Build the image under its content tag. With `afresh`, no layer comes from the engine's cache."""
    activity = f"building the image {image_build.tag}"
    if afresh:
        activity += " without the layer cache"
    log.begin(activity)

    program = _buildkit_client(engine, image_build, deadline)
    if program:
        error_message = buildkit.build(engine, program, image_build, login, log, deadline, afresh=afresh)
    else:
        error_message = api_builder.build(engine, image_build, login, log, deadline, afresh=afresh)
    if not error_message:
        return

    # An engine that shuts down kills the build's command, which looks like a mistake in the Dockerfile.
    engine.require_alive()
    log.flush()
    end_of_log = log.tail[-_SEARCHED_LOG_BYTES:].decode(errors="replace")
    raise build_error(str(image_build.image.dockerfile), error_message.strip(), end_of_log)


def _buildkit_client(engine: Engine, image_build: ImageBuild, deadline: Deadline) -> str | None:
    """Return the docker command that builds the image with BuildKit, or None if the engine's API is to build it."""
    if engine.features.is_podman:
        # Podman has no BuildKit, and its own builder knows the same syntax.
        return None
    needing_line = image_build.buildkit_line()
    if not needing_line and not _prefers_buildkit(engine, image_build):
        return None
    program = buildkit.find_client(engine.endpoint, deadline)
    if needing_line and not program:
        raise SetupFault(
            f"{image_build.image.dockerfile} needs BuildKit for `{needing_line}`, and no docker command on PATH has it",
            hint="Install Docker's buildx plugin.",
        )
    return program


def _prefers_buildkit(engine: Engine, image_build: ImageBuild) -> bool:
    if image_build.image.network not in _BUILDKIT_NETWORKS:
        return False
    choice = os.environ.get("DOCKER_BUILDKIT")
    if choice:
        return choice.lower() not in ("0", "f", "false")
    # The classic builder would build stages that the last one does not use, which may not work on this machine.
    return engine.features.builds_with_buildkit or image_build.has_several_stages()


def build_error(dockerfile: str, error_message: str, end_of_log: str) -> CiLibError:
    """Return the error that blames the right party for a build that failed with this message."""
    problem = f"cannot build the image from {dockerfile}"
    runtime_failure = _RUNTIME_FAILURE.search(end_of_log)
    if not runtime_failure and not _FAILED_STEP.search(error_message):
        runtime_failure = _RUNTIME_FAILURE.search(error_message)
    if runtime_failure and not _STEP_CANNOT_START.search(runtime_failure[0]):
        fault_class = fault_class_for_refusal(runtime_failure[0])
        return fault_class(f"{problem}: the engine cannot start a step: {runtime_failure[0][-_QUOTED_LENGTH:]}")

    quotes_step = _FAILED_STEP.search(error_message) is not None
    has_helper_failed = _FAILED_CREDENTIAL_HELPER in error_message and not quotes_step
    if has_helper_failed or _MISSING_NETWORK.search(error_message):
        error_class: type[CiLibError] = SetupFault
    elif _BROKEN_MACHINE.search(error_message) and not quotes_step:
        error_class = NodeFault
    else:
        error_class = error_class_for(error_message + end_of_log, default=StageFailed)
    return error_class(f"{problem}: {error_message[-_QUOTED_LENGTH:]}")
