"""Builds an image: through the engine's API, or through the docker command if the Dockerfile needs BuildKit."""

import base64
import json
import os
import re
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import docker.auth
import requests
from docker.utils.config import load_general_config

from ci_lib.errors import NodeFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import DOCKERFILE, ImageBuild
from ci_lib.runtime.docker.registry import Login, blame, relay
from ci_lib.system import files
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

_LOGINS_HEADER = "X-Registry-Config"
_NO_BUILDKIT = re.compile(r"buildkit (is )?not supported|BuildKit is enabled but", re.IGNORECASE)
_TOO_NEW = re.compile(r"unknown (flag|instruction)", re.IGNORECASE)


def build(
    engine: Engine, image_build: ImageBuild, login: Login | None, log: StageLog, deadline: Deadline, *, afresh: bool
) -> None:
    log.begin(f"building the image {image_build.tag}{' without the layer cache' if afresh else ''}")
    builder = _with_buildkit if image_build.buildkit_line() else _classic
    if said := builder(engine, image_build, login, afresh, log, deadline):
        engine.require_alive()  # one that shuts down kills the build's command
        kind = blame(said + log.tail[-2000:].decode(errors="replace"), StageFailed)
        raise kind(f"cannot build the image from {image_build.image.dockerfile}: {said[-400:]}")


def _classic(
    engine: Engine, image_build: ImageBuild, login: Login | None, afresh: bool, log: StageLog, deadline: Deadline
) -> str | None:
    with image_build.archive(deadline) as context:
        start = partial(
            engine.api.build,
            fileobj=context,
            custom_context=True,
            dockerfile=DOCKERFILE,
            tag=image_build.tag,
            buildargs=dict(image_build.arguments),
            network_mode=image_build.image.network,
            nocache=afresh,
            rm=True,
            forcerm=True,
            decode=True,
        )
        before = engine.api.auth
        engine.api.auth = partial(_with_login, login) if login else before  # the SDK's build takes no login
        try:
            return relay(engine, start, log, deadline)
        finally:
            engine.api.auth = before


def _with_login(login: Login, request: requests.PreparedRequest) -> requests.PreparedRequest:
    """For the base images."""
    own = request.headers.pop(_LOGINS_HEADER, None)
    if login.user:
        logins = json.loads(base64.urlsafe_b64decode(own)) if own else {}
        logins[login.server] = login.sent_for(login.name)
        request.headers[_LOGINS_HEADER] = docker.auth.encode_header(logins).decode()
    return request


def _with_buildkit(
    _: Engine, image_build: ImageBuild, login: Login | None, afresh: bool, log: StageLog, deadline: Deadline
) -> str | None:
    """BuildKit asks its client for files and logins over gRPC, which the SDK does not speak."""
    options = [f"--tag={image_build.tag}", "--progress=plain"]
    options += [f"--build-arg={name}={value}" for name, value in image_build.arguments.items()]
    options += [f"--network={image_build.image.network}"] if image_build.image.network not in (None, "bridge") else []
    options += ["--no-cache"] if afresh else []
    need = f"{image_build.image.dockerfile} needs BuildKit for `{image_build.buildkit_line()}`"
    with _environment(login) as variables, image_build.copy(deadline) as (dockerfile, context):
        if not (program := _buildkit_client(variables)):
            raise NodeFault(f"{need}, and no docker command on PATH has it. Install Docker's buildx plugin")
        if not _run([program, "build", *options, f"--file={dockerfile}", str(context)], variables, log, deadline):
            return None
    log.flush()
    said = log.tail.decode(errors="replace").strip().rpartition("\n")[2] or "the docker command failed"
    if _NO_BUILDKIT.search(said):
        raise NodeFault(f"{need}, which this Docker engine does not have: {said}")
    if _TOO_NEW.search(said):
        return f"{said}. If this engine's BuildKit is too old for it, start the file with: # syntax=docker/dockerfile:1"
    return said


def _buildkit_client(variables: Mapping[str, str]) -> str | None:
    """Up to version 20 the command has BuildKit built in. A later one needs a plugin, and may hide an earlier one."""
    for program in dict.fromkeys(filter(None, (shutil.which("docker", path=path) for path in os.get_exec_path()))):
        with suppress(OSError, subprocess.TimeoutExpired):
            asked = subprocess.run([program, "build", "--help"], env=variables, capture_output=True, timeout=60)
            if b"--progress" in asked.stdout:
                return program
    return None


@contextmanager
def _environment(login: Login | None) -> Iterator[dict[str, str]]:
    # The image must arrive in the engine that the SDK talks to, whichever context and builder the user has chosen.
    variables = {**os.environ, "DOCKER_BUILDKIT": "1", "DOCKER_CONTEXT": "default", "BUILDX_BUILDER": "default"}
    if not login:
        yield variables
        return
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    config = load_general_config()
    config["cliPluginsExtraDirs"] = [*config.get("cliPluginsExtraDirs", ()), str(own / "cli-plugins")]
    if login.user:
        secret = base64.b64encode(os.fsencode(f"{login.user}:{login.password}")).decode()
        config["auths"] = {**config.get("auths", {}), login.server: {"auth": secret}}
        config["credHelpers"] = {**config.get("credHelpers", {}), login.server: ""}
    else:  # with no entry at all, the command would look for a credential helper
        config |= {"auths": {"none.invalid": {}}, "credHelpers": {}, "credsStore": ""}
        variables.pop("DOCKER_AUTH_CONFIG", None)
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        yield {**variables, "DOCKER_CONFIG": folder}


def _run(command: list[str], variables: Mapping[str, str], log: StageLog, deadline: Deadline) -> int:
    with subprocess.Popen(
        command, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        poller = select.poll()
        poller.register(process.stdout, select.POLLIN)
        try:
            while True:
                deadline.check()
                if poller.poll(POLL_SECONDS * 1000):
                    if not (data := os.read(process.stdout.fileno(), files.CHUNK)):
                        return process.wait()
                    log.write(data)
        finally:
            process.terminate()  # which cancels the build, in the plugin too
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            process.kill()
