"""Decides which files of the workspace count for every test, since nothing shows who reads them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from ci_lib.impact.file_table import is_c_family
from ci_lib.ninja.graph import BuildGraph
from ci_lib.system import globs

# CMake, CTest, CPack and Ninja keep their own books in these files and folders of a build folder.
_BOOKKEEPING = re.compile(
    r"""
      CMakeFiles | CMakeCache\.txt | cmake_install\.cmake | install_manifest.*\.txt | compile_commands\.json | \.cmake
    | .*\.ninja | \.ninja_(?:deps|log|lock) | .*-subbuild
    | CTestTestfile\.cmake | DartConfiguration\.tcl | Testing | .*[-_](?:include|tests|discovery)(?:-\w+)?\.cmake
    | CPack(?:Source)?Config\.cmake | _CPack_Packages
    """,
    re.VERBOSE,
)


def listing_filter(build_folder: str, package_trees: Collection[str]) -> Callable[[str], bool]:
    """Return a test for the files and folders that are no input of any test."""

    def is_left_out(name: str) -> bool:
        base_name = os.path.basename(name)
        if base_name in (".git", "__pycache__") or name in package_trees:
            return True
        return _BOOKKEEPING.fullmatch(base_name) is not None and PurePosixPath(name).is_relative_to(build_folder)

    return is_left_out


def unaccounted_files(
    listing: Iterable[str],
    graph: BuildGraph,
    scanned_files: Iterable[str],
    other_files: Iterable[str],
    ignore: Sequence[str],
) -> list[str]:
    """Return the files that are neither part of the build, nor sources, nor among `other_files`, nor ignored."""
    accounted_files = {*graph.configuration_files, *graph.producers, *scanned_files, *other_files}
    for node in graph.nodes:
        accounted_files.update(node.inputs)
    is_ignored = globs.matcher(ignore)
    return [name for name in listing if name not in accounted_files and not is_c_family(name) and not is_ignored(name)]


def data_files(listing: Sequence[str], data: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return the files that each glob of the key `data` matches."""
    return {glob: list(filter(globs.matcher([glob]), listing)) for glob in data}
