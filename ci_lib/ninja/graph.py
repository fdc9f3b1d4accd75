"""The graph of a build folder that CMake has generated for Ninja."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache

from ci_lib.errors import StageFailed
from ci_lib.ninja import syntax
from ci_lib.ninja.paths import Names, is_outside
from ci_lib.system import files

_COMPILER_RULE = re.compile(r"[\w-]+?_COMPILER__")
_LINKER_RULE = re.compile(
    r"[\w-]+?_(?P<product>EXECUTABLE|STATIC_LIBRARY|SHARED_LIBRARY|(?:SHARED_)?MODULE\w*?)\w*?_LINKER__"
)
# CMake links a shared library's short names to it in an edge of its own.
_SYMLINK_RULE = "CMAKE_SYMLINK_"


class Kind(Enum):
    COMPILE = "compile"
    PROGRAM = "program"
    STATIC_LIBRARY = "static library"
    # A program can load one of these without being linked to it.
    SHARED_LIBRARY = "shared library"
    # A custom command, or a step of CMake's own that is none of the above.
    CUSTOM = "custom"
    PHONY = "phony"


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """An edge of the graph, with its files under their names. See `Names`."""

    kind: Kind
    # What to ask Ninja for in order to build it.
    target: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    order_only: tuple[str, ...]
    command: str
    has_dynamic_inputs: bool
    is_symlink: bool

    @property
    def is_linked(self) -> bool:
        return self.kind in (Kind.PROGRAM, Kind.STATIC_LIBRARY, Kind.SHARED_LIBRARY)


class BuildGraph:
    def __init__(self, names: Names, folder: str, file_name: str = "build.ninja") -> None:
        """Read the graph of the build folder with this name, from one of its files."""
        self.names = names
        self.folder = folder
        self.nodes: list[Node] = []
        self.producers: dict[str, Node] = {}
        # The files that CMake read while it configured the build.
        self.configuration_files: set[str] = set()

        build_file = self._parse(file_name)
        name_of = cache(lambda path: names.of(path, folder))
        for edge in build_file.edges:
            if edge.is_generator:
                self.configuration_files.update(map(name_of, edge.inputs))
            else:
                self._add(edge, name_of)
        self.defaults = self.nodes
        if build_file.defaults:
            self.defaults = list(self.producers_of(map(name_of, build_file.defaults)))

    def producers_of(self, file_names: Iterable[str]) -> Iterator[Node]:
        return (self.producers[name] for name in file_names if name in self.producers)

    def node_of_target(self, target: str) -> Node | None:
        return self.producers.get(self.names.of(target, self.folder))

    def built_with(self, roots: Iterable[Node]) -> list[Node]:
        """Return these nodes, and all that Ninja builds in order to build them."""
        return self._closure(roots, lambda node: True)

    def behind_aliases(self, roots: Iterable[Node]) -> list[Node]:
        """Return the nodes that these stand for, which are themselves unless they are phony."""
        nodes = self._closure(roots, lambda node: node.kind is Kind.PHONY)
        return [node for node in nodes if node.kind is not Kind.PHONY]

    def users_of(self, nodes: Collection[Node]) -> set[Node]:
        """Return these nodes, and all that Ninja cannot build without one of them."""
        if not nodes:
            return set()
        users = defaultdict(list)
        for node in self.nodes:
            for producer in self.producers_of((*node.inputs, *node.order_only)):
                users[producer].append(node)
        found = set(nodes)
        pending = list(found)
        while pending:
            new_nodes = set(users[pending.pop()]) - found
            found |= new_nodes
            pending += new_nodes
        return found

    def plugins(self) -> list[Node]:
        """Return the shared libraries that are built by default, and that nothing is linked to."""
        linked_names = {name for node in self.nodes if node.is_linked and not node.is_symlink for name in node.inputs}
        libraries = [node for node in self.built_with(self.defaults) if node.kind is Kind.SHARED_LIBRARY]
        return [node for node in libraries if linked_names.isdisjoint(node.inputs if node.is_symlink else node.outputs)]

    def _closure(self, roots: Iterable[Node], is_entered: Callable[[Node], bool]) -> list[Node]:
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            node = pending.pop()
            if not is_entered(node):
                continue
            for producer in self.producers_of((*node.inputs, *node.order_only)):
                if producer not in found:
                    found[producer] = None
                    pending.append(producer)
        return list(found)

    def _parse(self, file_name: str) -> syntax.BuildFile:
        try:
            return syntax.parse(self._read, file_name)
        except syntax.BuildFileError as error:
            raise StageFailed(f"cannot read the Ninja files of {self.folder}: {error}") from None

    def _read(self, path: str) -> str:
        name = self.names.of(path, self.folder)
        file = self.names.workspace / name
        if is_outside(name) or not files.is_inside(file, self.names.workspace) or not file.is_file():
            raise syntax.BuildFileError(f"{name} is not a file in the workspace")
        return os.fsdecode(file.read_bytes())

    def _add(self, edge: syntax.Edge, name_of: Callable[[str], str]) -> None:
        node = Node(
            kind=_kind_of(edge.rule),
            target=edge.outputs[0],
            outputs=tuple(dict.fromkeys(map(name_of, edge.outputs))),
            inputs=tuple(map(name_of, edge.inputs)),
            order_only=tuple(map(name_of, edge.order_only)),
            command=edge.command,
            has_dynamic_inputs=edge.has_dynamic_inputs,
            is_symlink=edge.rule.startswith(_SYMLINK_RULE),
        )
        is_alias_of_nothing = node.kind is Kind.PHONY and not node.inputs and not node.order_only
        # CMake declares each file that it has read like that, so that Ninja survives its removal. It is still a source.
        if is_alias_of_nothing and any(os.path.isfile(self.names.workspace / name) for name in node.outputs):
            return
        self.nodes.append(node)
        for name in node.outputs:
            self.producers.setdefault(name, node)


def _kind_of(rule: str) -> Kind:
    if rule == "phony":
        return Kind.PHONY
    if _COMPILER_RULE.match(rule):
        return Kind.COMPILE
    if rule.startswith(_SYMLINK_RULE):
        return Kind.PROGRAM if rule.endswith("EXECUTABLE") else Kind.SHARED_LIBRARY
    linker = _LINKER_RULE.match(rule)
    if linker is None:
        return Kind.CUSTOM
    kinds = {"EXECUTABLE": Kind.PROGRAM, "STATIC_LIBRARY": Kind.STATIC_LIBRARY}
    return kinds.get(linker["product"], Kind.SHARED_LIBRARY)


def count_compilations(nodes: Iterable[Node]) -> int:
    return sum(node.kind is Kind.COMPILE for node in nodes)
