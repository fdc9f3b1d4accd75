"""Follows the paths that tests, commands and sources spell out, to files that the build's graph does not tie to them.

A kernel that is compiled at run time is such a file, and so is a helper that a test starts, or a plugin that it loads.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from ci_lib.impact import spelt_paths
from ci_lib.impact.file_table import is_c_family
from ci_lib.impact.header_macros import header_macros, without_definitions
from ci_lib.impact.mentions import absolute_paths, definitions_in, named_paths, read_script, read_source
from ci_lib.impact.scanning import ScanResults
from ci_lib.impact.units import Unit
from ci_lib.ninja.graph import BuildGraph, Kind, Node
from ci_lib.ninja.paths import LinkResolver

_PLACEHOLDER = re.compile(r"[%{$*@]")
_LOADS_PLUGINS = re.compile(r"dlm?open *\(")
# These name half the project, and no test acts on what they say.
_UNFOLLOWED_SUFFIXES = (".md", ".rst", "CMakeLists.txt")


@dataclass(frozen=True, eq=False)
class Named:
    """All that one text leads to."""

    # These count by their contents.
    files: Sequence[str]
    # These must be built.
    products: Sequence[Node]

    def __bool__(self) -> bool:
        return bool(self.files or self.products)


class References:
    def __init__(
        self, graph: BuildGraph, listing: Sequence[str], nodes: Iterable[Node], is_exempt: Callable[[str], bool]
    ) -> None:
        """`nodes` are those that the tests are known to need. `is_exempt` says which files the user has spoken for."""
        self._graph = graph
        self._names = graph.names
        self._read_source = partial(read_source, LinkResolver(graph.names.workspace))
        self._plugins = [node.outputs[0] for node in graph.plugins()]
        # What is compiled or linked counts by its node, and must not count twice where it happens to be built already.
        self._files = {name for name in listing if not self._is_compiled(name) and not is_exempt(name)}
        products = [node for node in graph.built_with([*graph.defaults, *nodes]) if node.kind is not Kind.PHONY]
        self._files_by_base_name = _by_base_name({*self._files, *(name for node in products for name in node.outputs)})
        self._programs_by_base_name = _by_base_name(node.outputs[0] for node in products if node.kind is Kind.PROGRAM)
        self._files_by_folder = _by_data_folder(self._files, listing, graph)
        self._folders_by_base_name = _by_base_name(self._files_by_folder)
        self._next_files: dict[str, set[str]] = {}
        self._named_by_paths: dict[frozenset[str], Named] = {}

    def of_unit(self, unit: Unit) -> Named:
        """Return what a test's command and properties lead to."""
        plugins = [name for name in self._plugins if os.path.dirname(name) in unit.folders - {unit.working_directory}]
        # The program may look for an argument such as "add.cu" in a folder of its own choice.
        paths = spelt_paths.paths_in_script(self._names.relative("\n".join(unit.texts)))
        file_names = [name for path in set(paths) for name in self._files_called(path, ".")]
        return self._named([*unit.files, *unit.folders, *file_names, *plugins])

    def of_nodes(self, nodes: Iterable[Node], scans: ScanResults) -> dict[Node, list[Named]]:
        """Return what the commands and the sources of the nodes lead to, for those that name anything."""
        named_by_number = {}
        file_names = {number: scans.file_names[number] for number in scans.numbers_in_use()}
        macros = header_macros(list(file_names.values()), self._read_source)
        for number, name in file_names.items():
            named = self._of_source(name, without_definitions(self._read_source(name), macros))
            if named:
                named_by_number[number] = named

        named_by_node = {}
        for node in nodes:
            all_named = self._of_command(node)
            if named_by_number and node in scans.scans:
                numbers = filter(named_by_number.__contains__, scans.scans[node].file_numbers)
                all_named += map(named_by_number.__getitem__, numbers)
            if any(all_named):
                named_by_node[node] = list(filter(None, all_named))
        return named_by_node

    def _of_source(self, name: str, source: str) -> Named:
        paths = list(spelt_paths.paths_in_strings(self._names.relative(source)))
        if not is_c_family(name):
            paths += spelt_paths.included_paths(source)
        plugins = self._plugins if _LOADS_PLUGINS.search(source) else []
        # A test of logging may well expect the name of its own source.
        other_names = set(self._resolve(paths, name)) - {name}
        words = spelt_paths.words_of_commands(source)
        programs = [program for word in words for program in self._programs_by_base_name.get(word, ())]
        return self._named([*other_names, *plugins, *programs])

    def _of_command(self, node: Node) -> list[Named]:
        if node.is_linked:
            # It may name a linker script, or run anything after linking.
            paths = named_paths([node.command], self._names, self._graph.folder)
            return [self._named(name for name in paths if name not in self._graph.producers)]
        if node.kind is not Kind.COMPILE:
            return []
        # An option may name a profile or a sanitizer's list. The scan speaks for the sources and the folders.
        options = [name for name in absolute_paths(node.command, self._names) if name in self._files]
        definitions = definitions_in(node.command)
        defined_paths = spelt_paths.paths_in_script(self._names.relative(definitions))
        return [
            self._named(name for name in options if not is_c_family(name) and name not in node.inputs),
            self._named(self._resolve(defined_paths, ".")),
        ]

    def _named(self, paths: Iterable[str]) -> Named:
        """Return the files among these names, those in the folders among them, and all that they name in turn."""
        known_paths = frozenset(filter(self._is_known, paths))
        if known_paths not in self._named_by_paths:
            found = set(known_paths)
            pending = list(found)
            while pending:
                name = pending.pop()
                new_paths = self._paths_after(name) - found
                found |= new_paths
                # A script that merely lies in a folder of data is not run.
                pending += filter(is_c_family, new_paths) if name in self._files_by_folder else new_paths
            products = [node for node in self._graph.producers_of(sorted(found)) if node.kind is not Kind.PHONY]
            self._named_by_paths[known_paths] = Named(sorted(found & self._files), products)
        return self._named_by_paths[known_paths]

    def _is_known(self, name: str) -> bool:
        return name in self._files or name in self._files_by_folder or name in self._graph.producers

    def _paths_after(self, name: str) -> set[str]:
        if name not in self._next_files:
            self._next_files[name] = set(filter(self._is_known, self._read_paths_in(name)))
        return self._next_files[name]

    def _read_paths_in(self, name: str) -> Iterable[str]:
        path = self._names.workspace / name
        if name in self._files_by_folder:
            return self._files_by_folder[name]
        if path.is_symlink():
            return [self._names.of(os.readlink(path), os.path.dirname(name))]
        if name not in self._files or name.endswith(_UNFOLLOWED_SUFFIXES):
            return []
        if is_c_family(name):
            included_paths = spelt_paths.included_paths(self._read_source(name))
            return [header for included in included_paths for header in self._files_called(included, name)]
        return self._resolve(spelt_paths.paths_in_script(self._names.relative(read_script(self._names, name))), name)

    def _resolve(self, paths: Iterable[str], origin: str) -> Iterator[str]:
        """Yield the files and folders that paths in the file `origin` may stand for, wherever they start from."""
        for path in set(paths):
            files = self._files_called(path, origin)
            if files:
                yield from files
            elif "/" in path:
                yield from self._folders_in(path)

    def _files_called(self, path: str, origin: str) -> list[str]:
        base_name = os.path.basename(path)
        namesakes = self._files_by_base_name.get(base_name, [])
        if not namesakes:
            return []
        neighbour = os.path.normpath(os.path.join(os.path.dirname(origin), path))
        if is_c_family(path) and neighbour in namesakes:
            return [neighbour]
        # A link or a copy may have put the file in another folder, but a word without a suffix is often no name at all.
        return _ending_in(path, namesakes) or (namesakes if "." in base_name else [])

    def _folders_in(self, path: str) -> list[str]:
        """Return the folders that a path names, or in which it starts to name a file, as "kernels/gemm_%d.cu" does."""
        folder = _fixed_part_of(path)
        base_name = os.path.basename(folder)
        # A link to a folder is listed as a file.
        links = [name for name in self._files_by_base_name.get(base_name, []) if self._is_folder(name)]
        return _ending_in(folder, [*self._folders_by_base_name.get(base_name, []), *links])

    def _is_folder(self, name: str) -> bool:
        return os.path.isdir(self._names.workspace / name)

    def _is_compiled(self, name: str) -> bool:
        producer = self._graph.producers.get(name)
        return producer is not None and producer.kind is not Kind.CUSTOM


def _by_base_name(names: Iterable[str]) -> dict[str, list[str]]:
    names_by_base_name = defaultdict(list)
    for name in names:
        names_by_base_name[os.path.basename(name)].append(name)
    return dict(names_by_base_name)


def _by_data_folder(files: Iterable[str], listing: Iterable[str], graph: BuildGraph) -> dict[str, list[str]]:
    """Return the files below each folder, but for the folders that CMake works in, which tests name as mere places."""
    cmake_files = [name for name in listing if name.endswith("CMakeLists.txt")]
    cmake_files += [
        name.partition("CMakeFiles/")[0] + "CMakeFiles" for name in graph.producers if "CMakeFiles/" in name
    ]
    cmake_folders = {".", *(str(folder) for name in set(cmake_files) for folder in PurePosixPath(name).parents)}
    files_by_folder = defaultdict(list)
    for name in files:
        folder = os.path.dirname(name)
        while folder and folder not in cmake_folders:
            files_by_folder[folder].append(name)
            folder = os.path.dirname(folder)
    return dict(files_by_folder)


def _fixed_part_of(path: str) -> str:
    """Return a path without the parts at its end that have a placeholder, or that look like the start of a name."""
    parts = path.split("/")
    while parts and (not parts[-1] or parts[-1].endswith(("_", "-", ".")) or _PLACEHOLDER.search(parts[-1])):
        parts.pop()
    return "/".join(parts)


def _ending_in(path: str, names: Iterable[str]) -> list[str]:
    """Return the names that end as the path does, from its last dot or placeholder on."""
    parts: list[str] = []
    for part in reversed(path.split("/")):
        if part in ("", ".", "..") or _PLACEHOLDER.search(part):
            break
        parts.insert(0, part)
    ending = "/" + "/".join(parts)
    return [name for name in names if f"/{name}".endswith(ending)]
