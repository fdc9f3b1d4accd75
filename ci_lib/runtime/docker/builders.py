"""Builds an image: through the engine's API, or through the docker command if the Dockerfile needs BuildKit."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import docker.auth
import requests

from ci_lib.errors import StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime.docker import buildkit
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import DOCKERFILE_IN_ARCHIVE, ImageBuild
from ci_lib.runtime.docker.registry import Login, error_class_for, log_progress
from ci_lib.system.cancellation import Deadline

_LOGINS_HEADER = "X-Registry-Config"
# This much of the log's end is searched for signs of an outage or a full disk.
_SEARCHED_LOG_BYTES = 2000
_QUOTED_LENGTH = 400


def build(
    engine: Engine, image_build: ImageBuild, login: Login | None, log: StageLog, deadline: Deadline, *, afresh: bool
) -> None:
    """Build the image under its content tag. With `afresh`, no layer comes from the engine's cache."""
    activity = f"building the image {image_build.tag}"
    if afresh:
        activity += " without the layer cache"
    log.begin(activity)

    if image_build.buildkit_line():
        error_message = buildkit.build(image_build, login, log, deadline, afresh=afresh)
    else:
        error_message = _build_through_api(engine, image_build, login, log, deadline, afresh=afresh)
    if not error_message:
        return

    # An engine that shuts down kills the build's command, which looks like a mistake in the Dockerfile.
    engine.require_alive()
    end_of_log = log.tail[-_SEARCHED_LOG_BYTES:].decode(errors="replace")
    error_class = error_class_for(error_message + end_of_log, default=StageFailed)
    raise error_class(f"cannot build the image from {image_build.image.dockerfile}: {error_message[-_QUOTED_LENGTH:]}")


def _build_through_api(
    engine: Engine, image_build: ImageBuild, login: Login | None, log: StageLog, deadline: Deadline, *, afresh: bool
) -> str | None:
    """Build with the classic builder, and return its error message if it fails."""
    with image_build.as_archive(deadline) as archive, _logged_in(engine, login):
        start_build = partial(
            engine.api.build,
            fileobj=archive,
            custom_context=True,
            dockerfile=DOCKERFILE_IN_ARCHIVE,
            tag=image_build.tag,
            buildargs=dict(image_build.arguments),
            network_mode=image_build.image.network,
            nocache=afresh,
            rm=True,
            forcerm=True,
            decode=True,
        )
        return log_progress(engine, start_build, log, deadline)


@contextmanager
def _logged_in(engine: Engine, login: Login | None) -> Iterator[None]:
    """Let a build pull its base images with this login. The SDK's `build` has no argument for one."""
    previous_auth = engine.api.auth
    if login:
        engine.api.auth = partial(_add_login, login)
    try:
        yield
    finally:
        engine.api.auth = previous_auth


def _add_login(login: Login, request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Add the login to Docker's own in the request's header. An anonymous login removes them all."""
    header = request.headers.pop(_LOGINS_HEADER, None)
    if login.user:
        logins = json.loads(base64.urlsafe_b64decode(header)) if header else {}
        logins[login.server] = login.auth_config_for(login.image)
        request.headers[_LOGINS_HEADER] = docker.auth.encode_header(logins).decode()
    return request
