"""Orders Debian versions as dpkg does. python-debian could do that, but it is under the GPL."""

import re
from collections.abc import Iterator
from functools import total_ordering
from itertools import zip_longest

# A version's parts are compared piece by piece. A piece is some text and the number that follows it.
_PIECE = re.compile(r"(?P<text>[^0-9]*)(?P<number>[0-9]*)")
_TILDE_WEIGHT = -1
# Letters come before all other characters.
_PUNCTUATION_WEIGHT = 256
_END_OF_TEXT = 0

_Piece = tuple[tuple[int, ...], int]
_EMPTY_PIECE: _Piece = ((_END_OF_TEXT,), 0)


@total_ordering
class DebianVersion:
    """A version of the form [EPOCH:]UPSTREAM[-REVISION]. Two spellings may be equal, as 1.0 and 1.00-0 are."""

    def __init__(self, text: str) -> None:
        self.text = text
        epoch, rest = text.split(":", 1) if ":" in text else ("", text)
        upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
        self._parts = tuple(_pieces_of(part) for part in (epoch, upstream, revision))

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DebianVersion) and self._parts == other._parts

    def __hash__(self) -> int:
        return hash(self._parts)

    def __lt__(self, other: "DebianVersion") -> bool:
        for own_part, other_part in zip(self._parts, other._parts, strict=True):
            # A part that has ended still sorts after one that goes on with a tilde.
            for own_piece, other_piece in zip_longest(own_part, other_part, fillvalue=_EMPTY_PIECE):
                if own_piece != other_piece:
                    return own_piece < other_piece
        return False


def _pieces_of(part: str) -> tuple[_Piece, ...]:
    pieces = [(tuple(_weights_of(match["text"])), int(match["number"] or 0)) for match in _PIECE.finditer(part)]
    while pieces and pieces[-1] == _EMPTY_PIECE:
        pieces.pop()
    return tuple(pieces)


def _weights_of(text: str) -> Iterator[int]:
    for character in text:
        if character == "~":
            yield _TILDE_WEIGHT
        elif character.isalpha():
            yield ord(character)
        else:
            yield ord(character) + _PUNCTUATION_WEIGHT
    yield _END_OF_TEXT
