"""Builds an image through the engine's API: with Docker's classic builder, or with Podman's own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import docker.auth

from ci_lib.errors import Interrupted, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import DOCKERFILE_IN_ARCHIVE, ImageBuild
from ci_lib.runtime.docker.logins import AuthConfig, Login, auth_configs_for_build
from ci_lib.runtime.docker.registry import log_progress
from ci_lib.system.cancellation import Deadline

_LOGINS_HEADER = "X-Registry-Config"
# These are Podman's numbers for a build without and with a network.
_NETWORK_DISABLED = "1"
_NETWORK_ENABLED = "2"


def build(
    engine: Engine, image_build: ImageBuild, login: Login | None, log: StageLog, deadline: Deadline, *, afresh: bool
) -> str | None:
    """Build the image, and return the builder's error message if it fails."""
    logins = auth_configs_for_build(image_build.used_images(), login, log, deadline)
    parameters = _network_parameters(image_build.image.network, is_podman=engine.features.is_podman)
    platform_arguments = _platform_arguments(image_build, engine.features.architecture)
    # Podman's cache answers a line like `ENV A=$B` with the layer that was built for another value of B.
    is_cache_unsafe = engine.features.is_podman and image_build.declares_arguments()
    with image_build.as_archive(deadline) as archive, _sending(engine, logins, parameters):
        start_build = partial(
            engine.api.build,
            fileobj=archive,
            custom_context=True,
            dockerfile=DOCKERFILE_IN_ARCHIVE,
            tag=image_build.tag,
            buildargs=platform_arguments | image_build.arguments,
            nocache=afresh or is_cache_unsafe,
            rm=True,
            forcerm=True,
            decode=True,
        )
        try:
            return log_progress(engine, start_build, log, deadline)
        except (TimedOut, Interrupted):
            if engine.features.is_podman:
                log.note("warning: Podman cannot cancel a build's step, so that step may still be running")
            raise


def _platform_arguments(image_build: ImageBuild, architecture: str) -> dict[str, str]:
    """Return what BuildKit would give such arguments as TARGETARCH. The classic builder leaves them empty."""
    parts = {"PLATFORM": f"linux/{architecture}", "OS": "linux", "ARCH": architecture, "VARIANT": ""}
    return {name: parts[name.removeprefix("BUILD").removeprefix("TARGET")] for name in image_build.platform_arguments()}


def _network_parameters(network: str | None, *, is_podman: bool) -> dict[str, str]:
    if not network:
        return {}
    if not is_podman:
        return {"networkmode": network}
    # Podman ignores Docker's form of the parameter, even for a build that must have no network.
    if network == "none":
        return {"networkmode": _NETWORK_DISABLED}
    if network in ("bridge", "default"):
        return {}
    namespace = {"Name": "network", "Host": True} if network == "host" else {"Name": "network", "Path": network}
    return {"networkmode": _NETWORK_ENABLED, "nsoptions": json.dumps([namespace])}


@contextmanager
def _sending(engine: Engine, logins: Mapping[str, AuthConfig], parameters: dict[str, str]) -> Iterator[None]:
    """Add the logins and the parameters to the requests in the block. The SDK's `build` has no arguments for them."""
    engine.api.headers[_LOGINS_HEADER] = docker.auth.encode_header(dict(logins)).decode()
    engine.api.params = parameters
    try:
        yield
    finally:
        del engine.api.headers[_LOGINS_HEADER]
        engine.api.params = {}
