"""Builds an image with BuildKit, through the docker command.

BuildKit asks its client for files and logins over gRPC, which the Docker SDK does not speak.
"""

import base64
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from docker.utils.config import load_general_config

from ci_lib.errors import SetupFault
from ci_lib.logs.stage_log import StageLog
from ci_lib.runtime.docker.endpoint import Endpoint, config_folder
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.docker.logins import Login
from ci_lib.system import files
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

_ENGINE_LACKS_BUILDKIT = re.compile(r"buildkit (is )?not supported|BuildKit is enabled but", re.IGNORECASE)
_UNKNOWN_SYNTAX = re.compile(r"unknown (flag|instruction)", re.IGNORECASE)
# It runs a command, and ends the process group once its input closes, as it does when ci-lib is killed.
# The build would otherwise go on until it next prints something.
_ENDING_WITH_CALLER = 'exec 3<&0 </dev/null; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec "$@" 3<&-'
_HELP_SECONDS = 60
_CANCEL_SECONDS = 2


def find_client(endpoint: Endpoint, deadline: Deadline) -> str | None:
    """Return the first docker command on PATH that can build with BuildKit.

    Up to version 20 the command has BuildKit built in. A later one needs a plugin, and may hide an earlier one.
    """
    variables = _variables(endpoint)
    candidates = [shutil.which("docker", path=folder) for folder in os.get_exec_path()]
    for program in dict.fromkeys(candidates):
        if program and call_in_background(partial(_has_buildkit, program, variables), deadline.stop.check):
            return program
    return None


def build(
    engine: Engine,
    program: str,
    image_build: ImageBuild,
    login: Login | None,
    log: StageLog,
    deadline: Deadline,
    *,
    afresh: bool,
) -> str | None:
    """Build the image with the docker command `program`, and return the builder's error message if it fails."""
    with _environment(engine.endpoint, login) as variables, image_build.as_files(deadline) as (dockerfile, context):
        options = _options(image_build, _network_for(engine, image_build), afresh)
        command = [program, "build", *options, f"--file={dockerfile}", str(context)]
        status = _run_into_log(command, variables, log, engine.watchdog.guard(deadline))
    if status == 0:
        return None

    log.flush()
    error_message = _error_in(log.tail.decode(errors="replace"))
    if _ENGINE_LACKS_BUILDKIT.search(error_message):
        dockerfile_name = image_build.image.dockerfile
        raise SetupFault(f"{dockerfile_name} needs BuildKit, which this Docker engine does not have: {error_message}")
    if _UNKNOWN_SYNTAX.search(error_message):
        hint = "If this engine's BuildKit is too old for it, start the file with: # syntax=docker/dockerfile:1"
        return f"{error_message}. {hint}"
    return error_message


def _error_in(output: str) -> str:
    """Return the command's own error. buildx may print advice after it, and an older command ends with it."""
    lines = output.strip().splitlines() or ["the docker command failed"]
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
    return (errors or lines)[-1]


def _network_for(engine: Engine, image_build: ImageBuild) -> str | None:
    """Return the network for BuildKit's option, or None for its default, which is the bridge."""
    network = image_build.image.network
    if network == "bridge":
        return None
    if network is None and not engine.has_network("bridge"):
        # Such an engine's containers and classic builds have no network by default, but BuildKit would fail.
        return "none"
    return network


def _options(image_build: ImageBuild, network: str | None, afresh: bool) -> list[str]:
    options = [f"--tag={image_build.tag}", "--progress=plain"]
    for name, value in image_build.arguments.items():
        options.append(f"--build-arg={name}={value}")
    if network:
        options.append(f"--network={network}")
    if afresh:
        options.append("--no-cache")
    return options


def _has_buildkit(program: str, variables: Mapping[str, str]) -> bool:
    try:
        usage = subprocess.run([program, "build", "--help"], env=variables, capture_output=True, timeout=_HELP_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"--progress" in usage.stdout


def _variables(endpoint: Endpoint) -> dict[str, str]:
    # The image must arrive in the engine that the SDK talks to, whichever builder the user has chosen.
    return {**endpoint.environment(), "DOCKER_BUILDKIT": "1", "BUILDX_BUILDER": "default"}


@contextmanager
def _environment(endpoint: Endpoint, login: Login | None) -> Iterator[dict[str, str]]:
    """Yield the variables of the docker command. With a login, they lead it to a configuration that holds it."""
    variables = _variables(endpoint)
    if not login:
        yield variables
        return
    if not login.user:
        variables.pop("DOCKER_AUTH_CONFIG", None)
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        Path(folder, "config.json").write_text(_config_with(login))
        yield {**variables, "DOCKER_CONFIG": folder}


def _config_with(login: Login) -> str:
    """Return the text of the user's config.json with this login added. An anonymous login replaces all others."""
    config = load_general_config()
    # The command looks for plugins beside its configuration, and the copy has none beside it.
    config["cliPluginsExtraDirs"] = [*config.get("cliPluginsExtraDirs", ()), str(config_folder() / "cli-plugins")]
    if login.user:
        encoded_login = base64.b64encode(os.fsencode(f"{login.user}:{login.password}")).decode()
        config["auths"] = {**config.get("auths", {}), login.server: {"auth": encoded_login}}
        config["credHelpers"] = {**config.get("credHelpers", {}), login.server: ""}
    else:
        # With no entry at all, the command would look for a credential helper.
        config["auths"] = {"none.invalid": {}}
        config["credHelpers"] = {}
        config["credsStore"] = ""
    return json.dumps(config)


def _run_into_log(command: list[str], variables: Mapping[str, str], log: StageLog, deadline: Deadline) -> int:
    """Run a command with its output going to the log, and return its exit status."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _ENDING_WITH_CALLER, "build", *command],
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            _copy_to_log(process.stdout.fileno(), log, deadline)
            return process.wait()
        finally:
            # The whole group is signalled, since the build runs in a child of the docker command, the buildx plugin.
            _signal_group(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CANCEL_SECONDS)
            _signal_group(process.pid, signal.SIGKILL)


def _signal_group(group_id: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group_id, number)


def _copy_to_log(pipe: int, log: StageLog, deadline: Deadline) -> None:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        deadline.check()
        if not poller.poll(POLL_SECONDS * 1000):
            continue
        data = os.read(pipe, files.CHUNK)
        if not data:
            return
        log.write(data)
