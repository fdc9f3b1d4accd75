"""Runs commands in a container, and streams their output.

Each command runs inside a shell wrapper, which speaks a small protocol:

1. The wrapper waits for a line from ci-lib, which holds a random word. The SDK drops output that arrives
   together with the engine's HTTP headers, and this way there is none.
2. The command writes its output and its errors to one stream, which keeps them in order. If the caller
   wants them apart there are two streams, and what follows holds for both.
3. When the command ends, the wrapper writes the end mark, which is the byte 0x1e and the random word, and
   then the exit status in three digits. If these never come, the wrapper was killed.
"""

import select
import struct
import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ci_lib.runtime.base import Output, Variables, unset_names, without_unset
from ci_lib.runtime.docker.engine import Engine
from ci_lib.system import files
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

# The engine stops reading when the wrapper exits, and a server left in the background would then block on
# its next lines. So `cat` stays as long as anything can write, which is why the command's end must be told
# in the stream. $0 holds the names of the variables to unset.
_WRAPPER = r"""read -r CI_LIB_END; umask 022; unset $0; exec 2>/dev/null; trap : HUP INT TERM
{ trap : HUP INT TERM; (exec "$@" </dev/null 2>&1); printf '\036%s%03d' "$CI_LIB_END" $?; } |
(trap '' HUP INT TERM; command -p cat)
exit 137"""
_WRAPPER_WITH_SEPARATE_ERRORS = r"""read -r CI_LIB_END; umask 022; unset $0; exec 4>&1 5>&2 2>/dev/null
trap : HUP INT TERM
{
  trap : HUP INT TERM
  {
    trap : HUP INT TERM; (exec "$@" </dev/null 2>&3 3>&- 4>&- 5>&-); status=$?
    printf '\036%s%03d' "$CI_LIB_END" $status; printf '\036%s%03d' "$CI_LIB_END" $status >&3
  } | (trap '' HUP INT TERM; command -p cat >&4 3>&-)
} 3>&1 | (trap '' HUP INT TERM; command -p cat >&5)
exit 137"""
# A container's main process runs one command in the same way, which saves an exec, and then idles.
# After a restart no line comes, so the command is not repeated.
MAIN_PROCESS = (
    "/bin/sh",
    "-c",
    r"""read -r CI_LIB_END && { (umask 022; exec "$@" </dev/null 2>&1); printf '\036%s%03d' "$CI_LIB_END" $?; }
while :; do sleep 86400; done""",
    "ci-lib",
)
_END_MARK_START = b"\x1e"
_STATUS_DIGITS = 3
# The engine sends output in frames. A frame's header holds the stream's number and the content's length.
_FRAME_HEADER = struct.Struct(">B3xL")
_STANDARD_OUTPUT = 1
_STANDARD_ERROR = 2
_INSPECT_PAUSE_SECONDS = POLL_SECONDS / 10


class Commands:
    """The commands of one container. What a command's background processes print is read during later commands."""

    def __init__(self, engine: Engine, container: str) -> None:
        self._api = engine.api
        self._container = container
        self._streams_by_descriptor: dict[int, _Stream] = {}

    def start(self, output: Output, deadline: Deadline) -> int | None:
        """Start a container whose entry point is `MAIN_PROCESS`.

        Return the exit status of its first command, or None if the container ended before that command did.
        """
        attach_options = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attached = self._api.attach_socket(self._container, attach_options)
        with closing(_Stream(attached, output)) as stream:
            self._api.start(self._container)
            try:
                self._read_until_command_ends(stream, deadline)
            finally:
                self._streams_by_descriptor.pop(stream.descriptor, None)
        return stream.status

    def run(
        self,
        command: Sequence[str],
        user: str,
        variables: Variables,
        output: Output,
        deadline: Deadline,
        errors: Output | None = None,
    ) -> int:
        """Run a command in the container, and return its exit status."""
        deadline.check()
        wrapper = _WRAPPER_WITH_SEPARATE_ERRORS if errors else _WRAPPER
        exec_id = self._api.exec_create(
            self._container,
            ["/bin/sh", "-c", wrapper, " ".join(unset_names(variables)), *command],
            stdin=True,
            user=user,
            environment=without_unset(variables),
        )["Id"]
        for earlier_stream in self._streams_by_descriptor.values():
            earlier_stream.redirect(output)
        stream = _Stream(self._api.exec_start(exec_id, socket=True), output, errors)
        self._read_until_command_ends(stream, deadline)
        if stream.status is None:
            return self._wait_for_wrappers_status(exec_id, deadline)
        return stream.status

    def close(self) -> None:
        while self._streams_by_descriptor:
            _, stream = self._streams_by_descriptor.popitem()
            stream.close()

    def _read_until_command_ends(self, stream: "_Stream", deadline: Deadline) -> None:
        self._streams_by_descriptor[stream.descriptor] = stream
        while stream.status is None and stream.is_open:
            deadline.check()
            self._read_ready_streams()

    def _read_ready_streams(self) -> None:
        poller = select.poll()
        for descriptor in self._streams_by_descriptor:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(POLL_SECONDS * 1000):
            stream = self._streams_by_descriptor[descriptor]
            stream.read()
            if not stream.is_open:
                del self._streams_by_descriptor[descriptor]
                stream.close()

    def _wait_for_wrappers_status(self, exec_id: str, deadline: Deadline) -> int:
        """Ask the engine for the exit status of a wrapper that ended without telling its command's."""
        while True:
            state = self._api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            deadline.check()
            time.sleep(_INSPECT_PAUSE_SECONDS)


def socket_of(attached: Any) -> Any:
    """Return the socket behind an attached connection. For a Unix socket the SDK returns a file that wraps it."""
    return getattr(attached, "_sock", attached)


class _Stream:
    """The connection to one wrapper. Creating it lets the command start, and `status` is None until that ends."""

    def __init__(self, attached: Any, output: Output, errors: Output | None = None) -> None:
        self._attached = attached
        self._socket = socket_of(attached)
        self.descriptor: int = self._socket.fileno()
        self.is_open = True
        self._partial_frame = b""

        random_word = uuid.uuid4().hex.encode()
        end_mark = _END_MARK_START + random_word
        self._channels = {_STANDARD_OUTPUT: _Channel(output, end_mark)}
        if errors:
            self._channels[_STANDARD_ERROR] = _Channel(errors, end_mark)
        # The connection is closed if the command could not start, which its status will show.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._socket.sendall(random_word + b"\n")

    @property
    def status(self) -> int | None:
        statuses = [channel.status for channel in self._channels.values()]
        if None in statuses:
            return None
        return statuses[0]

    def redirect(self, output: Output) -> None:
        """Send all that arrives later to `output`."""
        for channel in self._channels.values():
            channel.output = output

    def read(self) -> None:
        """Pass on the output that has arrived, without the frames' headers and the end mark."""
        try:
            data = self._socket.recv(files.CHUNK)
        except ConnectionResetError:
            data = b""
        if not data:
            self.is_open = False
            for channel in self._channels.values():
                channel.end()
            return
        frames, self._partial_frame = _split_frames(self._partial_frame + data)
        for stream_number, run_of_frames in groupby(frames, key=attrgetter("stream_number")):
            channel = self._channels.get(stream_number, self._channels[_STANDARD_OUTPUT])
            channel.receive(b"".join(frame.content for frame in run_of_frames))

    def close(self) -> None:
        self._attached._response.close()


class _Channel:
    """The standard output or the standard error of one wrapper."""

    def __init__(self, output: Output, end_mark: bytes) -> None:
        self.output = output
        self.status: int | None = None
        self._end_mark = end_mark
        self._held_back = b""

    def receive(self, content: bytes) -> None:
        if self.status is None:
            content, self._held_back, self.status = split_status(self._held_back + content, self._end_mark)
        self.output(content)

    def end(self) -> None:
        self.output(self._held_back)


class SplitOutput(NamedTuple):
    output: bytes
    # This end of the data may be the start of the end mark, so it must wait for the next read.
    held_back: bytes
    status: int | None


def split_status(data: bytes, end_mark: bytes) -> SplitOutput:
    """Separate a command's output from the end mark and the exit status, which a read may have cut anywhere."""
    before, mark, after = data.partition(end_mark)
    if mark and len(after) >= _STATUS_DIGITS:
        status = int(after[:_STATUS_DIGITS])
        return SplitOutput(before + after[_STATUS_DIGITS:], b"", status)
    if mark:
        return SplitOutput(before, mark + after, None)
    possible_start = data.rfind(end_mark[:1], -len(end_mark))
    if possible_start >= 0 and end_mark.startswith(data[possible_start:]):
        return SplitOutput(data[:possible_start], data[possible_start:], None)
    return SplitOutput(data, b"", None)


class _Frame(NamedTuple):
    stream_number: int
    content: bytes


def _split_frames(data: bytes) -> tuple[list[_Frame], bytes]:
    """Return the whole frames in the data, and the partial frame that follows them."""
    frames = []
    position = 0
    while position + _FRAME_HEADER.size <= len(data):
        stream_number, length = _FRAME_HEADER.unpack_from(data, position)
        start = position + _FRAME_HEADER.size
        end = start + length
        if end > len(data):
            break
        frames.append(_Frame(stream_number, data[start:end]))
        position = end
    return frames, data[position:]
