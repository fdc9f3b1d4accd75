"""A command in a running container, on a terminal."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import docker.errors

from ci_lib.runtime.base import Variables
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.terminal import relay
from ci_lib.system.cancellation import Deadline

# It waits for a line from us, since the SDK drops output that arrives together with the engine's headers.
_WRAPPER = 'read -r CI_LIB_GO; umask 022; unset CI_LIB_GO $0; exec "$@"'
_DETACH_KEYS = "ctrl-^,ctrl-^,ctrl-^"  # Docker's own start with Ctrl-P, which bash needs


def interact(
    engine: Engine, container: str, command: Sequence[str], user: str, variables: Variables, deadline: Deadline
) -> None:
    unset = " ".join(name for name, value in variables.items() if value is None)
    created = engine.api.exec_create(
        container,
        ["/bin/sh", "-c", _WRAPPER, unset, *command],
        stdin=True,
        tty=True,
        user=user,
        environment={name: value for name, value in variables.items() if value is not None},
        detach_keys=_DETACH_KEYS,
    )["Id"]
    attached: Any = engine.api.exec_start(created, tty=True, socket=True)
    connection, started = getattr(attached, "_sock", attached), False

    def resize(size: os.terminal_size) -> None:
        nonlocal started
        with suppress(docker.errors.APIError):  # it has ended
            engine.api.exec_resize(created, height=size.lines, width=size.columns)
        if not started:
            started = True
            connection.sendall(b"\n")

    with closing(attached._response):
        relay(connection, resize, lambda: engine.api.exec_inspect(created)["ExitCode"] is not None, deadline)
