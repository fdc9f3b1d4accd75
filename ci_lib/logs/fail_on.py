"""Searches a stage's output for the patterns of `fail_on`, in the lines that a reader sees. It is slow to import."""

from collections.abc import Sequence

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.masking import Masker
from ci_lib.system.line_patterns import LinePattern, MatchingLine, PatternTooSlow

# A longer line is searched in pieces.
_LONGEST_LINE_BYTES = 2 << 20
# This much of a piece is searched again with the next one, so that a match across the cut is found.
_OVERLAP_BYTES = 1 << 16
# A piece has false ends. This stands at them, so that "^" and "$" do not match there.
_CUT = b"\0"
# A message quotes this much of a line, before and from the start of a match.
_QUOTED_BEFORE_MATCH = 100
_QUOTED_FROM_MATCH = 200


class FailOnSearch:
    """Takes output that is not yet masked, since a mask could hide a match. `masker` is for the line that it quotes."""

    def __init__(self, patterns: Sequence[str], masker: Masker) -> None:
        # Once a line has matched, this is the reason why the stage fails.
        self.reason: str | None = None
        self._patterns = [LinePattern(pattern, "fail_on") for pattern in patterns]
        self._masker = masker
        self._unfinished_line = bytearray()

    def feed(self, data: bytes) -> None:
        if self.reason:
            return
        # Null bytes are invisible, and stand between the letters of UTF-16.
        data = data.replace(b"\0", b"")
        # A carriage return at the very end may be the first half of a line's end.
        last_break = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1))
        if last_break >= 0:
            whole_lines = self._unfinished_line + data[: last_break + 1]
            self._unfinished_line = bytearray(data[last_break + 1 :])
            self._search(whole_lines)
        else:
            self._unfinished_line += data
        if len(self._unfinished_line) > _LONGEST_LINE_BYTES:
            piece = self._unfinished_line + _CUT
            self._unfinished_line[:-_OVERLAP_BYTES] = _CUT
            self._search(piece)

    def flush(self) -> None:
        """Search a last line that has no newline."""
        if self._unfinished_line:
            self.feed(b"\n")

    def _search(self, data: bytearray) -> None:
        lines = _plain_lines(data.decode(errors="replace"))
        for pattern in self._patterns:
            try:
                match = pattern.first_matching_line(lines)
            except PatternTooSlow:
                # The stage ends with this error. Writing the end of its log must not raise it again.
                self._patterns = []
                raise
            if match and not self.reason:
                self.reason = f"a log line matches fail_on '{pattern.pattern}': {self._quote(match)}"
                return

    def _quote(self, match: MatchingLine) -> str:
        # Masking comes first, since cutting the line could leave a part of a secret.
        line = self._mask(match.line)
        match_start = len(self._mask(match.line[: match.start]))
        quoted = line[max(0, match_start - _QUOTED_BEFORE_MATCH) : match_start + _QUOTED_FROM_MATCH]
        return quoted.strip("\0").strip()

    def _mask(self, text: str) -> str:
        return self._masker.mask_whole(text.encode()).decode(errors="replace")


def _plain_lines(text: str) -> str:
    """Return the lines without escape sequences. A lone carriage return, as in a progress bar, ends a line too."""
    if "\x1b" in text:
        text = ANSI_ESCAPE.sub("", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n")
