"""A command of the host runtime on a pseudo-terminal."""

import fcntl
import os
import struct
import subprocess
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_lib.runtime.terminal import relay
from ci_lib.system.cancellation import Deadline

# The first terminal that a session's leader opens becomes the one that controls it.
_ON_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'


class _Master:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def recv(self, size: int) -> bytes:
        return os.read(self._descriptor, size)

    def sendall(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._descriptor, data) :]

    def resize(self, size: os.terminal_size) -> None:
        fcntl.ioctl(self._descriptor, termios.TIOCSWINSZ, struct.pack("HHHH", size.lines, size.columns, 0, 0))


def interact(command: Sequence[str], folder: Path, variables: Mapping[str, str], deadline: Deadline) -> None:
    near, far = os.openpty()
    try:
        arguments = ["/bin/sh", "-c", _ON_TERMINAL, os.ttyname(far), *command]
        with subprocess.Popen(arguments, cwd=folder, env=variables, start_new_session=True) as process:
            try:
                relay(master := _Master(near), master.resize, lambda: process.poll() is not None, deadline)
            finally:
                process.kill()
    finally:
        os.close(far)
        os.close(near)
