"""Splits the output of a process into lines of text."""

import codecs
from collections.abc import Callable

# A longer line is passed on in pieces, so that memory stays bounded.
_LONGEST_LINE = 1 << 20


class LineSplitter:
    """Takes output in pieces, and calls `on_line` with each line, without its newline."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished_line = ""

    def feed(self, data: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._decoder.decode(data)).split("\n")
        for line in lines:
            self._on_line(line)
        if len(self._unfinished_line) > _LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        """Pass on a last line that has no newline."""
        line = self._unfinished_line
        self._unfinished_line = ""
        if line:
            self._on_line(line)
