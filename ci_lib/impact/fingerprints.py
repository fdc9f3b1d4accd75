"""Gives each unit of tests a digest of all that the build puts into its result.

A fingerprint is made from commands and from the contents of sources, never from what is compiled. So two builds can be
compared without compiling either, and an edit of a CMake file needs no rule of its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ci_lib.impact.digests import digest_of
from ci_lib.impact.file_table import FileTable, is_c_family
from ci_lib.impact.references import Named
from ci_lib.impact.scanning import ScanResults
from ci_lib.impact.units import Unit, UnitFinder
from ci_lib.ninja.graph import BuildGraph, Kind, Node


class Fingerprint(NamedTuple):
    digest: str
    # The files in it that differ from those of the main branch's latest build, as bits. See `Fingerprinter.files_in`.
    changed_files: int = 0
    # Why the digest cannot be trusted, if it cannot. Such a test always runs.
    doubt: str | None = None


def _combined(label: object, parts: Iterable[Fingerprint]) -> Fingerprint:
    digests = []
    changed_files = 0
    doubt = None
    for part in parts:
        digests.append(part.digest)
        changed_files |= part.changed_files
        doubt = doubt or part.doubt
    # The order of a command's inputs is in the command itself.
    return Fingerprint(digest_of(label, sorted(digests)), changed_files, doubt)


@dataclass(frozen=True)
class FilesOutsideGraph:
    # The files that count for every test.
    unaccounted: Sequence[str]
    # The files that the key `data` gives to each unit, by its id.
    data: Mapping[str, Sequence[str]]
    # The other files, any of which an opaque test may compile or read by itself.
    sources: Sequence[str]
    # What each unit leads to by the paths that it spells out, by its id.
    named_by_unit: Mapping[str, Named]


class Fingerprinter:
    def __init__(
        self,
        graph: BuildGraph,
        table: FileTable,
        scans: ScanResults,
        named_by_node: Mapping[Node, Sequence[Named]],
        changed_files: Sequence[str],
    ) -> None:
        self._graph = graph
        self._table = table
        self._scans = scans
        self._named_by_node = named_by_node
        self._changed_files = changed_files
        self._bits = {name: 1 << position for position, name in enumerate(changed_files)}
        self._bits_by_number = {
            number: self._bits[name] for number, name in enumerate(scans.file_names) if name in self._bits
        }
        self._fingerprints: dict[Node, Fingerprint] = {}
        self._fingerprints_of_named: dict[Named, Fingerprint] = {}

    def files_in(self, changed_files: int) -> Iterator[str]:
        while changed_files:
            lowest_bit = changed_files & -changed_files
            yield self._changed_files[lowest_bit.bit_length() - 1]
            changed_files ^= lowest_bit

    def of_units(self, finder: UnitFinder, files: FilesOutsideGraph) -> dict[str, Fingerprint]:
        """Return the fingerprint of each unit, by its id."""
        common = _combined("common", [self._of_files(files.unaccounted), self._of_nodes(finder.common_roots)])
        has_opaque_unit = any(unit.is_opaque for unit in finder.units.values())
        everything = self._of_everything(finder, files) if has_opaque_unit else common

        own_fingerprints = {}
        for unit in finder.units.values():
            own_files = self._of_files([*unit.files, *files.data.get(unit.id, ())])
            parts = [common, own_files, self._of_named(files.named_by_unit[unit.id]), self._of_nodes(unit.roots)]
            if unit.is_opaque:
                parts.append(everything)
            own_fingerprints[unit.id] = _combined(self._definition_of(unit), parts)
        return {
            unit_id: _combined(
                own.digest, (own_fingerprints[other] for other in with_companions([unit_id], finder.units))
            )
            for unit_id, own in own_fingerprints.items()
        }

    def _of_everything(self, finder: UnitFinder, files: FilesOutsideGraph) -> Fingerprint:
        # A test may build any target, or include any of CMake's files in a project of its own.
        commands = sorted(digest_of(self._graph.names.portable(node.command)) for node in self._graph.nodes)
        return _combined(commands, [self._of_files(files.sources), self._of_nodes(finder.opaque_roots)])

    def _definition_of(self, unit: Unit) -> str:
        properties = dict(unit.entry.properties)
        if "FIXTURES_CLEANUP" in properties:
            # CTest lists every user of the fixture here, so one more user would change the fingerprints of all.
            properties.pop("DEPENDS", None)
        entry = unit.entry.model_copy(update={"properties": properties})
        return self._graph.names.portable(f"{unit.id}\n{entry.model_dump_json()}\n{unit.definition}")

    def _of_files(self, names: Sequence[str]) -> Fingerprint:
        self._table.read(names)
        return _combined("files", map(self._of_file, set(names)))

    def _of_named(self, named: Named) -> Fingerprint:
        # One header may bring the same files to thousands of compilations.
        if named not in self._fingerprints_of_named:
            self._fingerprints_of_named[named] = self._of_files(named.files)
        return self._fingerprints_of_named[named]

    def _of_file(self, name: str) -> Fingerprint:
        return Fingerprint(f"{name} {self._table.digest(name)}", self._bits.get(name, 0))

    def _of_nodes(self, roots: Sequence[Node]) -> Fingerprint:
        """Work out the fingerprints of the nodes behind these first. A chain may be too long for recursion."""
        pending = [(root, False) for root in roots]
        entered_nodes = set()
        while pending:
            node, has_inputs_done = pending.pop()
            if has_inputs_done:
                self._fingerprints[node] = self._of_node(node)
            elif node not in self._fingerprints and node not in entered_nodes:
                entered_nodes.add(node)
                pending.append((node, True))
                pending += [(producer, False) for producer in self._graph.producers_of(_deciding_inputs(node))]
        return _combined("nodes", (self._fingerprints[root] for root in set(roots)))

    def _of_node(self, node: Node) -> Fingerprint:
        if node.kind is Kind.CUSTOM:
            # It has run, and what it wrote says more than its inputs, which it may not have declared. The scans speak
            # for the sources among that.
            outputs = self._of_files([name for name in node.outputs if not is_c_family(name)])
            return _combined("custom", [outputs, *map(self._of_input, _deciding_inputs(node))])
        parts = [self._of_input(name) for name in set(_deciding_inputs(node))]
        parts += map(self._of_named, self._named_by_node.get(node, ()))
        if node.kind is Kind.COMPILE:
            parts.append(self._of_scan(node))
        return _combined([node.outputs, self._graph.names.portable(node.command)], parts)

    def _of_input(self, name: str) -> Fingerprint:
        producer = self._graph.producers.get(name)
        if producer is None:
            return self._of_file(name)
        return self._fingerprints.get(producer) or Fingerprint("", doubt=f"{name} depends on itself")

    def _of_scan(self, node: Node) -> Fingerprint:
        scan = self._scans.scans.get(node)
        if scan is None:
            source = node.inputs[0] if node.inputs else node.target
            return Fingerprint("", doubt=f"{source} could not be scanned: {self._scans.failures.get(node)}")
        changed_files = 0
        if self._bits_by_number:
            for number in filter(self._bits_by_number.__contains__, scan.file_numbers):
                changed_files |= self._bits_by_number[number]
        return Fingerprint(scan.digest, changed_files)


def _deciding_inputs(node: Node) -> tuple[str, ...]:
    """Return the inputs whose fingerprints go into a node's."""
    if node.kind is Kind.CUSTOM:
        # A custom target may do nothing but stand for others, as for the plugins that a test loads.
        return node.order_only
    # A project says by `add_dependencies` that a test loads a plugin or starts a helper, and by a generated file among
    # the sources that it reads that. Both only order.
    return (*node.inputs, *node.order_only)


def with_companions(unit_ids: Iterable[str], units: Mapping[str, Unit]) -> set[str]:
    """Return these units, and all that must run whenever they do."""
    all_ids = set(unit_ids)
    pending = list(all_ids)
    while pending:
        new_ids = units[pending.pop()].companions - all_ids
        all_ids |= new_ids
        pending += new_ids
    return all_ids
