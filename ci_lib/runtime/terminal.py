"""Joins the user's terminal to a command's. Keys go one way, output the other, and the size follows the user's."""

import os
import select
import shutil
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from ci_lib.system.cancellation import POLL_SECONDS, Deadline
from ci_lib.system.console import current_spool

# These are the descriptors of standard input and standard output.
_KEYBOARD = 0
_SCREEN = 1

_CTRL_D = b"\x04"
# A terminal that is ready for writing has room for this many bytes, so sending them cannot block.
_SEND_BYTES = 128
_KEYBOARD_READ_BYTES = 4096
_OUTPUT_READ_BYTES = 1 << 16


class RemoteTerminal(Protocol):
    """The command's terminal, with the methods of a socket."""

    def fileno(self) -> int: ...

    def recv(self, size: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...


def relay(
    remote: RemoteTerminal,
    resize: Callable[[os.terminal_size], None],
    has_ended: Callable[[], bool],
    deadline: Deadline,
) -> None:
    """Pass keys to the remote terminal and show its output, until it closes or its command has ended.

    Ctrl-C is a key like any other here, so it reaches the command and not ci-lib.
    """
    # The command's output goes straight to the screen, and must come after what ci-lib has printed.
    if spool := current_spool():
        spool.wait_until_sent(deadline.check)
    keyboard = _Keyboard()
    remote_size = None
    with _raw_keyboard():
        while True:
            deadline.check()
            size = _terminal_size()
            if size != remote_size:
                remote_size = size
                resize(size)

            readable, writable = _wait_until_ready(remote, keyboard)
            if remote.fileno() in readable:
                is_open = _show_output(remote, deadline)
                if not is_open:
                    return
            elif not writable and has_ended():
                return

            if writable:
                keyboard.send_some(remote)
            elif _KEYBOARD in readable:
                keyboard.read()
            elif not keyboard.is_open and not readable:
                # The end of input is sent again and again, since a running command may swallow it.
                keyboard.unsent = _CTRL_D


class _Keyboard:
    """The user's input, and the part of it that the remote terminal has yet to take."""

    def __init__(self) -> None:
        self.is_open = True
        self.unsent = b""

    def read(self) -> None:
        try:
            self.unsent = os.read(_KEYBOARD, _KEYBOARD_READ_BYTES)
        except OSError:
            self.unsent = b""
        self.is_open = bool(self.unsent)

    def send_some(self, remote: RemoteTerminal) -> None:
        # Sending it all could block for ever, since the command may be waiting for its output to be read.
        # An error means that the terminal has closed, which the next read from it shows.
        with suppress(OSError):
            remote.sendall(self.unsent[:_SEND_BYTES])
        self.unsent = self.unsent[_SEND_BYTES:]


def _wait_until_ready(remote: RemoteTerminal, keyboard: _Keyboard) -> tuple[list[int], list[int]]:
    """Wait briefly, and return the descriptors that can be read and those that can be written."""
    to_read = [remote.fileno()]
    to_write = []
    # No more keys are read until the earlier ones have been sent.
    if keyboard.unsent:
        to_write.append(remote.fileno())
    elif keyboard.is_open:
        to_read.append(_KEYBOARD)
    readable, writable, _ = select.select(to_read, to_write, [], POLL_SECONDS)
    return readable, writable


def _show_output(remote: RemoteTerminal, deadline: Deadline) -> bool:
    """Copy what the remote terminal has printed to the screen, and return whether it is still open."""
    try:
        output = remote.recv(_OUTPUT_READ_BYTES)
    except OSError:
        # This is how a pseudo-terminal says that its other end has closed.
        return False
    unwritten = memoryview(output)
    while unwritten:
        deadline.check()
        # A screen that is not read must not block this thread, which would then miss a signal.
        _, writable, _ = select.select([], [_SCREEN], [], POLL_SECONDS)
        written_count = os.write(_SCREEN, unwritten[: select.PIPE_BUF]) if writable else 0
        unwritten = unwritten[written_count:]
    return bool(output)


def _terminal_size() -> os.terminal_size:
    with suppress(OSError):
        size = os.get_terminal_size(_KEYBOARD)
        if size.columns and size.lines:
            return size
    return shutil.get_terminal_size()


@contextmanager
def _raw_keyboard() -> Iterator[None]:
    """Have the user's terminal deliver each key at once and unchanged."""
    if not os.isatty(_KEYBOARD):
        yield
        return
    previous_settings = termios.tcgetattr(_KEYBOARD)
    # The default, TCSAFLUSH, would drop what the user has typed ahead.
    tty.setraw(_KEYBOARD, termios.TCSANOW)
    try:
        yield
    finally:
        # The terminal may be gone.
        with suppress(termios.error):
            termios.tcsetattr(_KEYBOARD, termios.TCSANOW, previous_settings)
