"""A stage's log. It is masked, written to disk, shown live and searched, all in constant memory."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker

# It matches the escape sequences with which programs colour their output and move the cursor.
ANSI_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")

# A longer line is shown and searched in pieces.
_LONGEST_LINE_BYTES = 1 << 16
# This much of a piece is searched again with the next one, so that a match across the cut is found.
_OVERLAP_LENGTH = 4096

_TAIL_BYTES = 8192
_LAST_LINES_COUNT = 30
_LAST_LINES_LENGTH = 300
# A message quotes this much of a line, before and from the start of a match.
_QUOTED_BEFORE_MATCH = 100
_QUOTED_FROM_MATCH = 200


class StageLog:
    """Takes the output of a stage's commands and ci-lib's own notes, for the log's file and for the listener."""

    def __init__(self, stage: str, path: Path, masker: Masker, listener: Listener) -> None:
        # This is the end of what the commands have printed, masked and without ci-lib's notes.
        self.tail = b""
        # Once a line has matched a pattern of `forbid`, this is the reason why the stage fails.
        self.forbidden: str | None = None
        self._stage = stage
        self._masker = masker
        self._listener = listener
        self._forbidden_patterns: list[re.Pattern[str]] = []
        self._unfinished_line = b""
        self._overlap = ""
        self._is_at_line_start = True
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb", buffering=0)

    def close(self) -> None:
        self._file.close()

    def forbid(self, patterns: Sequence[str]) -> None:
        """Search all later output for these patterns, and record the first line that matches in `forbidden`."""
        self.flush()
        self._forbidden_patterns = [re.compile(pattern) for pattern in patterns]

    def write(self, data: bytes) -> None:
        """Add output of the stage's commands."""
        self._add_masked_output(self._masker.feed(data))

    def flush(self) -> None:
        """End the current line. Call it when the command that was writing has ended."""
        self._add_masked_output(self._masker.flush())
        if not self._is_at_line_start:
            self._add_masked_output(b"\n")

    def note(self, text: str) -> None:
        """Add a line from ci-lib itself. The patterns of `forbid` do not apply to it."""
        self.flush()
        line = self._masker.mask_whole(os.fsencode(f"--- {text}\n"))
        self._listener.output(self._stage, line.decode(errors="replace"))
        self._write_to_file(line)

    def begin(self, activity: str) -> None:
        """Add a note, and tell the listener that this is what the stage is doing."""
        self._listener.activity(self._stage, activity)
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
            self._show_and_search(whole_lines, line_continues=False)
        if len(self._unfinished_line) > _LONGEST_LINE_BYTES:
            piece = self._unfinished_line
            self._unfinished_line = b""
            self._show_and_search(piece, line_continues=True)

    def _show_and_search(self, data: bytes, *, line_continues: bool) -> None:
        text = data.decode(errors="replace")
        self._listener.output(self._stage, text + "\n")
        if self._forbidden_patterns and self.forbidden is None:
            self._search(text, line_continues=line_continues)

    def _search(self, text: str, *, line_continues: bool) -> None:
        # A piece of a long line has false ends. Searching from its second character keeps "^" from matching
        # at the one, and a null character keeps "$" from matching at the other.
        first_line_start = 1 if self._overlap else 0
        lines = _plain_lines(self._overlap + text, line_continues=line_continues)
        if line_continues:
            self._overlap = lines[-1][-_OVERLAP_LENGTH:]
            lines[-1] += "\0"
        else:
            self._overlap = ""

        for pattern in self._forbidden_patterns:
            match = pattern.search(lines[0], first_line_start) or _first_match(pattern, lines[1:])
            if match:
                self.forbidden = f"a log line matches fail_on '{pattern.pattern}': {_text_around(match)}"
                return


def _plain_lines(text: str, *, line_continues: bool) -> list[str]:
    """Return the lines without escape sequences. A lone carriage return, as in a progress bar, ends a line too."""
    plain = ANSI_ESCAPE.sub("", text).replace("\r\n", "\n")
    if not line_continues:
        # The newline that followed this carriage return has been split off already.
        plain = plain.removesuffix("\r")
    return plain.replace("\r", "\n").split("\n")


def _first_match(pattern: re.Pattern[str], lines: Sequence[str]) -> re.Match[str] | None:
    # This sees every line of the log, and `map` and `filter` are faster than a loop in Python.
    matches = filter(None, map(pattern.search, lines))
    return next(matches, None)


def _text_around(match: re.Match[str]) -> str:
    start = max(0, match.start() - _QUOTED_BEFORE_MATCH)
    end = match.start() + _QUOTED_FROM_MATCH
    return match.string[start:end].rstrip("\0").strip()
