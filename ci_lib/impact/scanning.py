"""Finds the files that each compilation reads, by asking its own compiler."""

import os
import shlex
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ci_lib.impact.digests import digest_of, digest_of_bytes
from ci_lib.impact.file_table import MISSING, FileTable
from ci_lib.impact.scan_cache import Scan, ScanCache, file_numbers
from ci_lib.impact.scan_commands import prerequisites_in, scan_command
from ci_lib.ninja.graph import BuildGraph, Node
from ci_lib.ninja.paths import LinkResolver, is_outside
from ci_lib.testing.capture import likely_message
from ci_lib.testing.launcher import REPORT, Launcher
from ci_lib.testing.queries import ask_each


@dataclass(frozen=True)
class ScanResults:
    # The names of the files that the scans' numbers stand for.
    file_names: list[str]
    scans: dict[Node, Scan]
    # For each compilation that could not be scanned, the reason.
    failures: dict[Node, str]
    reused_count: int

    def numbers_in_use(self) -> set[int]:
        """Return the numbers of the files that any compilation reads."""
        numbers: set[int] = set()
        for scan in self.scans.values():
            numbers.update(scan.file_numbers)
        return numbers


class Scanner:
    def __init__(self, graph: BuildGraph, table: FileTable, launcher: Launcher, earlier: ScanCache | None) -> None:
        """`earlier` must come from the same environment."""
        self._graph = graph
        self._table = table
        self._links = LinkResolver(graph.names.workspace)
        self._launcher = launcher
        self._earlier = earlier
        self._earlier_digests = earlier.digests_by_name() if earlier else {}
        # The earlier scans keep their numbers, and new files follow.
        self._numbers = {name: number for number, name in enumerate(self._earlier_digests)}
        self._numbers_by_spelling: dict[str, int] = {}
        self._scans: dict[Node, Scan] = {}
        self._failures: dict[Node, str] = {}

    def scan(self, nodes: Sequence[Node], jobs: int, show_progress: Callable[[int, int], None]) -> ScanResults:
        self._reuse_earlier_scans(nodes)
        reused_count = len(self._scans)
        numbers_by_node = self._run_scans([node for node in nodes if node not in self._scans], jobs, show_progress)
        file_names = list(self._numbers)
        self._table.read(file_names)
        lines = [os.fsencode(f"{name}\0{self._table.digests[name]}\0") for name in file_names]
        missing_numbers = {number for name, number in self._numbers.items() if self._table.digests[name] == MISSING}
        for node, numbers in numbers_by_node.items():
            if missing_numbers.isdisjoint(numbers):
                digest = digest_of_bytes(b"".join(sorted(map(lines.__getitem__, numbers))))
                self._scans[node] = Scan(digest, numbers)
            else:
                name = file_names[min(missing_numbers.intersection(numbers))]
                self._failures[node] = f"it reads {name}, which cannot be found"
        return ScanResults(file_names, self._scans, self._failures, reused_count)

    def cache_of(self, results: ScanResults, environment: str) -> ScanCache:
        """Return the scans for a later build, without the files that are gone."""
        self._table.read(self._table.listing)
        new_numbers = {number: position for position, number in enumerate(sorted(results.numbers_in_use()))}
        names = [*(results.file_names[number] for number in new_numbers), *self._table.listing]
        scans = {
            self._key_of(node): Scan(scan.digest, file_numbers(map(new_numbers.__getitem__, scan.file_numbers)))
            for node, scan in results.scans.items()
        }
        return ScanCache.of(environment, {name: self._table.digests[name] for name in names}, scans)

    def _key_of(self, node: Node) -> str:
        return digest_of(self._graph.folder, self._graph.names.portable(node.command))

    def _reuse_earlier_scans(self, nodes: Sequence[Node]) -> None:
        """Take over each scan none of whose files has changed, or could now be hidden by a new one of the same name."""
        if self._earlier is None or self._has_new_link_to_folder():
            return
        self._table.read(self._earlier_digests)
        # A link that led nowhere may lead to a header now.
        new_names = [name for name in self._table.listing if self._earlier_digests.get(name, MISSING) == MISSING]
        new_base_names = set(map(os.path.basename, new_names))
        doubtful_numbers = {
            self._numbers[name]
            for name, digest in self._earlier_digests.items()
            if self._table.digests[name] != digest or os.path.basename(name) in new_base_names
        }
        for node in nodes:
            scan = self._earlier.scan_of(self._key_of(node))
            if scan and doubtful_numbers.isdisjoint(scan.file_numbers):
                self._scans[node] = scan

    def _has_new_link_to_folder(self) -> bool:
        """Return whether any header may be hidden, since what lies behind such a link is not listed under its name."""
        links = self._table.links_to_folders()
        return any(self._earlier_digests.get(name) != self._table.digest(name) for name in links)

    def _run_scans(
        self, nodes: Sequence[Node], jobs: int, show_progress: Callable[[int, int], None]
    ) -> "dict[Node, array[int]]":
        folder = shlex.quote(self._graph.names.in_session(self._graph.folder))
        scanned_nodes = []
        scripts = []
        for node in nodes:
            words = None if node.has_dynamic_inputs else scan_command(node.command)
            if words is None:
                self._failures[node] = "it uses modules, or its command is not that of one compiler"
            else:
                scanned_nodes.append(node)
                scripts.append(f"cd {folder} && exec {shlex.join(words)} >{REPORT}")

        numbers_by_node = {}
        for count, (index, answer) in enumerate(ask_each(self._launcher, scripts, preambles=[""] * jobs), 1):
            node = scanned_nodes[index]
            numbers = self._numbers_in(os.fsdecode(answer.report.read_bytes()))
            if answer.exit_status != 0:
                self._failures[node] = self._graph.names.portable(likely_message(answer.output))
            elif not node.inputs or self._numbers.get(node.inputs[0]) not in numbers:
                self._failures[node] = "its compiler did not list the files that it reads"
            else:
                numbers_by_node[node] = file_numbers(sorted(numbers))
            show_progress(count, len(scripts))
        return numbers_by_node

    def _numbers_in(self, rules: str) -> set[int]:
        spellings = set(prerequisites_in(rules))
        for spelling in spellings.difference(self._numbers_by_spelling):
            name = self._name_of(spelling)
            self._numbers_by_spelling[spelling] = self._numbers.setdefault(name, len(self._numbers))
        return set(map(self._numbers_by_spelling.__getitem__, spellings))

    def _name_of(self, spelling: str) -> str:
        names = self._graph.names
        name = names.of(spelling, self._graph.folder)
        if ".." not in spelling.split("/"):
            return name
        # After a link to a folder, ".." leads elsewhere than the text suggests.
        full_path = os.path.join(names.in_session(self._graph.folder), spelling)
        if is_outside(name):
            return full_path
        on_this_machine = full_path.replace(names.own_path, str(names.workspace), 1)
        real_name = self._links.real_name(on_this_machine)
        return full_path if is_outside(real_name) else real_name
