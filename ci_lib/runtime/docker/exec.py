"""Commands in a running container, with their output streamed."""

import select
import struct
import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from ci_lib.runtime.base import Output, Variables
from ci_lib.runtime.docker.engine import Engine
from ci_lib.system import files
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

# The command waits for a line from us. The SDK drops output that arrives together with the
# engine's HTTP headers, and this way there is none. One stream keeps output and errors in order.
#
# The engine stops reading when the wrapper exits, and a server left in the background would then
# block on its next lines. So `cat` stays as long as anything can write, and the command's end is told
# in the stream, by our line and the status. If that never comes, the wrapper was killed.
_WRAPPER = r"""read -r CI_LIB_END; umask 022; unset $0; exec 2>/dev/null; trap : HUP INT TERM
{ trap : HUP INT TERM; (exec "$@" </dev/null 2>&1); printf '\036%s%03d' "$CI_LIB_END" $?; } |
(trap '' HUP INT TERM; command -p cat)
exit 137"""
# A container's main process runs one command in the same way, which saves an exec, and then idles.
# After a restart no line comes, so the command is not repeated.
MAIN = (
    "/bin/sh",
    "-c",
    r"""read -r CI_LIB_END && { (umask 022; exec "$@" </dev/null 2>&1); printf '\036%s%03d' "$CI_LIB_END" $?; }
while :; do sleep 86400; done""",
    "ci-lib",
)
_STATUS_DIGITS = 3
_HEADER = struct.Struct(">B3xL")


class Commands:
    """What a command leaves in the background is read during the later ones."""

    def __init__(self, engine: Engine, container: str) -> None:
        self._api, self._container = engine.api, container
        self._streams: dict[int, _Stream] = {}

    def start(self, output: Output, deadline: Deadline) -> int | None:
        """Start a container whose entry point is `MAIN`. The status of its command, or None if the container ended."""
        wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        with closing(_Stream(self._api.attach_socket(self._container, wanted))) as stream:
            self._api.start(self._container)
            try:
                self._follow(stream, output, deadline)
            finally:
                self._streams.pop(stream.descriptor, None)
        return stream.status

    def run(self, command: Sequence[str], user: str, variables: Variables, output: Output, deadline: Deadline) -> int:
        deadline.check()
        unset = " ".join(name for name, value in variables.items() if value is None)
        created = self._api.exec_create(
            self._container,
            ["/bin/sh", "-c", _WRAPPER, unset, *command],
            stdin=True,
            user=user,
            environment={name: value for name, value in variables.items() if value is not None},
        )["Id"]
        stream = _Stream(self._api.exec_start(created, socket=True))
        self._follow(stream, output, deadline)
        return self._engines_status(created, deadline) if stream.status is None else stream.status

    def _follow(self, stream: "_Stream", output: Output, deadline: Deadline) -> None:
        self._streams[stream.descriptor] = stream
        while stream.status is None and stream.is_open:
            deadline.check()
            self._pump(output)

    def _pump(self, output: Output) -> None:
        poller = select.poll()
        for descriptor in self._streams:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(POLL_SECONDS * 1000):
            output(self._streams[descriptor].read())
            if not self._streams[descriptor].is_open:
                self._streams.pop(descriptor).close()

    def _engines_status(self, created: str, deadline: Deadline) -> int:
        while (state := self._api.exec_inspect(created))["Running"] or state["ExitCode"] is None:
            deadline.check()
            time.sleep(POLL_SECONDS / 10)
        return int(state["ExitCode"])

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()


class _Stream:
    def __init__(self, attached: Any) -> None:
        self.status: int | None = None
        self.is_open = True
        self._attached, self._connection = attached, getattr(attached, "_sock", attached)
        self.descriptor: int = self._connection.fileno()
        word = uuid.uuid4().hex.encode()
        self._mark = b"\x1e" + word
        self._unframed = self._held = b""
        with suppress(BrokenPipeError, ConnectionResetError):  # the command could not start; its status says so
            self._connection.sendall(word + b"\n")

    def read(self) -> bytes:
        data = b""
        with suppress(ConnectionResetError):
            data = self._connection.recv(files.CHUNK)
        if not data:
            self.is_open = False
            return self._held
        content, self._unframed = _split_frames(self._unframed + data)
        if self.status is None:
            content, self._held, self.status = split_status(self._held + content, self._mark)
        return content

    def close(self) -> None:
        self._attached._response.close()


def split_status(data: bytes, mark: bytes) -> tuple[bytes, bytes, int | None]:
    """The output, the tail that may be the start of the mark, and the status that follows a whole mark."""
    before, found, after = data.partition(mark)
    if found and len(after) >= _STATUS_DIGITS:
        return before + after[_STATUS_DIGITS:], b"", int(after[:_STATUS_DIGITS])
    start = len(before) if found else data.rfind(mark[:1], -len(mark))
    if start >= 0 and (found or mark.startswith(data[start:])):
        return data[:start], data[start:], None
    return data, b"", None


def _split_frames(data: bytes) -> tuple[bytes, bytes]:
    """The content of the whole frames, and what is left over."""
    pieces, position = [], 0
    while position + _HEADER.size <= len(data):
        end = position + _HEADER.size + _HEADER.unpack_from(data, position)[1]
        if end > len(data):
            break
        pieces.append(data[position + _HEADER.size : end])
        position = end
    return b"".join(pieces), data[position:]
