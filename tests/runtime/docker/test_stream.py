"""The connection to a command in a container."""

import socket
import struct

from ci_lib.runtime.docker.stream import Stream

PRINTED = b"\x1ewor\x1e\xff\x1e"


def frame(content):
    return struct.pack(">B3xL", 1, len(content)) + content


def test_output_is_whole_and_both_marks_are_found_wherever_the_frames_are_cut():
    for cut in range(100):
        ours, engines = socket.socketpair()
        with ours, engines:
            output = bytearray()
            stream = Stream(ours, output.extend)
            mark = b"\x1e" + stream.random_word.encode()
            content = PRINTED + mark + b"042" + PRINTED + mark + b"137"
            for piece in (content[:cut], content[cut:]):
                engines.sendall(frame(piece))
                stream.read()
        assert (output, stream.status, stream.has_writers) == (PRINTED * 2, 42, False)
