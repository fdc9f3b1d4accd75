"""ci-lib on a pseudo-terminal."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time

from tests.support.project import CI_LIB

_CHUNK_BYTES = 64 * 1024


class Terminal:
    """A running ci-lib command and its terminal. `seen` is what has been read from it so far."""

    def __init__(self, project, *arguments, **variables):
        self.seen = ""
        self._master, slave = os.openpty()
        self.resize(rows=30, columns=100)
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *CI_LIB, *map(str, arguments)],
            cwd=project.root,
            env={**os.environ, "TERM": "xterm", **variables},
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        os.close(self._master)
        self._process.wait()

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self._master, text.encode())

    def _read(self, deadline):
        """Add the next output to `seen`, and return it. It is empty once the command has closed the terminal."""
        seconds_left = max(0, deadline - time.monotonic())
        readable, _, _ = select.select([self._master], [], [], seconds_left)
        assert readable, self.seen
        try:
            data = os.read(self._master, _CHUNK_BYTES)
        except OSError:
            # Linux reports a closed terminal as an error.
            data = b""
        self.seen += data.decode(errors="replace")
        return data

    def expect(self, text, seconds=120):
        """Read until the text has been seen."""
        deadline = time.monotonic() + seconds
        while text not in self.seen:
            assert self._read(deadline), self.seen

    def wait(self, seconds=120):
        """Read to the end, and return the command's exit status."""
        deadline = time.monotonic() + seconds
        while self._read(deadline):
            pass
        return self._process.wait()
