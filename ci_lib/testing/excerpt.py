"""Keeps the start and the end of a text that may be of any length."""

import re
from collections import deque

# A test's output is kept whole up to this many characters.
OUTPUT_LENGTH = 32_000
# The end of an output is more likely than its start to say what went wrong.
_SHARE_OF_START = 0.25
_GAP_LINE = re.compile(r"(?m)^\[\.\.\. [\d,]+ characters left out \.\.\.\]$")


class Excerpt:
    """Takes a text in pieces, and keeps no more than `length` characters of it."""

    def __init__(self, length: int = OUTPUT_LENGTH) -> None:
        self._start_length = int(length * _SHARE_OF_START)
        self._end_length = length - self._start_length
        self._start = ""
        self._end_pieces: deque[str] = deque()
        self._kept_at_end = 0
        self._total = 0

    def has_room_for(self, text: str) -> bool:
        """Return whether all would still be kept if this text were added."""
        return self._total + len(text) <= self._start_length + self._end_length

    def add(self, text: str) -> None:
        self._total += len(text)
        room = self._start_length - len(self._start)
        if room:
            self._start += text[:room]
            text = text[room:]
        if not text:
            return
        self._end_pieces.append(text)
        self._kept_at_end += len(text)
        while self._kept_at_end - len(self._end_pieces[0]) >= self._end_length:
            self._kept_at_end -= len(self._end_pieces.popleft())

    def __str__(self) -> str:
        end = "".join(self._end_pieces)[-self._end_length :]
        if len(self._start) + len(end) == self._total:
            return self._start + end
        # The cuts are made between words, since half of a secret could no longer be recognised and masked.
        start = self._start.rstrip()
        start = start[: max(start.rfind(" "), start.rfind("\n"), 0)]
        end = end[_first_gap(end) :].lstrip()
        left_out = self._total - len(start) - len(end)
        return f"{start}\n[... {left_out:,} characters left out ...]\n{end}"


def is_cut(text: str) -> bool:
    """Return whether the text is an excerpt that lacks its middle."""
    return _GAP_LINE.search(text) is not None


def _first_gap(text: str) -> int:
    positions = [text.find(gap) for gap in " \n" if gap in text]
    return min(positions, default=len(text))
