"""Decides which files of the workspace count for every test, since nothing shows who reads them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from ci_lib.impact.file_table import is_c_family
from ci_lib.impact.units import is_file_of_discovery
from ci_lib.ninja.graph import BuildGraph, Kind, Node
from ci_lib.system import globs

# CMake, CTest, CPack and Ninja keep their own books in these files and folders of a build folder.
_BOOKKEEPING = re.compile(
    r"""
      CMakeFiles | CMakeCache\.txt | cmake_install\.cmake | install_manifest.*\.txt | compile_commands\.json | \.cmake
    | .*\.ninja | \.ninja_(?:deps|log|lock) | .*-subbuild
    | CTestTestfile\.cmake | DartConfiguration\.tcl
    | CPack(?:Source)?Config\.cmake | _CPack_Packages | .*\.d?deb
    """,
    re.VERBOSE,
)
_CTEST_LOGS = "/Testing/Temporary"
# A script takes effect by running, whereas any other input of the build may be data that a test reads too.
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".pl", ".awk", ".cmake", ".in")


def listing_filter(build_folder: str, package_trees: Collection[str]) -> Callable[[str], bool]:
    """Return a test for the files and folders that are no input of any test."""

    def is_left_out(name: str) -> bool:
        base_name = os.path.basename(name)
        if base_name in (".git", "__pycache__") or name in package_trees:
            return True
        is_bookkeeping = name.endswith(_CTEST_LOGS) or bool(_BOOKKEEPING.fullmatch(base_name))
        is_bookkeeping = is_bookkeeping or is_file_of_discovery(base_name)
        return is_bookkeeping and PurePosixPath(name).is_relative_to(build_folder)

    return is_left_out


def unaccounted_files(
    listing: Iterable[str],
    graph: BuildGraph,
    built_nodes: Iterable[Node],
    scanned_files: Iterable[str],
) -> list[str]:
    """Return the files that are neither part of the build nor sources. The tests need `built_nodes`."""
    accounted_files = {*graph.configuration_files, *graph.producers, *scanned_files}
    for node in graph.nodes:
        is_compiled = node.kind is Kind.COMPILE or node.is_linked
        accounted_files.update(name for name in node.inputs if is_compiled or name.endswith(_SCRIPT_SUFFIXES))
    for node in built_nodes:
        if node.kind is Kind.CUSTOM and _has_written_content(node, graph):
            accounted_files.update(node.inputs)
    open_files = [name for name in listing if name not in accounted_files and not is_c_family(name)]
    return [name for name in open_files if not _is_for_pkg_config(name, graph.folder)]


def _is_for_pkg_config(name: str, build_folder: str) -> bool:
    """Return whether the build wrote the file for other builds. It changes with any dependency of its library."""
    return name.endswith(".pc") and PurePosixPath(name).is_relative_to(build_folder)


def _has_written_content(node: Node, graph: BuildGraph) -> bool:
    """Return whether a generator's outputs can speak for its inputs, as a stamp or a link to a folder cannot."""
    paths = [graph.names.workspace / name for name in node.outputs]
    return any(os.path.isfile(path) and os.path.getsize(path) for path in paths)


def data_files(listing: Sequence[str], data: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return the files that each glob of the key `data` matches."""
    return {glob: list(filter(globs.matcher([glob]), listing)) for glob in data}
