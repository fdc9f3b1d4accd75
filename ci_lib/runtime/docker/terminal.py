"""Runs a command in a container on a terminal that is joined to the user's."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import docker.errors

from ci_lib.runtime.base import Variables, unset_names, without_unset
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.stream import socket_of
from ci_lib.runtime.terminal import relay
from ci_lib.system.cancellation import Deadline

# The wrapper waits for a line from ci-lib, since the SDK drops output that arrives together with the
# engine's headers. $0 holds the names of the variables to unset.
_WRAPPER = 'read -r CI_LIB_GO; umask 022; unset CI_LIB_GO $0; exec "$@"'
# Docker's own keys for detaching start with Ctrl-P, which bash needs.
_DETACH_KEYS = "ctrl-^,ctrl-^,ctrl-^"


def interact(
    engine: Engine, container: str, command: Sequence[str], user: str, variables: Variables, deadline: Deadline
) -> None:
    exec_id = engine.api.exec_create(
        container,
        ["/bin/sh", "-c", _WRAPPER, " ".join(unset_names(variables)), *command],
        stdin=True,
        tty=True,
        user=user,
        environment=without_unset(variables),
        detach_keys=_DETACH_KEYS,
    )["Id"]
    attached: Any = engine.api.exec_start(exec_id, tty=True, socket=True)
    connection = socket_of(attached)
    has_started = False

    def resize(size: os.terminal_size) -> None:
        nonlocal has_started
        # The engine refuses once the command has ended.
        with suppress(docker.errors.APIError):
            engine.api.exec_resize(exec_id, height=size.lines, width=size.columns)
        # The command may start only when its terminal has a size.
        if not has_started:
            has_started = True
            connection.sendall(b"\n")

    def has_ended() -> bool:
        state = engine.api.exec_inspect(exec_id)
        if engine.features.is_podman:
            # Podman gives a command the status 0 until it has ended.
            return bool(state["CanRemove"])
        return state["ExitCode"] is not None

    with closing(attached._response):
        relay(connection, resize, has_ended, deadline)
