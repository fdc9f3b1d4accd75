"""Brings Ninja's records of a build folder up to the time at which its files were unpacked.

Ninja notes the time of each file that it writes, and makes a file again if the times disagree. A test that builds one
target would then configure the project anew, and relink libraries while other tests are loading them.
"""

import re
import struct
from pathlib import Path

# A line of .ninja_log has a command's start, its end, and then the time of its output.
_TIME_IN_BUILD_LOG = re.compile(rb"(?m)^(\d+\t\d+\t)\d+")

_DEPS_LOG_HEADER = b"# ninjadeps\n" + struct.pack("=I", 4)
# A record starts with its size. With the highest bit set, an output's number and its time follow.
_RECORD_SIZE = struct.Struct("=I")
_HAS_TIME = 1 << 31
_TIME_OFFSET = 8
_TIME = struct.Struct("=q")


def set_times(path: Path, nanoseconds: int) -> None:
    """If the file is a log of Ninja's, make it say that every output has this time."""
    if path.name == ".ninja_log":
        path.write_bytes(_TIME_IN_BUILD_LOG.sub(rb"\g<1>%d" % nanoseconds, path.read_bytes()))
    elif path.name == ".ninja_deps":
        path.write_bytes(_deps_log_with_time(path.read_bytes(), nanoseconds))


def _deps_log_with_time(original: bytes, nanoseconds: int) -> bytes:
    if not original.startswith(_DEPS_LOG_HEADER):
        return original
    log = bytearray(original)
    position = len(_DEPS_LOG_HEADER)
    while position + _TIME_OFFSET + _TIME.size <= len(log):
        (size,) = _RECORD_SIZE.unpack_from(log, position)
        if size & _HAS_TIME:
            _TIME.pack_into(log, position + _TIME_OFFSET, nanoseconds)
        position += _RECORD_SIZE.size + (size & ~_HAS_TIME)
    return bytes(log)
