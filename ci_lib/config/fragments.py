"""Merges a configuration's files into one tree, in which each stage holds the fragments that it extends.

A stage or a fragment may be written in several files, and each of those is one of its parts. A stage comes about by
laying all parts over each other: first those of its fragments, and then its own. So a `null` or a `KEY+` in an overlay
acts on the stage as `ci-lib check --print` shows it without that overlay.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ci_lib.config import limits, names
from ci_lib.config.document import Node
from ci_lib.config.includes import INCLUDE_KEYS
from ci_lib.config.locating import SharedPart
from ci_lib.config.merging import Merger
from ci_lib.config.problems import quoted, suggestion
from ci_lib.config.validate_fields import validate_partial_stage
from ci_lib.errors import ConfigError, Position, Problem

_EXTENDS = "extends"
_EXTENDS_AND_APPEND = "extends+"
_ANCHOR_KEY_PREFIX = "x-"


@dataclass
class _Definition:
    """A stage or a fragment, as the files write it."""

    key_position: Position
    parts: list[Node] = field(default_factory=list)
    # The entries of its `extends`, as the last file leaves them.
    extends: list[Node] = field(default_factory=list)

    def add(self, part: Node) -> None:
        self.parts.append(part.without((_EXTENDS, _EXTENDS_AND_APPEND)))
        if _EXTENDS in part.entries:
            self.extends = list(part.entries[_EXTENDS].items)
        if _EXTENDS_AND_APPEND in part.entries:
            self.extends += part.entries[_EXTENDS_AND_APPEND].items

    def nodes(self) -> Iterator[Node]:
        for part in self.parts:
            yield from part.descendants()

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.parts[-1].value, dict)


@dataclass(frozen=True)
class Merged:
    """A configuration as one tree, without `include`, `fragments`, `extends`, `KEY+` and `x-` keys."""

    root: Node
    problems: list[Problem]
    # For each stage, the fragments and the defaults from which it may have taken something.
    parts_of_stages: dict[str, list[SharedPart]]
    # The stages that lack a fragment, because an `extends` is wrong.
    incomplete_stages: set[str]
    # Every key in the fragments, such as the names of their packages. It is filled only if a stage is incomplete.
    names_in_fragments: set[str]


def merge_files(roots: Sequence[Node]) -> Merged:
    """Lay each file's mapping over those before it, and each stage over its fragments."""
    merger = Merger()
    root = merger.merge([_without_definitions(file_root) for file_root in roots], path=())
    fragments = _Fragments(root, _definitions_under("fragments", roots))
    root = root.without(["fragments"])
    defaults = root.entries.get("defaults")
    shared_defaults = SharedPart.of("defaults", [defaults] if defaults else [])

    parts_of_stages = {}
    incomplete_stages = set()
    for name, stage in _definitions_under("stages", roots).items():
        fragment_names = fragments.extended_by(stage)
        if not fragments.has_all_of(stage):
            incomplete_stages.add(name)
        parts = [*fragments.take_parts(fragment_names, stage), *stage.parts]
        stages = root.entries["stages"]
        stages.entries[name] = merger.merge(parts, ("stages", name), defaults)
        stages.key_positions[name] = stage.key_position
        parts_of_stages[name] = [*(fragments.shared_parts[fragment] for fragment in fragment_names), shared_defaults]

    names_in_fragments = fragments.all_keys() if incomplete_stages else set()
    return Merged(root, merger.problems + fragments.problems, parts_of_stages, incomplete_stages, names_in_fragments)


def _without_definitions(file_root: Node) -> Node:
    """Return what a file says beside its stages and fragments. Those two mappings stay, but are empty."""
    anchor_keys = {key for key in file_root.entries if key.startswith(_ANCHOR_KEY_PREFIX)}
    rest = file_root.without(anchor_keys.union(INCLUDE_KEYS))
    for key in "stages", "fragments":
        if key in rest.entries:
            definitions = rest.entries[key]
            rest.entries[key] = definitions.without(definitions.entries)
    return rest


def _definitions_under(key: str, roots: Sequence[Node]) -> dict[str, _Definition]:
    """Return the stages or the fragments that are left once every file has added, replaced or deleted its own."""
    definitions: dict[str, _Definition] = {}
    for root in roots:
        if key not in root.entries:
            continue
        mapping = root.entries[key]
        if not isinstance(mapping.value, dict):
            definitions.clear()
        for name, part in mapping.entries.items():
            beneath = definitions.get(name)
            if part.value is None and beneath and beneath.parts[-1].value is not None:
                del definitions[name]
                continue
            if not (beneath and beneath.is_mapping and isinstance(part.value, dict)):
                definitions[name] = _Definition(mapping.key_positions[name])
            definitions[name].add(part)
    return definitions


class _Fragments:
    """The configuration's fragments. It checks them, and tells in which order a stage takes them."""

    def __init__(self, root: Node, definitions: dict[str, _Definition]) -> None:
        self.problems: list[Problem] = []
        self.shared_parts: dict[str, SharedPart] = {}
        self._definitions = definitions
        # For each fragment, all that it extends and then itself, in the order of merging.
        self._orders: dict[str, list[str]] = {}
        self._incomplete: set[str] = set()
        # These measure what all stages together have taken.
        self._values = 0
        self._text_bytes = 0

        self._check_mapping(root)
        for name, fragment in definitions.items():
            self.shared_parts[name] = SharedPart.of(f"fragment {name!r}", fragment.parts)
            if len(self.problems) <= limits.PROBLEMS:
                self._check(name, fragment)
            self._order_of(name, open_names=[])

    def extended_by(self, definition: _Definition, open_names: Sequence[str] = ()) -> list[str]:
        """Return the fragments under a stage or a fragment, in the order of merging. Each is there once."""
        order: dict[str, None] = {}
        for entry in definition.extends:
            if len(self.problems) > limits.PROBLEMS:
                break
            problem = self._entry_problem(entry, open_names)
            if problem:
                self.problems.append(Problem(problem, entry.position))
            elif entry.value not in order:
                order.update(dict.fromkeys(self._order_of(str(entry.value), open_names)))
        return list(order)

    def has_all_of(self, definition: _Definition) -> bool:
        """Return whether each fragment that a stage or a fragment extends was found, and so was each of theirs."""
        extended_names = [str(entry.value) for entry in definition.extends]
        return all(name in self._orders and name not in self._incomplete for name in extended_names)

    def take_parts(self, fragment_names: Sequence[str], stage: _Definition) -> Iterator[Node]:
        """Yield the parts of these fragments for a stage. Raises ConfigError once all stages have taken too much."""
        for name in fragment_names:
            fragment = self._definitions[name]
            for node in fragment.nodes():
                self._values += 1
                self._text_bytes += _own_text_length(node)
            if self._values > limits.VALUES or self._text_bytes > limits.TEXT_BYTES:
                message = f"with their fragments, the stages are over the limit of {limits.CONTENT}"
                raise ConfigError([Problem(message, stage.extends[0].position)])
            if fragment.is_mapping:
                yield from fragment.parts

    def all_keys(self) -> set[str]:
        return {key for fragment in self._definitions.values() for node in fragment.nodes() for key in node.entries}

    def _order_of(self, name: str, open_names: Sequence[str]) -> list[str]:
        if name not in self._orders:
            fragment = self._definitions[name]
            extended = self.extended_by(fragment, [*open_names, name])
            if not fragment.is_mapping or not self.has_all_of(fragment):
                self._incomplete.add(name)
            self._orders[name] = [*extended, name]
        return self._orders[name]

    def _entry_problem(self, entry: Node, open_names: Sequence[str]) -> str | None:
        """Return what is wrong with an entry of `extends`. `open_names` are the fragments that have led to it."""
        name = entry.value
        if not isinstance(name, str):
            return "'extends' takes the name of a fragment, or a list of them"
        if name in open_names:
            circle = [*open_names[open_names.index(name) :], name]
            return f"the fragments are circular: {' -> '.join(circle)}"
        if name not in self._definitions:
            hint = suggestion(name, self._definitions) or " Define it under the top-level 'fragments'."
            return f"unknown fragment {quoted(name)}.{hint}"
        if self._definitions[name].parts[-1].value is None:
            return f"the fragment {quoted(name)} has no value; give it some keys of a stage"
        return None

    def _check_mapping(self, root: Node) -> None:
        mapping = root.entries.get("fragments")
        if mapping and isinstance(mapping.value, str | list):
            message = "'fragments' must be a mapping, from each name to some keys of a stage"
            raise ConfigError([Problem(message, mapping.position)])
        if len(self._definitions) > limits.FRAGMENTS:
            message = f"the configuration is over the limit of {limits.FRAGMENTS} fragments"
            raise ConfigError([Problem(message, root.key_positions["fragments"])])

    def _check(self, name: str, fragment: _Definition) -> None:
        """Report the mistakes that a fragment has by itself, whether or not a stage extends it."""
        try:
            names.check_name(name)
        except ValueError as error:
            self.problems.append(Problem(str(error), fragment.key_position))

        merger = Merger()
        path = ("stages", name)
        merged = merger.merge(fragment.parts, path)
        self.problems += merger.problems
        data = merged.plain()
        if isinstance(data, dict):
            for problem in validate_partial_stage(data, path):
                position = merged.locate(problem.path[len(path) :], at_key=problem.at_key)
                self.problems.append(Problem(self.shared_parts[name].word(problem), position))
        elif data is not None:
            message = f"fragment {name!r} must be a mapping of a stage's keys, not {quoted(str(data))}"
            self.problems.append(Problem(message, merged.position))


def _own_text_length(node: Node) -> int:
    """Return the length of a scalar, or that of a mapping's keys."""
    if isinstance(node.value, str):
        return len(node.value)
    return sum(map(len, node.entries))
