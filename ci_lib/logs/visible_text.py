"""What a reader sees of a program's output, once a terminal or a report has rendered it."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from ci_lib.logs.escapes import ESCAPE_PATTERN

# The data may end in the middle of a sequence.
_UNFINISHED_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z"
_ESCAPE = re.compile(f"{ESCAPE_PATTERN}|{_UNFINISHED_ESCAPE}".encode())
# XML, JSON and quoted strings cannot hold the escape character, so their writers spell it out or drop it.
_SPELT_ESCAPES = (rb"\u001b", rb"\u001B", rb"\x1b", rb"\x1B", rb"\033", rb"\e", rb"\E", b"^[", b"%1B")
_SPELT_ESCAPES_IN_XML = (b"&#27;", b"&#x1b;", b"&#x1B;", b"#x1B", b"[NON-XML-CHAR-0x1B]", "\ufffd".encode(), b"")
_SPELT_COLOUR_STARTS = [re.escape(escape + b"[") for escape in _SPELT_ESCAPES + _SPELT_ESCAPES_IN_XML]
_SPELT_COLOUR = re.compile(b"(?:%s)[0-9;:]*[mK]" % b"|".join(_SPELT_COLOUR_STARTS))
# This is much faster than the search above, which most data does not need.
_END_OF_SPELT_COLOUR = re2.compile(rb"\[[0-9;:]*[mK]")
_CONTROL_CHARACTERS = bytes(byte for byte in [*range(1, 0x20), 0x7F] if byte not in b"\t\n")
_CONTROL_RUN = re.compile(b"[%s]+" % re.escape(_CONTROL_CHARACTERS))
_NULL_RUN = re.compile(b"\0+")
_CURSOR_SEQUENCE = re2.compile(rb"\x1b\[[0-9]{0,4}[DG]")
_CURSOR_MOVEMENT = re.compile(rb"(\r+|\x08+|%s)" % _CURSOR_SEQUENCE.pattern)


class _Removal(NamedTuple):
    pattern: re.Pattern[bytes]
    data_before: bytes


class VisibleText:
    """The data without escape sequences and control characters, and the way back to positions in the data."""

    def __init__(self, data: bytes) -> None:
        self.text = data
        self._removals: list[_Removal] = []
        # In UTF-16 there are nulls inside the escape sequences too, so they go first.
        if b"\0" in data:
            self._record(_NULL_RUN, data.translate(None, b"\0"))
        if b"\x1b" in self.text:
            self._record(_ESCAPE, _ESCAPE.sub(b"", self.text))
        if _END_OF_SPELT_COLOUR.search(self.text):
            self._record(_SPELT_COLOUR, _SPELT_COLOUR.sub(b"", self.text))
        self._record(_CONTROL_RUN, self.text.translate(None, _CONTROL_CHARACTERS))

    def position_in_data(self, position: int) -> int:
        """Return where in the data the byte at this position of `text` is."""
        for gaps in self._gaps:
            position += gaps.removed_before(position)
        return position

    def _record(self, pattern: re.Pattern[bytes], shorter_text: bytes) -> None:
        if len(shorter_text) < len(self.text):
            self._removals.append(_Removal(pattern, self.text))
            self.text = shorter_text

    @cached_property
    def _gaps(self) -> list["_Gaps"]:
        # These take much longer to find than the text does, and most data never needs them.
        return [_Gaps(removal) for removal in reversed(self._removals)]


class _Gaps:
    """The places in a text at which one removal has taken bytes out."""

    def __init__(self, removal: _Removal) -> None:
        self._positions: list[int] = []
        self._removed_totals = [0]
        for match in removal.pattern.finditer(removal.data_before):
            start, end = match.span()
            removed_so_far = self._removed_totals[-1]
            self._positions.append(start - removed_so_far)
            self._removed_totals.append(removed_so_far + end - start)

    def removed_before(self, position: int) -> int:
        return self._removed_totals[bisect_right(self._positions, position)]


def moves_cursor_back(data: bytes) -> bool:
    """Return whether some of the data may be printed over what came before it on its line."""
    has_lone_return = b"\r" in data and data.count(b"\r") > data.count(b"\r\n")
    return has_lone_return or _moves_cursor_left(data)


def overprinted(line: bytes) -> bytes:
    """Return what stays on the screen of a line that moves the cursor back, as a progress bar or overstriking does."""
    if _moves_cursor_left(line):
        return _follow_cursor(line)
    # Progress bars only return to the line's start. They are common, and this way is many times faster.
    screen = b""
    for form in reversed(_ESCAPE.sub(b"", line).split(b"\r")):
        if len(form) > len(screen):
            screen += form[len(screen) :]
    return screen


def _moves_cursor_left(data: bytes) -> bool:
    return b"\x08" in data or (b"\x1b" in data and bool(_CURSOR_SEQUENCE.search(data)))


def _follow_cursor(line: bytes) -> bytes:
    screen = bytearray()
    column = 0
    for index, piece in enumerate(_CURSOR_MOVEMENT.split(line)):
        is_movement = index % 2 == 1
        if is_movement:
            column = min(max(0, _column_after(piece, column)), len(screen))
        else:
            text = _ESCAPE.sub(b"", piece)
            screen[column : column + len(text)] = text
            column += len(text)
    return bytes(screen)


def _column_after(movement: bytes, column: int) -> int:
    if movement.endswith(b"\r"):
        return 0
    if movement.endswith(b"\x08"):
        return column - len(movement)
    count = int(movement[2:-1] or 1)
    if movement.endswith(b"G"):
        return count - 1
    return column - count
