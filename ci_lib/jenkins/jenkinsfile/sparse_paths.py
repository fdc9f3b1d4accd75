"""The "Sparse Checkout paths" with which Jenkins' Git plugin checks out one project of a monorepo."""

import glob

from ci_lib.config.model import Pipeline
from ci_lib.lifecycle.project import cone_of


def sparse_paths(pipeline: Pipeline) -> list[str]:
    """Return the paths for a pipeline that needs only part of the checkout, or none for one that needs it all.

    The plugin writes each path as a line of git's sparse-checkout file. It also hands the paths to LFS, which would
    take `!/*/` to exclude every folder. So LFS gets the plain folders, and git's own patterns follow as one path of
    several lines, which starts with a comment and matches nothing for LFS. For git, the last match counts.
    """
    cone = cone_of(pipeline)
    if cone.is_whole:
        return []
    # `plan` reads these, even if no stage gets their folders.
    configuration_files = [layer.path for layer in pipeline.origin.layers if layer.path]
    file_patterns = [f"/{glob.escape(path)}" for path in configuration_files if not cone.has_file(path)]
    git_patterns = "\n".join(["# ci-lib", *cone.patterns, *file_patterns])
    paths = [*(f"/{folder}/" for folder in cone.folders), git_patterns]
    # The plugin expands variables in a path.
    return [path.replace("$", "$$") for path in paths]
