"""A stage's log: masked, kept on disk, shown live and searched, all in constant memory."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker

ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LONGEST_LINE = 1 << 16  # a longer one is shown and searched in pieces
_OVERLAP = 4096
_TAIL = 8192
_LAST_LINES = 30


class StageLog:
    def __init__(self, stage: str, path: Path, masker: Masker, listener: Listener) -> None:
        self.tail = b""
        self.forbidden: str | None = None
        self._stage, self._masker, self._listener = stage, masker, listener
        self._patterns: list[re.Pattern[str]] = []
        self._partial = b""
        self._carried = ""
        self._at_line_start = True
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb", buffering=0)

    def close(self) -> None:
        self._file.close()

    def forbid(self, patterns: Sequence[str]) -> None:
        """From now on, record in `forbidden` the first line of output that matches a pattern."""
        self.flush()
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def write(self, data: bytes) -> None:
        """Output of the stage's commands."""
        self._take(self._masker.feed(data))

    def flush(self) -> None:
        """End the line, since the command that wrote it is over."""
        self._take(self._masker.flush())
        if not self._at_line_start:
            self._take(b"\n")

    def note(self, text: str) -> None:
        """A line from ci-lib itself, which `forbid` does not apply to."""
        self.flush()
        line = b"".join(self._masker.stream([os.fsencode(f"--- {text}\n")]))
        self._listener.output(self._stage, line.decode(errors="replace"))
        self._store(line)

    def begin(self, activity: str) -> None:
        self._listener.activity(self._stage, activity)
        self.note(activity)

    def last_lines(self) -> str:
        """Of what commands printed, as plain text."""
        lines = ANSI.sub("", self.tail.decode(errors="replace")).splitlines()[len(self.tail) == _TAIL :]
        return "\n".join(line[:300] for line in lines[-_LAST_LINES:])

    def _store(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[self._file.write(view) :]

    def _take(self, data: bytes) -> None:
        if not data:
            return
        self._store(data)
        self._at_line_start = data.endswith(b"\n")
        self.tail = (self.tail + data[-_TAIL:])[-_TAIL:]
        whole, newline, self._partial = (self._partial + data).rpartition(b"\n")
        if newline:
            self._show(whole, continues=False)
        if len(self._partial) > _LONGEST_LINE:
            piece, self._partial = self._partial, b""
            self._show(piece, continues=True)

    def _show(self, data: bytes, continues: bool) -> None:
        text = data.decode(errors="replace")
        self._listener.output(self._stage, text + "\n")
        if self._patterns and self.forbidden is None:
            self._search(text, continues)

    def _search(self, text: str, continues: bool) -> None:
        # Starting at 1 keeps '^' from matching in the middle of a long line.
        start = 1 if self._carried else 0
        plain = ANSI.sub("", self._carried + text).replace("\r\n", "\n")
        lines = (plain if continues else plain.removesuffix("\r")).replace("\r", "\n").split("\n")
        self._carried = lines[-1][-_OVERLAP:] if continues else ""
        if continues:  # likewise for '$'
            lines[-1] += "\0"
        for pattern in self._patterns:
            found = pattern.search(lines[0], start) or next(filter(None, map(pattern.search, lines[1:])), None)
            if found:
                line = found.string[max(0, found.start() - 100) : found.start() + 200].rstrip("\0").strip()
                self.forbidden = f"a log line matches fail_on '{pattern.pattern}': {line}"
                return
