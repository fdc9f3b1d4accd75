"""YAML to a tree of text that remembers where each piece was written.

Every scalar stays as it was spelt, so `6.10`, `on` and `010` survive; the model gives it a type.
The tree is built from parser events, which lets the limits stop a hostile file early.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import yaml

from ci_lib.config import limits
from ci_lib.errors import ConfigError, Position, Problem

Data = str | list["Data"] | dict[str, "Data"] | None
KeyPath = tuple[str | int, ...]

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_TOO_DEEP = f"nested deeper than the limit of {limits.DEPTH} levels"
_HINTS = (
    (r"^ *\t", "Indent with spaces: YAML does not allow tabs there."),
    (r"^```", "Remove the Markdown fence."),
    (r"""^\s*(- |[\w-]+: )+("[^"]*"|'[^']*')\s*[^\s#,:\]}]""", "Write a value that starts with a quote after '|'."),
    (r"[:,\[-]\s*[*!&%@`]", "Put quotes around a value that starts with *, !, &, %, @ or `."),
    (r"""^[^"'#]*: [^{\[].*:(\s|$)""", "Put quotes around a value that holds ': ', or write it after '|'."),
)


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    position: Position
    keys: dict[str, Position] = field(default_factory=dict)

    def plain(self) -> Data:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def locate(self, path: Sequence[str | int], *, key: bool = False) -> Position:
        """Where the value at `path` stands, or its key; else the nearest thing that holds it."""
        node, named = self, self.position
        for step in path:
            if isinstance(node.value, dict) and step in node.value:
                node, named = node.value[str(step)], node.keys[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                named = node.position
        return named if key or isinstance(node.value, dict) else node.position


def decode(raw: bytes, name: str) -> str:
    """The text of a file as any editor saves it."""
    if len(raw) > limits.FILE_BYTES:
        raise _refusal("the file is over the limit of 1 MB", Position(name, 1, 1))
    encoding = next((encoding for bom, encoding in _BOMS if raw.startswith(bom)), "utf-8")
    if encoding == "utf-8" and b"\0" in raw[:2]:
        encoding = "utf-16-le" if raw[0] else "utf-16-be"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = raw[: error.start].decode(encoding, "replace")
        raise _refusal(f"this is not {encoding.upper()}. Save the file as UTF-8.", _end(before, name)) from None
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def parse(text: str, name: str) -> tuple[Node, list[Problem]]:
    """The tree, and the mistakes that did not prevent it."""
    if found := _UNPRINTABLE.search(text):
        where = _end(text[: found.start()], name)
        raise _refusal(f"remove the control character U+{ord(found[0]):04X}", where)
    try:
        builder = _Builder(yaml.parse(text, _LOADER), name)
        return builder.document(), builder.problems
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or "") and error.problem_mark:  # libyaml scans ahead of _Builder
            raise _refusal(_TOO_DEEP, Position(name, error.problem_mark.line + 1, 1)) from None
        raise _syntax_error(error, text, name) from None


def _refusal(message: str, position: Position) -> ConfigError:
    return ConfigError([Problem(message, position)])


def _end(text: str, name: str) -> Position:
    return Position(name, text.count("\n") + 1, len(text) - text.rfind("\n"))


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> ConfigError:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    hint = _hint(error, text.split("\n"), line, column)
    context = f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    message = f"not valid YAML: {error.problem}{context}. {hint}".strip()
    return _refusal(message, Position(name, line + 1, column + 1))


def _hint(error: yaml.MarkedYAMLError, lines: list[str], line: int, column: int) -> str:
    shown = "".join(lines[line : line + 1])
    # YAML reads on past a no-break space, and stumbles only on the next line.
    for number in range(max(line - 1, 0), min(line + 1, len(lines))):
        if re.search(r"^ *\xa0|[:-]\xa0", lines[number]):
            return f"Line {number + 1} holds a no-break space; type an ordinary one."
    if "flow" in (error.context or "") and "${" in shown[max(column - 1, 0) : column + 1]:
        return 'Inside {...} or [...], put quotes around a value with ${NAME}: "${NAME}".'
    if re.search("escape|hexdec", error.problem or ""):
        return "Inside double quotes a backslash starts an escape; use single quotes."
    return next((hint for pattern, hint in _HINTS if re.search(pattern, shown[:500])), "")


@dataclass
class _Anchor:
    node: Node
    values: int
    text_bytes: int
    height: int


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self.problems: list[Problem] = []
        self._events = events
        self._name = name
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._text_bytes = self._deepest = 0

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root is not None and node.value is not None:
                    raise _refusal("a second YAML document; remove the '---' above it", node.position)
                root = root or node
        return root or Node(None, Position(self._name, 1, 1))

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        assert event.start_mark
        position = Position(self._name, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth, position)
        values, text_bytes, deepest = self._values, self._text_bytes, self._deepest
        self._deepest = depth
        self._spend(1, len(getattr(event, "value", "")), depth, position)
        node = self._content(event, depth, position)
        if event.anchor:
            spent = self._values - values, self._text_bytes - text_bytes, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(node, *spent)
        self._deepest = max(deepest, self._deepest)
        return node

    def _content(self, event: yaml.NodeEvent, depth: int, position: Position) -> Node:
        tag = getattr(event, "tag", None)
        if tag and not tag.startswith("tag:yaml.org,2002:"):
            message = f"YAML takes {tag!r} for a tag. Put quotes around a value that starts with '!'."
            raise _refusal(message, position)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in _NULLS and not (tag or "").endswith(":str")
            return Node(None if is_null else event.value, position)
        if isinstance(event, yaml.SequenceStartEvent):
            return Node(list(self._children(depth)), position)
        return self._mapping(depth, position)

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, depth: int, position: Position) -> Node:
        entries: dict[str, Node] = {}
        keys: dict[str, Position] = {}
        own: dict[str, Position] = {}
        children = self._children(depth)
        for key, child in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                message = "a key must be text. Put quotes around a value that starts with '{'."
                self.problems.append(Problem(message, key.position))
            elif key.value == "<<":
                for name, node, where in self._inherited(child):
                    entries.setdefault(name, node)
                    keys.setdefault(name, where)
            elif key.value in own:
                message = f"duplicate key {key.value!r}; it is also on line {own[key.value].line}"
                self.problems.append(Problem(message, key.position))
            else:
                entries[key.value] = child
                keys[key.value] = own[key.value] = key.position
        return Node(entries, position, keys)

    def _inherited(self, node: Node) -> Iterator[tuple[str, Node, Position]]:
        for source in node.value if isinstance(node.value, list) else [node]:
            if isinstance(source.value, dict):
                yield from ((name, child, source.keys[name]) for name, child in source.value.items())
            else:
                self.problems.append(Problem("'<<' takes a mapping, or a list of them", source.position))

    def _alias(self, name: str, depth: int, position: Position) -> Node:
        if name not in self._anchors:
            message = f"no anchor &{name} is complete above. Put quotes around a value that starts with '*'."
            raise _refusal(message, position)
        anchor = self._anchors[name]
        self._spend(anchor.values, anchor.text_bytes, depth + anchor.height, position)
        return anchor.node

    def _spend(self, values: int, text_bytes: int, depth: int, position: Position) -> None:
        self._values += values
        self._text_bytes += text_bytes
        self._deepest = max(self._deepest, depth)
        if depth > limits.DEPTH:
            raise _refusal(_TOO_DEEP, position)
        if self._values > limits.VALUES or self._text_bytes > limits.TEXT_BYTES:
            raise _refusal(f"with its aliases expanded, the file is over the limit of {limits.CONTENT}", position)


def overlay(base: Node, over: Node) -> Node:
    """Mappings merge, other values replace, and null deletes.

    A null with nothing to delete is kept, since it may still cancel one of the `defaults`.
    """
    if not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return over
    entries, keys = dict(base.value), dict(base.keys)
    for name, child in over.value.items():
        if name not in entries:
            entries[name], keys[name] = child, over.keys[name]
        elif child.value is None and entries[name].value is not None:
            del entries[name], keys[name]
        else:
            entries[name] = overlay(entries[name], child)
    return Node(entries, base.position, keys)
