"""Python data as Groovy source that keeps any text intact and stays within Jenkins' limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Union

from ci_lib.errors import UsageError

WIDTH = 120
INDENT = 4

# Jenkins cannot compile a list literal of over 250 items.
_MOST_LIST_ITEMS = 200
# From this many on, words are packed into strings.
_MANY_WORDS = 40
# What may follow a value on its line: a comma, or the brackets that close around it.
_ROOM_AFTER = 2
_ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"}

Value = Union[str, int, bool, "Call", "Code", "Words", Sequence["Value"], Mapping[str, "Value"]]


@dataclass(frozen=True)
class Call:
    """A call with named arguments, or with a single one."""

    name: str
    arguments: Value


@dataclass(frozen=True)
class Code:
    """Groovy of our own, never a user's text."""

    source: str


@dataclass(frozen=True)
class Words:
    """A list of strings without spaces. A long one is packed, since each literal adds to its method's size."""

    items: Sequence[str]


@dataclass(frozen=True)
class _Brackets:
    """A list, a map or a call. Each entry is a value with what stands before it, such as "name: "."""

    opening: str
    entries: list[tuple[str, Value]]
    closing: str


def literal(value: Value, indent: int = 0, before: int = 0) -> str:
    """Return `value` on one line if it fits, and otherwise with one entry on each line.

    Its first line is indented by `indent`, and holds `before` further columns before it.
    """
    if isinstance(value, bool | int | Code):
        return _scalar(value)
    one_line = _on_one_line(value)
    if one_line is not None and indent + before + len(one_line) + _ROOM_AFTER <= WIDTH:
        return one_line

    inner_indent = indent + INDENT
    brackets = _brackets_of(value, piece_width=WIDTH - inner_indent - _ROOM_AFTER)
    lines = []
    for prefix, item in brackets.entries:
        lines.append(" " * inner_indent + prefix + literal(item, inner_indent, len(prefix)))
    body = ",\n".join(lines)
    return f"{brackets.opening}\n{body}\n{' ' * indent}{brackets.closing}"


def _scalar(value: bool | int | Code) -> str:
    if isinstance(value, Code):
        return value.source
    return str(value).lower()


def _on_one_line(value: Value) -> str | None:
    """Return the value on one line, or None if it is clearly too long for one."""
    if isinstance(value, bool | int | Code):
        return _scalar(value)
    if isinstance(value, str):
        if len(value) >= WIDTH:
            return None
        return " + ".join(_quoted_pieces(value, WIDTH))

    brackets = _brackets_of(value, piece_width=WIDTH)
    if len(brackets.entries) >= WIDTH // 2:
        return None
    entries = []
    for prefix, item in brackets.entries:
        text = _on_one_line(item)
        if text is None:
            return None
        entries.append(prefix + text)
    return brackets.opening + ", ".join(entries) + brackets.closing


def _brackets_of(value: "str | Call | Words | Sequence[Value] | Mapping[str, Value]", piece_width: int) -> _Brackets:
    """Take a value apart. A string becomes a list of pieces of at most `piece_width` columns."""
    if isinstance(value, str):
        return _joined_pieces(value, piece_width, ".join('')")
    if isinstance(value, Words):
        if len(value.items) >= _MANY_WORDS:
            return _joined_pieces(" ".join(value.items), piece_width, ".join('').tokenize(' ')")
        return _list_brackets(value.items)
    if isinstance(value, Call):
        if isinstance(value.arguments, Mapping):
            return _Brackets(f"{value.name}(", _named_entries(value.arguments), ")")
        return _Brackets(f"{value.name}(", [("", value.arguments)], ")")
    if isinstance(value, Mapping):
        # An empty map is written [:].
        return _Brackets("[", _named_entries(value), "]" if value else ":]")
    return _list_brackets(value)


def _named_entries(values: Mapping[str, Value]) -> list[tuple[str, Value]]:
    return [(f"{name}: ", value) for name, value in values.items()]


def _list_brackets(items: Sequence[Value]) -> _Brackets:
    if len(items) <= _MOST_LIST_ITEMS:
        return _Brackets("[", [("", item) for item in items], "]")
    starts = range(0, len(items), _MOST_LIST_ITEMS)
    return _Brackets("[", [("", items[start : start + _MOST_LIST_ITEMS]) for start in starts], "].flatten()")


def _joined_pieces(text: str, piece_width: int, joining_calls: str) -> _Brackets:
    pieces = _list_brackets([Code(piece) for piece in _quoted_pieces(text, piece_width)])
    return _Brackets(pieces.opening, pieces.entries, pieces.closing + joining_calls)


def _quoted_pieces(text: str, width: int) -> Iterator[str]:
    """Yield string literals of at most `width` columns that add up to `text`."""
    piece = ""
    for escaped in map(_escape, text):
        is_full = len(piece) + len(escaped) + len("''") > width
        # Groovy decodes \u before it reads quotes, and miscounts the backslashes just before one.
        would_be_misread = piece.endswith("\\\\") and escaped.startswith("\\u")
        if is_full or would_be_misread:
            yield f"'{piece}'"
            piece = ""
        piece += escaped
    yield f"'{piece}'"


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if " " <= character <= "~":
        return character
    if character == "\uffff":
        raise UsageError("the configuration holds the character U+FFFF, which Groovy takes for the end of the file")
    # Groovy's escapes are UTF-16 code units, of four hexadecimal digits each.
    digits = character.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))
