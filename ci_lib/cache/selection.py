"""Which files of a checkout count in a stage's key."""

import os
from collections.abc import Sequence
from pathlib import PurePosixPath

from ci_lib.cache.scripts import ScriptNames
from ci_lib.config.caching import Cache
from ci_lib.results.base import Layer
from ci_lib.system import globs
from ci_lib.workspace.snapshot import is_in_state_folder

# These read the configuration without being given its name.
_READERS_OF_PIPELINE_FILES = ("ci-lib", "ci_lib", "codespell", "pre-commit", "prettier", "yamllint")


class Selection:
    """The files that match `paths` and do not match `ignore`. Without `paths`, every file is a candidate."""

    def __init__(self, paths: Sequence[str] = (), ignore: Sequence[str] = ()) -> None:
        self.paths = paths
        self.ignore = ignore
        self._matches_paths = globs.matcher(paths)
        self._matches_ignore = globs.matcher(ignore)

    def counts(self, name: str) -> bool:
        """Return whether a file counts. A name that ends in a slash is a nested repository, which counts whole."""
        if is_in_state_folder(name):
            return False
        if name.endswith("/"):
            is_partly_taken_back = any(_may_match_in(pattern, name) for pattern in negations(self.ignore))
            return not self._matches_ignore(name) or is_partly_taken_back
        is_included = not self.paths or self._matches_paths(name)
        return is_included and not self._matches_ignore(name)


def negations(patterns: Sequence[str]) -> list[str]:
    """Return the globs that start with `!`, without it."""
    return [pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!")]


def _may_match_in(pattern: str, folder: str) -> bool:
    """Return whether the glob could match something in the folder, whose name ends in a slash."""
    matches_at_any_depth = "/" not in pattern.rstrip("/")
    if matches_at_any_depth:
        return True
    literal_start = pattern.lstrip("/")
    for wildcard in "*?[\\":
        literal_start = literal_start.partition(wildcard)[0]
    return literal_start.startswith(folder) or folder.startswith(literal_start)


def unread_pipeline_files(layers: Sequence[Layer], cache: Cache, script_names: ScriptNames) -> frozenset[str]:
    """Return the files of the configuration and the Jenkinsfile, but for those that the stage is known to read.

    What they say about the stage is in its key anyway, and a comment or another stage must cost it no build.
    """
    if not script_names.words.isdisjoint(_READERS_OF_PIPELINE_FILES):
        return frozenset()
    paths = {layer.path for layer in layers if layer.path}
    paths.update([str(PurePosixPath(path).with_name("Jenkinsfile")) for path in paths])
    return frozenset(path for path in paths if not _is_named(os.path.basename(path), cache, script_names))


def _is_named(file_name: str, cache: Cache, script_names: ScriptNames) -> bool:
    """Return whether a script or a glob singles the file out, as "ci.yaml" and "*.yaml" do, but "**" does not."""
    suffix = PurePosixPath(file_name).suffix
    if file_name in script_names.words or suffix in script_names.words:
        return True
    including_patterns = [pattern for pattern in cache.paths if not pattern.startswith("!")]
    including_patterns += negations(cache.ignore)
    last_parts = [os.path.basename(pattern) for pattern in including_patterns]
    return globs.matcher([part for part in last_parts if part.strip("*")])(file_name)
