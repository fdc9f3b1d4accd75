"""A stage's log. It is masked, written to disk, shown live and searched, all in constant memory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker

if TYPE_CHECKING:
    from ci_lib.logs.fail_on import FailOnSearch

# A longer line is shown in pieces.
_LONGEST_LINE_BYTES = 1 << 16

_TAIL_BYTES = 8192
_LAST_LINES_COUNT = 30
_LAST_LINES_LENGTH = 300


class StageLog:
    """Takes the output of a stage's commands and ci-lib's own notes, for the log's file and for the listener."""

    def __init__(self, stage: str, path: Path, masker: Masker, listener: Listener, *, appends: bool = False) -> None:
        # This is the end of what the commands have printed, masked and without ci-lib's notes.
        self.tail = b""
        self._stage = stage
        self._masker = masker
        self._listener = listener
        self._fail_on: FailOnSearch | None = None
        self._unfinished_line = b""
        self._is_at_line_start = True
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab" if appends else "wb", buffering=0)

    def close(self) -> None:
        self._file.close()

    @property
    def forbidden(self) -> str | None:
        """The reason why the stage fails, once a line has matched a pattern of `forbid`."""
        return self._fail_on.reason if self._fail_on else None

    def forbid(self, patterns: Sequence[str]) -> None:
        """Search all later output for these patterns, and record the first line that matches in `forbidden`."""
        self.flush()
        self._fail_on = None
        if patterns:
            from ci_lib.logs.fail_on import FailOnSearch

            self._fail_on = FailOnSearch(patterns, self._masker)

    def write(self, data: bytes) -> None:
        """Add output of the stage's commands."""
        self._add_masked_output(self._masker.feed(data))
        if self._fail_on:
            self._fail_on.feed(data)

    def flush(self) -> None:
        """End the current line. Call it when the command that was writing has ended."""
        self._add_masked_output(self._masker.flush())
        if not self._is_at_line_start:
            self._add_masked_output(b"\n")
        if self._fail_on:
            self._fail_on.flush()

    def note(self, text: str) -> None:
        """Add a line from ci-lib itself. The patterns of `forbid` do not apply to it."""
        self.flush()
        line = self._masker.mask_truncated(os.fsencode(f"--- {text}\n"))
        self._listener.output(self._stage, line.decode(errors="replace"))
        self._write_to_file(line)

    def quote(self, text: str) -> None:
        """Add output that has been judged already, so that the patterns of `forbid` do not apply to it."""
        self.flush()
        self._add_masked_output(self._masker.mask_whole(f"{text}\n".encode(errors="backslashreplace")))

    def begin(self, activity: str) -> None:
        """Add a note, and tell the listener that this is what the stage is doing."""
        masked_activity = self._masker.mask_whole(os.fsencode(activity))
        self._listener.activity(self._stage, os.fsdecode(masked_activity))
        self.note(activity)

    def last_lines(self) -> str:
        """Return the last lines that the commands printed, as plain text."""
        lines = ANSI_ESCAPE.sub("", self.tail.decode(errors="replace")).splitlines()
        if len(self.tail) == _TAIL_BYTES:
            # A full tail most likely starts in the middle of a line.
            lines = lines[1:]
        return "\n".join(line[:_LAST_LINES_LENGTH] for line in lines[-_LAST_LINES_COUNT:])

    def _write_to_file(self, data: bytes) -> None:
        # The file is unbuffered, so one write may take only a part.
        unwritten = memoryview(data)
        while unwritten:
            written_count = self._file.write(unwritten)
            unwritten = unwritten[written_count:]

    def _add_masked_output(self, data: bytes) -> None:
        if not data:
            return
        self._write_to_file(data)
        self._is_at_line_start = data.endswith(b"\n")
        longer_tail = self.tail + data[-_TAIL_BYTES:]
        self.tail = longer_tail[-_TAIL_BYTES:]

        whole_lines, newline, self._unfinished_line = (self._unfinished_line + data).rpartition(b"\n")
        if newline:
            self._show(whole_lines)
        if len(self._unfinished_line) > _LONGEST_LINE_BYTES:
            self._show(self._unfinished_line)
            self._unfinished_line = b""

    def _show(self, lines: bytes) -> None:
        self._listener.output(self._stage, lines.decode(errors="replace") + "\n")
