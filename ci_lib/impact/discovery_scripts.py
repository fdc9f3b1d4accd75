"""Finds the programs that must be built before CTest can know all of a project's tests."""

import os
import re
from collections.abc import Iterator

from ci_lib.impact.mentions import absolute_paths, named_paths, read_source
from ci_lib.ninja.graph import BuildGraph, Kind, Node
from ci_lib.ninja.paths import LinkResolver

_INCLUDE = re.compile(r'(?m)^include\("(.*)"\)$')
_SUBFOLDER = re.compile(r'(?m)^subdirs\("(.*)"\)$')
_LOOKS_AT_BUILD = re.compile(r"(?i)\bexists\b|\b(?:execute_process|include|file)\s*\(")


def listing_programs(graph: BuildGraph) -> list[Node]:
    """Return what the project's own scripts for discovering tests use.

    Such a script fails while its program is missing, or silently adds no test. The modules of GoogleTest and Catch2 add
    a placeholder instead, so their programs need not be built.
    """
    nodes: list[Node] = []
    for folder, script_name in _included_scripts(graph):
        script = read_source(LinkResolver(graph.names.workspace), script_name)
        nodes += graph.producers_of([script_name])
        if "_NOT_BUILT" in script or not _LOOKS_AT_BUILD.search(script):
            continue
        nodes += graph.producers_of(sorted(named_paths([script], graph.names, folder)))
        for name in absolute_paths(script, graph.names):
            if name not in graph.producers and not os.path.lexists(graph.names.workspace / name):
                nodes += _undeclared_writers_of(name, graph)
    return [node for node in dict.fromkeys(nodes) if node.kind is not Kind.PHONY]


def _included_scripts(graph: BuildGraph) -> Iterator[tuple[str, str]]:
    """Yield each file of the property TEST_INCLUDE_FILES, after the build folder that includes it."""
    folders = [graph.folder]
    for folder in folders:
        test_file = read_source(LinkResolver(graph.names.workspace), f"{folder}/CTestTestfile.cmake")
        for path in _INCLUDE.findall(test_file):
            yield folder, graph.names.of(path, folder)
        subfolders = (graph.names.of(path, folder) for path in _SUBFOLDER.findall(test_file))
        folders += [subfolder for subfolder in subfolders if subfolder not in folders]


def _undeclared_writers_of(name: str, graph: BuildGraph) -> list[Node]:
    """Return the programs whose commands after linking may write the file."""
    base_name = os.path.basename(name)
    return [node for node in graph.nodes if node.kind is Kind.PROGRAM and base_name in node.command]
