"""Keeps the reader of ci-lib's output from holding up a run, however slow it is and whether or not it goes away.

While a run is shown, what is written to standard output goes to a backlog, and a thread passes it on.
"""

import io
import os
import select
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, TextIO

from ci_lib.system.cancellation import POLL_SECONDS

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# A backlog moves from memory to a temporary file at the first size, and is dropped at the second.
_BACKLOG_MEMORY_BYTES = 4 << 20
_LARGEST_BACKLOG_BYTES = 256 << 20
# A run that is stopping still shows this much of the backlog's end, which has the summary.
_LAST_WORDS_BYTES = 1 << 15
_WRITE_BYTES = 1 << 16
_GAP_NOTICE = b"\n--- some output is left out here, since it was not read in time. The stages' logs are whole.\n"


class Spool(io.RawIOBase):
    """A stream to a descriptor whose `write` neither waits for the reader nor fails."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._backlog: IO[bytes] | None = None
        self._is_sending = False
        self._is_hurried = False
        self._is_reader_gone = False
        threading.Thread(target=self._send_backlogs, daemon=True).start()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: "ReadableBuffer") -> int:
        with self._changed:
            if not self._is_reader_gone:
                self._append(data)
                self._changed.notify_all()
        return memoryview(data).nbytes

    def close(self) -> None:
        with self._changed:
            super().close()
            self._changed.notify_all()

    def hurry(self) -> None:
        """Leave out all but the end of what the reader has yet to take."""
        self._is_hurried = True

    def wait_until_sent(self, check: Callable[[], None]) -> None:
        """Wait until the reader has taken everything. `check` is called meanwhile, and ends the wait by raising."""
        with self._changed:
            while not self._changed.wait_for(lambda: not self._backlog and not self._is_sending, POLL_SECONDS):
                check()

    def _append(self, data: "ReadableBuffer") -> None:
        if not self._backlog:
            self._backlog = _new_backlog(b"")
        # A temporary file that cannot be written is treated like one that has grown too large.
        with suppress(OSError):
            if self._backlog.tell() < _LARGEST_BACKLOG_BYTES:
                self._backlog.write(data)
                self._backlog.flush()
                return
        # The old output goes, since the newest tells how the run ended.
        _discard(self._backlog)
        self._backlog = _new_backlog(_GAP_NOTICE + bytes(data)[-_WRITE_BYTES:])

    def _send_backlogs(self) -> None:
        while backlog := self._take_backlog():
            try:
                self._send_backlog(backlog)
            except OSError:
                # The reader has gone away, as `head` or a closed terminal does.
                self._is_reader_gone = True
            _discard(backlog)

    def _take_backlog(self) -> IO[bytes] | None:
        """Wait for output and take all of it. Return None once the stream is closed."""
        with self._changed:
            self._is_sending = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._backlog or self.closed)
            backlog = self._backlog
            self._backlog = None
            self._is_sending = backlog is not None
            return backlog

    def _send_backlog(self, backlog: IO[bytes]) -> None:
        last_words_start = backlog.tell() - _LAST_WORDS_BYTES
        backlog.seek(0)
        while data := backlog.read(_WRITE_BYTES):
            self._send(data)
            if self._is_hurried and backlog.tell() < last_words_start:
                backlog.seek(last_words_start)
                self._send(_GAP_NOTICE)

    def _send(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[os.write(self._descriptor, unsent) :]
            except BlockingIOError:
                # Another program that shares the descriptor has made it non-blocking.
                select.select([], [self._descriptor], [])


def _new_backlog(start: bytes) -> IO[bytes]:
    backlog = SpooledTemporaryFile(_BACKLOG_MEMORY_BYTES)  # noqa: SIM115
    backlog.write(start)
    return backlog


def _discard(backlog: IO[bytes]) -> None:
    # Closing tries again to write what did not fit on the disk.
    with suppress(OSError):
        backlog.close()


def spool_output() -> None:
    """Put a spool under standard output, and under standard error if that has the same reader."""
    if current_spool() or not _has_reader(sys.stdout):
        return
    with suppress(OSError):
        sys.stdout.flush()
    spool = Spool(sys.stdout.fileno())
    sys.stdout = io.TextIOWrapper(spool, sys.stdout.encoding, sys.stdout.errors, write_through=True)
    if _has_reader(sys.stderr) and os.path.sameopenfile(spool.fileno(), sys.stderr.fileno()):
        sys.stderr = sys.stdout


def current_spool() -> Spool | None:
    """Return the spool under standard output, if there is one."""
    buffer = getattr(sys.stdout, "buffer", None)
    return buffer if isinstance(buffer, Spool) else None


def _has_reader(stream: TextIO) -> bool:
    """Return whether the stream leads to a pipe, a socket or a terminal, and not to a file or to memory."""
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stream.isatty()
