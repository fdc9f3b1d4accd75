"""Whether the configuration and the Jenkinsfile count as source files of a stage."""

import os
from pathlib import PurePosixPath

from ci_lib.cache.scripts import ScriptNames
from ci_lib.cache.selection import negations
from ci_lib.config.caching import Cache
from ci_lib.plan.model import Plan
from ci_lib.plan.project import pipeline_files
from ci_lib.system import globs

# These read the configuration without being given its name.
_READERS_OF_PIPELINE_FILES = ("ci-lib", "ci_lib", "codespell", "pre-commit", "prettier", "yamllint")


def unread_pipeline_files(plan: Plan, cache: Cache, script_names: ScriptNames) -> frozenset[str]:
    """Return the files of the configuration and the Jenkinsfile, but for those that the stage is known to read.

    What they say about the stage is in its key anyway, and a comment or another stage must cost it no build.
    """
    if not script_names.words.isdisjoint(_READERS_OF_PIPELINE_FILES):
        return frozenset()
    paths = pipeline_files(plan.configuration, plan.included_files)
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
