"""Joins the user's terminal to another: keys one way, output the other, and its size as that changes."""

import os
import select
import shutil
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from ci_lib.system.cancellation import POLL_SECONDS, Deadline

_KEYBOARD, _SCREEN = 0, 1
_END_OF_INPUT = b"\x04"
_SIP = 128  # a terminal that is ready for writing has room for this much


class RemoteTerminal(Protocol):
    """The other terminal, as a socket offers it."""

    def fileno(self) -> int: ...

    def recv(self, size: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...


def relay(
    far: RemoteTerminal, resize: Callable[[os.terminal_size], None], is_over: Callable[[], bool], deadline: Deadline
) -> None:
    """Ctrl-C is a key like any other here, so it reaches the command and not ci-lib."""
    size, keys, has_keyboard = None, b"", True
    with _raw_keyboard():
        while True:
            deadline.check()
            if size != (size := _size()):
                resize(size)
            # No more keys until these have gone, and those only in sips: the far end may be waiting to be read.
            sources = [far.fileno(), *([_KEYBOARD] if has_keyboard and not keys else [])]
            readable, writable, _ = select.select(sources, [far.fileno()] if keys else [], [], POLL_SECONDS)
            if not _show(far) if far.fileno() in readable else not writable and is_over():
                return
            if writable:
                keys = _pass_on(keys, far)
            elif _KEYBOARD in readable:
                has_keyboard = bool(keys := _read_keys())
            elif not has_keyboard and not readable:  # again and again, as a running command may swallow it
                keys = _END_OF_INPUT


def _size() -> os.terminal_size:
    with suppress(OSError):
        if all(size := os.get_terminal_size(_KEYBOARD)):
            return size
    return shutil.get_terminal_size()


def _show(far: RemoteTerminal) -> bool:
    try:
        data = memoryview(far.recv(1 << 16))
    except OSError:  # how a pseudo-terminal says that its other end has closed
        return False
    rest = data
    while rest:
        rest = rest[os.write(_SCREEN, rest) :]
    return bool(data)


def _read_keys() -> bytes:
    with suppress(OSError):
        return os.read(_KEYBOARD, 4096)
    return b""


def _pass_on(keys: bytes, far: RemoteTerminal) -> bytes:
    """Returns those that are left."""
    with suppress(OSError):  # it has closed, which the next read shows
        far.sendall(keys[:_SIP])
    return keys[_SIP:]


@contextmanager
def _raw_keyboard() -> Iterator[None]:
    if not os.isatty(_KEYBOARD):
        yield
        return
    before = termios.tcgetattr(_KEYBOARD)
    tty.setraw(_KEYBOARD, termios.TCSANOW)  # not after flushing: what was typed ahead is kept
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(_KEYBOARD, termios.TCSANOW, before)
