"""Runs a command on this machine, on a pseudo-terminal that is joined to the user's terminal."""

import fcntl
import os
import struct
import subprocess
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_lib.runtime.terminal import relay
from ci_lib.system.cancellation import Deadline

# The wrapper opens the terminal whose path is in $0. The first terminal that the leader of a process session
# opens becomes the one that controls it.
_WRAPPER = 'exec "$@" <>"$0" >&0 2>&0'


class _PseudoTerminal:
    """ci-lib's end of a pseudo-terminal, as a `RemoteTerminal`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def recv(self, size: int) -> bytes:
        return os.read(self._descriptor, size)

    def sendall(self, data: bytes) -> None:
        while data:
            written_count = os.write(self._descriptor, data)
            data = data[written_count:]

    def resize(self, size: os.terminal_size) -> None:
        # The last two numbers are the size in pixels, which is unknown.
        window_size = struct.pack("HHHH", size.lines, size.columns, 0, 0)
        fcntl.ioctl(self._descriptor, termios.TIOCSWINSZ, window_size)


def interact(command: Sequence[str], folder: Path, variables: Mapping[str, str], deadline: Deadline) -> None:
    """Run the command, and relay between it and the user's terminal until it ends."""
    master, slave = os.openpty()
    try:
        terminal = _PseudoTerminal(master)
        arguments = ["/bin/sh", "-c", _WRAPPER, os.ttyname(slave), *command]
        with subprocess.Popen(arguments, cwd=folder, env=variables, start_new_session=True) as process:
            try:
                relay(terminal, terminal.resize, has_ended=lambda: process.poll() is not None, deadline=deadline)
            finally:
                process.kill()
    finally:
        os.close(slave)
        os.close(master)
