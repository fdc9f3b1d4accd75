"""Reads the connection to a wrapper of `runtime.docker.exec`: the engine's frames, and the wrapper's marks."""

import struct
import uuid
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ci_lib.runtime.base import Output
from ci_lib.system import files

_END_MARK_START = b"\x1e"
_STATUS_DIGITS = 3
# The engine sends output in frames. A frame's header holds the stream's number and the content's length.
_FRAME_HEADER = struct.Struct(">B3xL")
_STANDARD_OUTPUT = 1
_STANDARD_ERROR = 2


def socket_of(attached: Any) -> Any:
    """Return the socket behind an attached connection. For a Unix socket the SDK returns a file that wraps it."""
    return getattr(attached, "_sock", attached)


class Stream:
    """The connection to one wrapper. Creating it lets the command start, and `status` is None until that ends."""

    def __init__(self, attached: Any, output: Output, errors: Output | None = None) -> None:
        self._attached = attached
        self._socket = socket_of(attached)
        self.descriptor: int = self._socket.fileno()
        self.is_open = True
        self._partial_frame = b""

        self.random_word = uuid.uuid4().hex
        end_mark = _END_MARK_START + self.random_word.encode()
        self._channels = {_STANDARD_OUTPUT: _Channel(output, end_mark)}
        if errors:
            self._channels[_STANDARD_ERROR] = _Channel(errors, end_mark)
        # The connection is closed if the command could not start, which its status will show.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._socket.sendall(f"{self.random_word}\n".encode())

    @property
    def status(self) -> int | None:
        statuses = [channel.status for channel in self._channels.values()]
        if None in statuses:
            return None
        return statuses[0]

    @property
    def has_writers(self) -> bool:
        """Whether the command, or a process that it left, may still print."""
        return self.is_open and not all(channel.is_drained for channel in self._channels.values())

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
        self.is_drained = False
        self._end_mark = end_mark
        self._held_back = b""

    def receive(self, content: bytes) -> None:
        content = self._held_back + content
        if self.status is None:
            before, self._held_back, self.status = split_status(content, self._end_mark)
            if self.status is None:
                self.output(before)
                return
            content = before
        content, self._held_back, last_status = split_status(content, self._end_mark)
        self.is_drained = self.is_drained or last_status is not None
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
