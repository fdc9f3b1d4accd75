"""Finds the files whose content on disk is not what git stores.

A filter or a conversion of line ends can turn two different files into the same blob. git then calls neither of them
edited, but a stage gets the file on disk.
"""

import os

from ci_lib.system.cone import Cone
from ci_lib.system.git import Repository
from ci_lib.workspace import lfs

# Git LFS loses nothing, and its files are the ones that are too large to read for nothing.
_FILTERED = (":(exclude,attr:!filter !ident !working-tree-encoding)", ":(exclude,attr:filter=lfs)")
_WITH_TEXT_ATTRIBUTES = (":(exclude,attr:!text !eol !crlf)", ":(exclude,attr:-text)")
_LFS_POINTER_START = b"version https://git-lfs."


def converted_paths(repository: Repository, cone: Cone) -> set[str]:
    """Return the tracked files that may differ from their blobs although git shows no edit."""
    filtered_paths = repository.run_null_separated("ls-files", "--", *_FILTERED, *cone.pathspecs)
    return {*filtered_paths, *_paths_with_other_line_ends(repository, cone)}


def lfs_pointers(repository: Repository, cone: Cone) -> set[str]:
    """Return the files of Git LFS that hold a pointer, and not their data."""
    pointer_paths = set()
    for name in lfs.tracked_files(repository, cone):
        path = repository.root / name
        if os.path.isfile(path):
            with path.open("rb") as file:
                if file.read(len(_LFS_POINTER_START)) == _LFS_POINTER_START:
                    pointer_paths.add(name)
    return pointer_paths


def _paths_with_other_line_ends(repository: Repository, cone: Cone) -> list[str]:
    autocrlf = repository.try_run("config", "--type=bool-or-str", "core.autocrlf") or "false"
    # git reads each file to answer, so it is asked only about those that it converts.
    pathspecs = _WITH_TEXT_ATTRIBUTES if autocrlf == "false" else ()
    paths = []
    for line in repository.run_null_separated("ls-files", "--eol", "--", *pathspecs, *cone.pathspecs):
        # A line reads "i/lf    w/crlf  attr/text=auto <tab>path".
        details, _, path = line.partition("\t")
        in_index, on_disk, *_attributes = details.split()
        is_as_attributes_demand = on_disk == "w/crlf" and "eol=crlf" in details
        if in_index.removeprefix("i/") != on_disk.removeprefix("w/") and not is_as_attributes_demand:
            paths.append(path)
    return paths
