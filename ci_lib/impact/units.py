"""Works out what each of CTest's tests needs of the build, before anything is compiled.

The unit of selection is one test. A program whose cases CTest discovers once it is built is one unit too, since those
cases are not known yet.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from ci_lib.impact.mentions import absolute_paths, definitions_in, named_paths, read_script, words_in
from ci_lib.ninja.graph import BuildGraph, Kind, Node
from ci_lib.testing.ctest_listing import Entry
from ci_lib.testing.model import Test

# GoogleTest's and Catch2's modules for CMake list a program that is not built under this name.
_PLACEHOLDER = re.compile(r"(?P<target>.+)_NOT_BUILT(?:-[0-9a-f]+)?")
# They name their files after the program, with a number or a hash.
_MARK = r"(?:\[\d+\]|[-_][0-9a-f]{7,})"
_FILE_OF_DISCOVERY = re.compile(
    rf".+?(?:{_MARK}_(?:include|tests|discovery)(?:-\w+)?|_(?:include|tests)-[0-9a-f]{{7,}})\.cmake"
)
_BUILD_TOOL_WORDS = {"--build", "--install", "--build-and-test", "make", "gmake", "ninja"}
_FIXTURE_PROPERTIES = ("FIXTURES_SETUP", "FIXTURES_CLEANUP")


@dataclass
class Unit:
    id: str
    entry: Entry
    # All else that decides how its tests run, such as the file from which CMake gives them their properties.
    definition: str = ""
    # What must be built for it.
    roots: list[Node] = field(default_factory=list)
    # The files of the workspace that it names, but for those that are compiled or linked.
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    working_directory: str = "."
    # Its arguments and the values of its properties.
    texts: list[str] = field(default_factory=list)
    # The units that must run whenever it does.
    companions: set[str] = field(default_factory=set)
    # The program whose cases CTest will discover, if it stands for those.
    discovered_program: Node | None = None
    # Nothing shows what it uses, as with a script that finds programs by itself. So it may use any.
    is_opaque: bool = False
    runs_build_tool: bool = False
    # It needs all that is built by default, since the programs of other tests may be installed too.
    installs_project: bool = False

    @property
    def is_disabled(self) -> bool:
        return self.entry.is_disabled


def is_file_of_discovery(name: str) -> bool:
    """Return whether the file is one by which a module of CMake adds a program's cases as tests."""
    return _FILE_OF_DISCOVERY.fullmatch(name) is not None


class UnitFinder:
    def __init__(self, graph: BuildGraph, entries: Mapping[str, Entry], tests: Iterable[Test]) -> None:
        self._graph = graph
        self._names = graph.names
        self.build_folder = graph.folder
        self.units = {test_id: Unit(test_id, entry) for test_id, entry in entries.items()}
        self._default_products = graph.behind_aliases(graph.defaults)

        for unit in self.units.values():
            self._add_named_files(unit)
        own_programs = {unit.roots[0] for unit in self.units.values() if unit.roots}
        self._products_by_base_name = _by_base_name([*self._default_products, *own_programs])
        for unit in self.units.values():
            self._add_what_scripts_name(unit)
        self._add_companions(tests)

        # What an opaque test may use: all that is built by default, but for the programs that are tests themselves.
        self.opaque_roots = [node for node in self._default_products if node not in own_programs]
        self._extend_roots([unit.roots for unit in self.units.values()], self._products_in_definitions())
        # What any test may load or read without a trace in the graph.
        self.common_roots = self._unclaimed_products()

    def roots_of(self, units: Iterable[Unit]) -> list[Node]:
        """Return all that must be built for these units."""
        roots: dict[Node, None] = {}
        enabled_units = [unit for unit in units if not unit.is_disabled]
        for unit in enabled_units:
            roots |= dict.fromkeys(unit.roots)
        if any(unit.is_opaque for unit in enabled_units):
            roots |= dict.fromkeys(self.opaque_roots)
        if any(unit.installs_project for unit in enabled_units):
            roots |= dict.fromkeys(self._default_products)
        if enabled_units:
            roots |= dict.fromkeys(self.common_roots)
        return list(roots)

    def needed_for(self, names: Collection[str]) -> set[str]:
        """Return the ids of the units that a test needs, given its id and perhaps the name of its program."""
        unit_ids = self.units.keys() & names
        if names and not unit_ids:
            # It may be a case that CTest discovers only once its program is built.
            programs = {unit.id: unit.discovered_program for unit in self.units.values() if unit.discovered_program}
            unit_ids = {unit_id for unit_id, node in programs.items() if os.path.basename(node.outputs[0]) in names}
            unit_ids = unit_ids or set(programs)
        pending = list(unit_ids)
        while pending:
            companions = (self.units[pending.pop()].companions & self.units.keys()) - unit_ids
            unit_ids |= companions
            pending += companions
        return unit_ids

    def add_named_products(self, products_by_node: Mapping[Node, Sequence[Node]]) -> None:
        """Give each test the products that are named by any node which is built for it."""
        self._extend_roots([self.common_roots, *(unit.roots for unit in self.units.values())], products_by_node)

    def _extend_roots(self, lists: Iterable[list[Node]], products_by_node: Mapping[Node, Sequence[Node]]) -> None:
        naming_nodes = self._graph.users_of(products_by_node)
        for roots in lists:
            new_roots = list(roots)
            while not naming_nodes.isdisjoint(new_roots):
                built_nodes = self._graph.built_with(new_roots)
                products = dict.fromkeys(product for node in built_nodes for product in products_by_node.get(node, ()))
                new_roots = [product for product in products if product not in roots]
                roots += new_roots

    def _add_named_files(self, unit: Unit) -> None:
        unit.working_directory = self._names.of(str(unit.entry.properties.get("WORKING_DIRECTORY", ".")))
        placeholder = _PLACEHOLDER.fullmatch(unit.entry.name)
        target = self._graph.node_of_target(placeholder["target"]) if placeholder else None
        programs = self._graph.behind_aliases([target]) if target else []
        texts = list(unit.entry.command)
        if placeholder and programs:
            unit.discovered_program = programs[0]
            unit.roots = [*programs]
            unit.definition = self._discovery_files(unit, placeholder["target"])
            # The cases' arguments and properties are in those files, or in the command that links the program.
            texts = [unit.definition, programs[0].command.partition("&& cd ")[2]]

        program_names = [self._program_of(unit)]
        unit.texts = [*texts, *_strings_in(unit.entry.properties)]
        other_names = named_paths(unit.texts, self._names, unit.working_directory)
        for name in dict.fromkeys([*program_names, *sorted(other_names)]):
            node = self._graph.producers.get(name)
            if node and node.kind is not Kind.PHONY:
                unit.roots.append(node)
                if node.kind is Kind.CUSTOM:
                    unit.files.add(name)
            elif os.path.isdir(self._names.workspace / name):
                unit.folders.add(name)
            elif os.path.isfile(self._names.workspace / name) and not is_file_of_discovery(name):
                unit.files.add(name)

    def _program_of(self, unit: Unit) -> str:
        return self._names.of(unit.entry.command[0], unit.working_directory)

    def _discovery_files(self, unit: Unit, target: str) -> str:
        folder = unit.working_directory
        own_file = re.compile(rf"{re.escape(target)}(?:\[\d+\]|[-_][0-9a-f]+)?[-_](?:include|discovery)[\w-]*\.cmake")
        path = self._names.workspace / folder
        file_names = sorted(filter(own_file.fullmatch, os.listdir(path))) if os.path.isdir(path) else []
        return "\n".join(read_script(self._names, f"{folder}/{name}") for name in file_names)

    def _add_what_scripts_name(self, unit: Unit) -> None:
        """Add the programs that a test starts through a script, which may know them by their names alone."""
        command_words = words_in(" ".join(unit.entry.command))
        program = self._graph.producers.get(self._program_of(unit))
        runs_own_program = program is not None and program.is_linked
        unit.runs_build_tool = not runs_own_program and not command_words.isdisjoint(_BUILD_TOOL_WORDS)
        unit.is_opaque = unit.runs_build_tool or not any(node.is_linked for node in unit.roots)
        if unit.runs_build_tool:
            # It builds its targets itself, and may expect that to fail.
            unit.roots = [node for node in unit.roots if node in self._default_products]
            unit.installs_project = not command_words.isdisjoint(("--install", "install"))
            return
        words = command_words.union(*(words_in(read_script(self._names, name)) for name in unit.files))
        for word in sorted(words.intersection(self._products_by_base_name)):
            unit.roots += self._products_by_base_name[word]

    def _add_companions(self, tests: Iterable[Test]) -> None:
        for test in tests:
            unit = self.units[test.id]
            unit.companions.update(test.fixtures)
            # CTest makes a clean-up depend on every user of its fixture, none of which it needs.
            if "FIXTURES_CLEANUP" not in unit.entry.properties:
                unit.companions.update(test.depends)

        # Which fixtures discovered cases have is not known yet, so they may have any.
        providers = {unit.id for unit in self.units.values() if _has_property(unit, _FIXTURE_PROPERTIES)}
        discovered_providers = {unit_id for unit_id in providers if self.units[unit_id].discovered_program}
        for unit in self.units.values():
            if _has_property(unit, ["FIXTURES_REQUIRED"]):
                unit.companions |= providers if unit.discovered_program else discovered_providers
            if unit.discovered_program and _has_property(unit, ["DEPENDS"]):
                unit.companions |= words_in(_text_of_discovery(unit)).intersection(self.units)

    def _products_in_definitions(self) -> dict[Node, list[Node]]:
        """Return the files of the build whose paths are compiled in, as that of a plugin is by `$<TARGET_FILE:…>`."""
        products_by_node = {}
        for node in self._graph.nodes:
            if node.kind is Kind.COMPILE:
                names = absolute_paths(definitions_in(node.command), self._names)
                products = [other for other in self._graph.producers_of(sorted(names)) if other.kind is not Kind.PHONY]
                if products:
                    products_by_node[node] = products
        return products_by_node

    def _unclaimed_products(self) -> list[Node]:
        """Return the shared libraries and generated files that are built by default, but for no particular test."""
        claimed_nodes = set(self._graph.built_with(root for unit in self.units.values() for root in unit.roots))
        roots = []
        for node in self._default_products:
            if node in claimed_nodes:
                continue
            is_generated_data = node.kind is Kind.CUSTOM and not self._needs_test_program(node)
            if node.kind is Kind.SHARED_LIBRARY or is_generated_data:
                roots.append(node)
        return roots

    def _needs_test_program(self, node: Node) -> bool:
        """Return whether a custom target comes after the tests' own programs, and so would have them all built."""
        opaque_roots = set(self.opaque_roots)
        programs = [other for other in self._graph.built_with([node]) if other.kind is Kind.PROGRAM]
        return not opaque_roots.issuperset(programs)


def _by_base_name(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    nodes_by_base_name = defaultdict(list)
    for node in dict.fromkeys(nodes):
        if node.is_linked:
            nodes_by_base_name[os.path.basename(node.outputs[0])].append(node)
    return dict(nodes_by_base_name)


def _strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _text_of_discovery(unit: Unit) -> str:
    return f"{unit.definition}\n{unit.discovered_program.command}" if unit.discovered_program else ""


def _has_property(unit: Unit, properties: Iterable[str]) -> bool:
    text = _text_of_discovery(unit)
    return any(name in unit.entry.properties or name in text for name in properties)
