"""Finds the files outside a project's `root` on which it depends, so that a change to one is never passed over."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.plan.project import WHOLE_CHECKOUT, Project
from ci_lib.system.cone import Cone, is_at_or_below, outermost
from ci_lib.system.git import Repository
from ci_lib.workspace.references import referenced_paths, targets_from_top, targets_of

# This finds a path that starts with //, but neither a URL nor bash's ${name//old/new}.
_PATH_FROM_TOP = re.compile(r"(?<![\w:/])//(?P<path>[\w.*?$][^\s'\"]*)")


def describe_project(pipeline: Pipeline) -> Project:
    """Return the pipeline's place in its checkout."""
    if not pipeline.root:
        return WHOLE_CHECKOUT
    checkout = pipeline.origin.checkout
    _require_plain_folder(checkout, pipeline.root)
    project = _as_declared(pipeline)
    declared_folders = [project.root, *(project.sparse or ())]
    configuration_files = tuple(_configuration_files(pipeline))
    named_paths = [*configuration_files, *_paths_in_configuration(pipeline)]
    inputs = _with_referenced_paths(Repository(checkout), [*declared_folders, *named_paths], project)
    return project.model_copy(update={"inputs": inputs, "configuration_files": configuration_files})


def cone_of(pipeline: Pipeline) -> Cone:
    """Return the files that the pipeline's stages get."""
    return _as_declared(pipeline).cone


def _as_declared(pipeline: Pipeline) -> Project:
    sparse = None if pipeline.sparse is None else tuple(pipeline.sparse)
    return Project(root=pipeline.root, sparse=sparse)


def _require_plain_folder(checkout: Path, root: str) -> None:
    folder = checkout.resolve() / root
    if not folder.is_dir() or folder.resolve() != folder:
        raise UsageError(
            f"root is {root}, but {checkout} has no such folder",
            hint="Write it from the top of the checkout, without a symbolic link on the way.",
        )


def _configuration_files(pipeline: Pipeline) -> Iterator[str]:
    yield from pipeline.origin.included_files
    for layer in pipeline.origin.layers:
        if layer.path:
            yield layer.path
            yield os.path.join(os.path.dirname(layer.path), "Jenkinsfile")


def _paths_in_configuration(pipeline: Pipeline) -> Iterator[str]:
    text = pipeline.model_dump_json(exclude_defaults=True)
    yield from targets_of(text, start=pipeline.root)
    for match in _PATH_FROM_TOP.finditer(text):
        yield from targets_from_top(match["path"])


def _with_referenced_paths(repository: Repository, paths: Sequence[str], project: Project) -> tuple[str, ...]:
    """Return the paths with those that their files lead to, and so on. What no stage gets is left out."""
    cone = project.cone
    inputs: tuple[str, ...] = ()
    new_paths = outermost(paths)
    while new_paths:
        inputs = outermost([*inputs, *new_paths])
        if inputs == ("",):
            break
        found_paths = referenced_paths(repository, new_paths, project.root, cone)
        visible_paths = [path for path in found_paths if cone.has_file(path) or cone.reaches_into(path)]
        new_paths = outermost(path for path in visible_paths if not any(is_at_or_below(path, own) for own in inputs))
    return inputs
