"""Parses YAML into a tree of text that remembers where each piece was written.

Every scalar stays as it was spelt, so that `6.10`, `on` and `010` survive. The model gives it a type later.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from yaml.reader import Reader, ReaderError

from ci_lib.config import limits, yaml_hints
from ci_lib.errors import ConfigError, Position, Problem

Data = str | list["Data"] | dict[str, "Data"] | None

# PyYAML has the faster loader only if it was built with libyaml.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULL_SPELLINGS = ("", "~", "null", "Null", "NULL")
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_MERGE_KEY = "<<"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_TOO_DEEP = f"nested deeper than the limit of {limits.DEPTH} levels"


@dataclass(slots=True)
class Node:
    """A value and the place where it starts. A mapping also knows the place of each of its keys."""

    value: "str | list[Node] | dict[str, Node] | None"
    position: Position
    key_positions: dict[str, Position] = field(default_factory=dict)

    def plain(self) -> Data:
        """Return a copy of the value without positions."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    @property
    def entries(self) -> "dict[str, Node]":
        """The entries of a mapping. Any other value has none."""
        if isinstance(self.value, dict):
            return self.value
        return {}

    @property
    def items(self) -> "list[Node]":
        """The items of a list. Any other value stands for a list with itself as the only item, and a null for none."""
        if isinstance(self.value, list):
            return self.value
        if self.value is None:
            return []
        return [self]

    def without(self, keys: Collection[str]) -> "Node":
        """Return a mapping without these keys, and any other value as it is."""
        if not isinstance(self.value, dict):
            return self
        entries = {key: child for key, child in self.value.items() if key not in keys}
        return Node(entries, self.position, {key: self.key_positions[key] for key in entries})

    def descendants(self) -> "Iterator[Node]":
        """Yield this node and every node under it."""
        yield self
        children = self.value if isinstance(self.value, list) else self.entries.values()
        for child in children:
            yield from child.descendants()

    def locate(self, path: Sequence[str | int], *, at_key: bool = False) -> Position:
        """Return the position of the value at `path`, or with `at_key` that of its key.

        If the file has nothing at `path`, the nearest thing that would hold it stands in for it.
        """
        node = self
        key_position = self.position
        for step in path:
            if isinstance(node.value, dict) and isinstance(step, str) and step in node.value:
                key_position = node.key_positions[step]
                node = node.value[step]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                key_position = node.position
        # A mapping starts at its own first key, where a message would seem to be about that key.
        if at_key or isinstance(node.value, dict):
            return key_position
        return node.position


@dataclass(frozen=True)
class Document:
    """One parsed file, with the problems that did not keep it from being parsed."""

    root: Node
    problems: Sequence[Problem]
    # These two measure the file as if its aliases were expanded.
    values: int
    text_bytes: int


class _Decoder(Reader):
    """PyYAML's own decoding of a file: UTF-8, or UTF-16 if a byte order mark says so."""

    def check_printable(self, data: str) -> None:
        """Leave control characters to `parse`, which can give their line and column."""


def read(path: Path, file_name: str) -> Document:
    """Read and parse one file, which messages call `file_name`. Raises OSError if it cannot be read."""
    with path.open("rb") as file:
        # One byte more than the limit is enough to show that the file is over it.
        content = file.read(limits.FILE_BYTES + 1)
    return parse(decode(content, file_name), file_name)


def decode(content: bytes, file_name: str) -> str:
    """Return the text of a YAML file, without a byte order mark and with Unix line ends."""
    if len(content) > limits.FILE_BYTES:
        raise _error_at(Position(file_name, 1, 1), "the file is over the limit of 1 MB")
    try:
        buffer: str = _Decoder(content).buffer
    except ReaderError as error:
        readable_text = _normalise(content[: error.position].decode(error.encoding))
        message = f"this is not {error.encoding.upper()}. Save the file as UTF-8."
        raise _error_at(_position_after(readable_text, file_name), message) from None
    # PyYAML marks the end of its buffer with a NUL.
    return _normalise(buffer.removesuffix("\0"))


def _normalise(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def parse(text: str, file_name: str) -> Document:
    """Parse one file. Raises ConfigError for a problem that leaves no tree to check further."""
    _refuse_control_characters(text, file_name)
    try:
        return _TreeBuilder(yaml.parse(text, _LOADER), file_name).build()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file_name) from None


def _refuse_control_characters(text: str, file_name: str) -> None:
    match = _CONTROL_CHARACTER.search(text)
    if match is None:
        return
    message = f"remove the control character U+{ord(match[0]):04X}"
    if match[0] == "\0":
        message += ". If the file is UTF-32, or UTF-16 without a byte order mark, save it as UTF-8."
    raise _error_at(_position_after(text[: match.start()], file_name), message)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file_name: str) -> ConfigError:
    # libyaml scans ahead of the builder, so it may reach its own limit on nesting before we reach ours.
    if "nesting depth" in (error.problem or "") and error.problem_mark:
        return _error_at(Position(file_name, error.problem_mark.line + 1, 1), _TOO_DEEP)

    position = Position(file_name, 1, 1)
    mark = error.problem_mark or error.context_mark
    if mark:
        position = Position(file_name, mark.line + 1, mark.column + 1)

    message = f"not valid YAML: {error.problem}"
    if error.context_mark:
        message += f" ({error.context}, line {error.context_mark.line + 1})"
    hint = yaml_hints.hint_for(error, text, position)
    return _error_at(position, f"{message}. {hint}".strip())


def _error_at(position: Position, message: str) -> ConfigError:
    return ConfigError([Problem(message, position)])


def _position_after(text: str, file_name: str) -> Position:
    """Return the position of the character that follows `text`, which is the start of a file."""
    lines = text.split("\n")
    return Position(file_name, len(lines), len(lines[-1]) + 1)


@dataclass
class _Anchor:
    """A node with a name, and how much each alias of it counts towards the limits."""

    node: Node
    values: int
    text_bytes: int
    height: int


class _TreeBuilder:
    """Builds the tree from the parser's events.

    `yaml.compose` builds a tree with positions too, but it would save little. It leaves merge keys and duplicate
    keys to its caller, and it has no limits, whereas counting events stops a hostile file before it is read whole.
    """

    def __init__(self, events: Iterator[yaml.Event], file_name: str) -> None:
        self._events = events
        self._file_name = file_name
        self._problems: list[Problem] = []
        self._anchors: dict[str, _Anchor] = {}
        # These measure the tree so far as if its aliases were expanded.
        self._values = 0
        self._text_bytes = 0
        self._deepest = 0

    def build(self) -> Document:
        root = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            node = self._read_node(next(self._events), depth=0)
            if root is None:
                root = node
            elif node.value is not None:
                raise _error_at(node.position, "a second YAML document; remove the '---' above it")
        if root is None:
            root = Node(None, Position(self._file_name, 1, 1))
        return Document(root, self._problems, self._values, self._text_bytes)

    def _read_node(self, event: yaml.Event, depth: int) -> Node:
        """Read the node that `event` starts, and remember it if it has an anchor."""
        assert isinstance(event, yaml.NodeEvent)
        assert event.start_mark
        position = Position(self._file_name, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(str(event.anchor), depth, position)

        values_before = self._values
        text_bytes_before = self._text_bytes
        deepest_before = self._deepest
        self._deepest = depth
        scalar_text = getattr(event, "value", "")
        self._count(values=1, text_bytes=len(scalar_text), depth=depth, position=position)
        node = self._read_content(event, depth, position)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(
                node,
                values=self._values - values_before,
                text_bytes=self._text_bytes - text_bytes_before,
                height=self._deepest - depth,
            )
        self._deepest = max(deepest_before, self._deepest)
        return node

    def _read_content(self, event: yaml.NodeEvent, depth: int, position: Position) -> Node:
        tag = getattr(event, "tag", None)
        if tag and not tag.startswith(_STANDARD_TAG_PREFIX):
            message = f"YAML takes {tag!r} for a tag. Put quotes around a value that starts with '!'."
            raise _error_at(position, message)
        if isinstance(event, yaml.ScalarEvent):
            return Node(_scalar_value(event), position)
        if isinstance(event, yaml.SequenceStartEvent):
            return Node(list(self._read_children(depth)), position)
        return self._read_mapping(depth, position)

    def _read_children(self, depth: int) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._read_node(event, depth + 1)

    def _read_mapping(self, depth: int, position: Position) -> Node:
        entries: dict[str, Node] = {}
        key_positions: dict[str, Position] = {}
        # The keys that are written in this mapping. One of them may replace a merged key, but not another of them.
        own_keys: set[str] = set()
        children = self._read_children(depth)
        for key in children:
            child = next(children)
            if not isinstance(key.value, str):
                self._report(key, "a key must be text. Put quotes around a value that starts with '{'.")
            elif key.value == _MERGE_KEY:
                for name, merged_child, key_position in self._merged_entries(child):
                    entries.setdefault(name, merged_child)
                    key_positions.setdefault(name, key_position)
            elif key.value in own_keys:
                self._report(key, f"duplicate key {key.value!r}; it is also on line {key_positions[key.value].line}")
            else:
                entries[key.value] = child
                key_positions[key.value] = key.position
                own_keys.add(key.value)
        return Node(entries, position, key_positions)

    def _merged_entries(self, merged: Node) -> Iterator[tuple[str, Node, Position]]:
        """Yield the key, the value and the key's position of each entry that `<<: merged` brings in."""
        sources = merged.value if isinstance(merged.value, list) else [merged]
        for source in sources:
            if not isinstance(source.value, dict):
                self._report(source, "'<<' takes a mapping, or a list of them")
                continue
            for name, child in source.value.items():
                yield name, child, source.key_positions[name]

    def _resolve_alias(self, name: str, depth: int, position: Position) -> Node:
        anchor = self._anchors.get(name)
        if anchor is None:
            message = f"no anchor &{name} is complete above. Put quotes around a value that starts with '*'."
            raise _error_at(position, message)
        self._count(values=anchor.values, text_bytes=anchor.text_bytes, depth=depth + anchor.height, position=position)
        return anchor.node

    def _count(self, *, values: int, text_bytes: int, depth: int, position: Position) -> None:
        """Add to the size of the tree, and raise ConfigError if that takes it over a limit."""
        self._values += values
        self._text_bytes += text_bytes
        self._deepest = max(self._deepest, depth)
        if depth > limits.DEPTH:
            raise _error_at(position, _TOO_DEEP)
        if self._values > limits.VALUES or self._text_bytes > limits.TEXT_BYTES:
            raise _error_at(position, f"with its aliases expanded, the file is over the limit of {limits.CONTENT}")

    def _report(self, node: Node, message: str) -> None:
        self._problems.append(Problem(message, node.position))


def _scalar_value(event: yaml.ScalarEvent) -> str | None:
    """Return a scalar's text, or None if it is a null that neither quotes nor `!!str` make into text."""
    if event.style or event.value not in _NULL_SPELLINGS:
        return event.value
    if event.tag and event.tag.endswith(":str"):
        return event.value
    return None
