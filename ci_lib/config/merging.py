"""Lays one tree of YAML over another. Overlays, included files and fragments all merge by these rules.

Mappings merge, other values replace, a null deletes, and `KEY+` appends to a list.
"""

from collections.abc import Iterable

from ci_lib.config import model_keys
from ci_lib.config.document import Node
from ci_lib.config.problems import KeyPath
from ci_lib.errors import Position, Problem

APPEND_SIGN = "+"


class Merger:
    """Merges trees, and collects the problems of their `KEY+`."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def merge(self, nodes: Iterable[Node], path: KeyPath, defaults: Node | None = None) -> Node:
        """Return the nodes, of which there is at least one, with each laid over those before it.

        `path` is their place in the configuration. `defaults` holds the lists to which `KEY+` appends if no node has
        that key.
        """
        merged = None
        for node in nodes:
            merged = self._overlay(merged, node, path, defaults)
        assert merged
        return merged

    def _overlay(self, base: Node | None, top: Node, path: KeyPath, defaults: Node | None = None) -> Node:
        if isinstance(top.value, list):
            return Node(self._merged_items(top, path), top.position)
        if not isinstance(top.value, dict):
            return top

        merged = Node({}, top.position)
        if base and isinstance(base.value, dict):
            merged = Node(dict(base.value), base.position, dict(base.key_positions))
        default_entries = defaults.entries if defaults else {}
        appending_keys = _appending_keys(top, path)
        for key in top.without(appending_keys).entries:
            self._overlay_entry(merged, top, (*path, key), default_entries.get(key))
        # These come last, so that `KEY+` also appends to a `KEY` beside it, such as one that `<<:` brought.
        for appending_key in appending_keys:
            key = appending_key.removesuffix(APPEND_SIGN)
            self._append_to_entry(merged, top, (*path, key), default_entries.get(key))
        return merged

    def _merged_items(self, node: Node, path: KeyPath) -> list[Node]:
        """Return the items of a list. Nothing lies beneath an item, but it may hold `KEY+` too."""
        return [self._overlay(None, item, (*path, index)) for index, item in enumerate(node.items)]

    def _overlay_entry(self, merged: Node, top: Node, path: KeyPath, default: Node | None) -> None:
        """Lay the entry of `top` at the end of `path` over that of `merged`."""
        key = str(path[-1])
        child = top.entries[key]
        beneath = merged.entries.get(key)
        # A null with nothing to delete is kept, since it may still cancel one of the `defaults`.
        if child.value is None and beneath and beneath.value is not None:
            del merged.entries[key]
            del merged.key_positions[key]
            return
        merged.entries[key] = self._overlay(beneath, child, path, default)
        is_merged_with_beneath = beneath and isinstance(beneath.value, dict) and isinstance(child.value, dict)
        if not is_merged_with_beneath:
            merged.key_positions[key] = top.key_positions[key]

    def _append_to_entry(self, merged: Node, top: Node, path: KeyPath, default: Node | None) -> None:
        """Append the items of `top`'s `KEY+` to the entry of `merged` at the end of `path`."""
        key = str(path[-1])
        addition = top.entries[key + APPEND_SIGN]
        position = top.key_positions[key + APPEND_SIGN]
        beneath = merged.entries.get(key, default)
        problem = _append_problem(beneath, addition, path, position)
        if problem:
            self.problems.append(problem)
            return
        items_beneath = beneath.items if beneath else []
        merged.entries[key] = Node(items_beneath + self._merged_items(addition, path), addition.position)
        merged.key_positions[key] = position


def _appending_keys(mapping: Node, path: KeyPath) -> dict[str, None]:
    """Return the mapping's keys that have the form `KEY+`, as an ordered set."""
    keys = dict.fromkeys(key for key in mapping.entries if key.endswith(APPEND_SIGN))
    if keys and model_keys.has_free_keys(path):
        return {}
    return keys


def _append_problem(beneath: Node | None, addition: Node, path: KeyPath, position: Position) -> Problem | None:
    """Return the reason why `addition` cannot be appended to `beneath`, or None if it can."""
    key = path[-1]
    start = f"'{key}{APPEND_SIGN}' appends to a list"
    if addition.value is None:
        return Problem(f"{start}, but has no items; give it some, or remove it", position)
    if not model_keys.is_known_key(path):
        # Validation reports the key, with a suggestion.
        return None
    if not model_keys.takes_list(path):
        return Problem(f"{start}, but {key!r} is not one. Write it without the '{APPEND_SIGN}'.", position)
    if beneath and isinstance(beneath.value, dict) and not model_keys.takes_list_of_mappings(path):
        return Problem(f"{start}, but {key!r} is a mapping at {beneath.position}", position)
    return None
