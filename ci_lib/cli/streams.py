"""Makes the standard streams and the encoding fit for a command, however the process was started."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

import click

from ci_lib.errors import Interrupted, TimedOut
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.console import current_spool

# A process that has started itself again in UTF-8 mode finds its terminal's encoding under this -X option.
_OUTPUT_ENCODING_OPTION = "ci_lib_output_encoding"
# A run stops within five seconds of a signal. The reader of its output may take this many of them.
_READING_GRACE_SECONDS = 1.5
# After a signal, the exit status is this plus its number.
_SIGNAL_STATUS_BASE = 128


def open_closed_streams() -> None:
    """Put the null device in place of each closed stream. The next file to be opened would otherwise take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # A new descriptor has the lowest free number, which is that of this stream.
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, closefd=False))


def restart_in_utf8_mode() -> None:
    """Start this process anew if the locale's encoding is not UTF-8.

    ci.yaml is UTF-8, and its text becomes variables, arguments and the names of files. Python would write those in
    the locale's encoding, and that can be changed only as it starts.
    """
    if sys.getfilesystemencoding() == "utf-8":
        return
    options = ["-X", "utf8", "-X", f"{_OUTPUT_ENCODING_OPTION}={sys.stdout.encoding}"]
    os.execv(sys.executable, [sys.executable, *options, *sys.orig_argv[1:]])


def escape_unencodable_output() -> None:
    """Print a character that the terminal's encoding lacks as an escape sequence, instead of raising."""
    encoding = sys._xoptions.get(_OUTPUT_ENCODING_OPTION)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def print_error(message: str) -> None:
    """Print to standard error. If nobody reads that any more, the exit status must still tell what went wrong."""
    try:
        click.echo(message, err=True)
    except OSError:
        discard_output(sys.stderr)


def discard_output(stream: TextIO) -> None:
    """Send all that a stream has yet to write to the null device, so that it cannot fail again."""
    null_device = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_device, stream.fileno())
    os.close(null_device)


def wait_for_reader(exit_code: int) -> int:
    """Wait until all output has been read, or a signal comes. Return the status with which to exit."""
    spool = current_spool()
    if not spool:
        return exit_code
    with stop_on_signals() as stop:
        seconds = None
        if exit_code > _SIGNAL_STATUS_BASE:
            spool.hurry()
            seconds = _READING_GRACE_SECONDS
        with suppress(Interrupted, TimedOut):
            spool.wait_until_sent(Deadline(stop, seconds).check)
    if stop.signal:
        return _SIGNAL_STATUS_BASE + stop.signal
    return exit_code
