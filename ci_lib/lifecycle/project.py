"""Finds the files outside a project's `root` on which it depends, so that a change to one is never passed over."""

import re

from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.plan.project import WHOLE_CHECKOUT, Project, pipeline_files
from ci_lib.system.cone import Cone
from ci_lib.system.git import Repository
from ci_lib.workspace.path_text import Leads, targets_from_top
from ci_lib.workspace.references import ReferenceFinder

# This finds a path that starts with //, and // alone in quotes, but neither a URL nor bash's ${name//old/new}.
_PATH_FROM_TOP = re.compile(r"""(?<![\w:/\]])//(?P<path>[\w.*?$@+\[-][^\s'"]*|(?<=['"]//)(?=['"\\]))""")


def describe_project(pipeline: Pipeline) -> Project:
    """Return the pipeline's place in its checkout."""
    if not pipeline.root:
        return WHOLE_CHECKOUT
    require_root(pipeline)
    project = _as_declared(pipeline)
    declared_folders = [project.root, *(project.sparse or ())]
    configuration_files = pipeline_files(pipeline.origin.layers, pipeline.origin.included_files)
    finder = ReferenceFinder(Repository(pipeline.origin.checkout), project.root, project.cone)
    inputs = finder.follow([*declared_folders, *configuration_files], _leads_of_configuration(pipeline))
    return project.model_copy(update={"inputs": inputs, "configuration_files": configuration_files})


def cone_of(pipeline: Pipeline) -> Cone:
    """Return the files that the pipeline's stages get."""
    return _as_declared(pipeline).cone


def cone_with_configuration(pipeline: Pipeline) -> Cone:
    """Return the files that decide a run: those that stages get, and a `ci.yaml` that lies elsewhere."""
    return cone_of(pipeline).with_files(layer.path for layer in pipeline.origin.layers if layer.path)


def _as_declared(pipeline: Pipeline) -> Project:
    sparse = None if pipeline.sparse is None else tuple(pipeline.sparse)
    return Project(root=pipeline.root, sparse=sparse)


def require_root(pipeline: Pipeline) -> None:
    """Raise UsageError unless the pipeline's `root` is a folder of its checkout."""
    checkout = pipeline.origin.checkout
    folder = checkout.resolve() / pipeline.root
    if not folder.is_dir() or folder.resolve() != folder:
        raise UsageError(
            f"root is {pipeline.root}, but {checkout} has no such folder",
            hint="Write it from the top of the checkout, without a symbolic link on the way.",
        )


def _leads_of_configuration(pipeline: Pipeline) -> Leads:
    text = pipeline.model_dump_json(exclude_defaults=True)
    leads = Leads()
    leads.read(text, own_folder=pipeline.root, working_folder=pipeline.root)
    for match in _PATH_FROM_TOP.finditer(text):
        leads.paths.update(targets_from_top(match["path"]))
    return leads
