"""Python data as Groovy source that keeps any text intact and stays within Jenkins' limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Union

from ci_lib.errors import UsageError

WIDTH = 120
_LIST_ITEMS = 200  # Jenkins cannot compile a literal of over 250
_MANY_WORDS = 40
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


def _escape(character: str) -> str:
    if character in _ESCAPES or " " <= character <= "~":
        return _ESCAPES.get(character, character)
    if character == "\uffff":
        raise UsageError("the configuration holds the character U+FFFF, which Groovy takes for the end of the file")
    units = character.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[start : start + 4]}" for start in range(0, len(units), 4))


def _pieces(text: str, width: int) -> Iterator[str]:
    """Literals of at most `width` columns that add up to `text`."""
    piece = ""
    for escaped in map(_escape, text):
        # Groovy decodes \u before it reads quotes, and miscounts the backslashes just before one.
        if len(piece) + len(escaped) + 2 > width or (piece.endswith("\\\\") and escaped.startswith("\\u")):
            yield f"'{piece}'"
            piece = ""
        piece += escaped
    yield f"'{piece}'"


def _flat(value: Value) -> str | None:
    """`value` on one line, if it has such a form."""
    if isinstance(value, bool | int):
        return str(value).lower()
    if isinstance(value, Code):
        return value.source
    if isinstance(value, str):
        return " + ".join(_pieces(value, 4 * WIDTH)) if len(value) < WIDTH else None
    opening, items, closing = _parts(value)
    flat = [_flat(item) for _, item in items] if len(items) < WIDTH // 2 else [None]
    if None in flat:
        return None
    return opening + ", ".join(f"{key}{text}" for (key, _), text in zip(items, flat, strict=True)) + closing


def _parts(value: Value) -> tuple[str, list[tuple[str, Value]], str]:
    if isinstance(value, Call):
        named = isinstance(value.arguments, Mapping)
        return f"{value.name}(", _parts(value.arguments)[1] if named else [("", value.arguments)], ")"
    if isinstance(value, Mapping):
        return "[", [(f"{key}: ", item) for key, item in value.items()], "]" if value else ":]"
    if isinstance(value, Words):
        if len(value.items) < _MANY_WORDS:
            return _parts(value.items)
        opening, items, closing = _parts(_text_as_list(" ".join(value.items), WIDTH - 30))
        return opening, items, f"{closing}.join('').tokenize(' ')"
    assert isinstance(value, Sequence)
    if len(value) > _LIST_ITEMS:
        groups = [value[start : start + _LIST_ITEMS] for start in range(0, len(value), _LIST_ITEMS)]
        return "[", [("", group) for group in groups], "].flatten()"
    return "[", [("", item) for item in value], "]"


def _text_as_list(text: str, width: int) -> list[Value]:
    return [Code(piece) for piece in _pieces(text, width)]


def literal(value: Value, indent: int = 0, before: int = 0, after: int = 0) -> str:
    """`value` on a line indented by `indent`, with `before` and `after` columns taken around it."""
    flat = _flat(value)
    if flat is not None and (indent + before + len(flat) + after <= WIDTH or isinstance(value, Code | int)):
        return flat
    if isinstance(value, str):
        return _wrapped(*_parts(_text_as_list(value, WIDTH - indent - 10)), indent) + ".join('')"
    opening, items, closing = _parts(value)
    if not items[0][0]:
        return _wrapped(opening, items, closing, indent)
    # Named values run on from the opening, as far as each line has room.
    text, column = opening, indent + before + len(opening)
    for number, (key, item) in enumerate(items):
        reserved = len(closing) + after if number == len(items) - 1 else 1
        entry = key + literal(item, indent + 4, len(key), reserved)
        first, _, rest = entry.partition("\n")
        if column + 2 + len(first) + reserved > WIDTH:
            text, column = text + "," * bool(number) + "\n" + " " * (indent + 4), indent + 4
        elif number:
            text, column = text + ", ", column + 2
        text, column = text + entry, len(rest.rpartition("\n")[2]) if rest else column + len(entry)
    return text + closing


def _wrapped(opening: str, items: list[tuple[str, Value]], closing: str, indent: int) -> str:
    """Between lines of their own. Strings run on; anything else gets a line each."""
    inner = indent + 4
    lines: list[str] = []
    for _, item in items:
        text = literal(item, inner, after=1)
        if lines and isinstance(item, str) and inner + len(lines[-1]) + len(text) + 3 <= WIDTH:
            lines[-1] += f", {text}"
        else:
            lines.append(text)
    body = ",\n".join(" " * inner + line for line in lines)
    return f"{opening}\n{body}\n{' ' * indent}{closing}"
