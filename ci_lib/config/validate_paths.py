"""Checks that `root`, `sparse` and `checkout` leave each stage the files that its other keys name."""

import os
import re
from collections.abc import Iterator

from ci_lib.config import graph, placeholders
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import KeyPath, UnlocatedProblem
from ci_lib.config.root_paths import TOP, Root
from ci_lib.config.steps import selects_tests
from ci_lib.system.cone import Cone

# The calls of changed(), but not of only_changed(), to which a glob that matches nothing does no harm.
_ARGUMENTS_OF_CHANGED = re.compile(r"\bchanged\s*\((?P<arguments>[^()]*)\)")
_QUOTED_GLOB_FROM_TOP = re.compile(r"""['"](//[^'"]*)['"]""")


def sparse_problems(pipeline: Pipeline) -> Iterator[UnlocatedProblem]:
    if pipeline.sparse is None:
        return
    if "root" not in pipeline.model_fields_set:
        message = "'sparse' goes with 'root'; without one, the project is the whole checkout"
        yield UnlocatedProblem(("sparse",), message, at_key=True, unless_dropped=("root",))
        return

    cone = Cone.of([pipeline.root, *pipeline.sparse])
    root = Root(pipeline.root)
    for name, image in pipeline.images.items():
        if image.dockerfile and _is_fixed(image.dockerfile) and not cone.has_file(_plain(root, image.dockerfile)):
            yield _outside_sparse(("images", name, "dockerfile"), image.dockerfile)
        if image.context and _is_fixed(image.context) and not cone.has_all_of(_plain(root, image.context)):
            yield _outside_sparse(("images", name, "context"), image.context)


def stage_sparse_problems(pipeline: Pipeline, stage: Stage, path: KeyPath) -> Iterator[UnlocatedProblem]:
    """Yield a problem for each mount or glob of changes that lies outside `sparse`, and so would find nothing."""
    if pipeline.sparse is None:
        return
    cone = Cone.of([pipeline.root, *pipeline.sparse])
    for key_path, pattern in _paths_of_checkout(stage):
        if pattern.startswith(TOP) and not _may_match_in(cone, pattern.removeprefix(TOP)):
            yield _outside_sparse((*path, *key_path), pattern)


def _paths_of_checkout(stage: Stage) -> Iterator[tuple[KeyPath, str]]:
    """Yield the stage's paths and globs that can only mean files of the checkout, and none that a step makes."""
    for key_path, kind, text in placeholders.walk(stage):
        if kind == "when":
            for arguments in _ARGUMENTS_OF_CHANGED.findall(text):
                yield from ((key_path, pattern) for pattern in _QUOTED_GLOB_FROM_TOP.findall(arguments))
        elif key_path[:2] == ("cache", "paths") or (key_path[0] == "container" and key_path[-1] == "source"):
            yield key_path, text


def _may_match_in(cone: Cone, pattern: str) -> bool:
    literal_start = re.split(r"[*?\[\\$]", pattern)[0]
    if literal_start != pattern:
        return cone.reaches_into(os.path.dirname(literal_start))
    path = pattern.rstrip("/")
    return cone.reaches_into(path) or (path == pattern and cone.has_file(path))


def _is_fixed(path: str) -> bool:
    return "${" not in path


def _plain(root: Root, path: str) -> str:
    return os.path.normpath(root.path(path))


def _outside_sparse(key_path: KeyPath, path: str) -> UnlocatedProblem:
    return UnlocatedProblem(key_path, f"stages do not get {path}; add its folder to 'sparse'")


def checkout_problems(pipeline: Pipeline, stage: Stage, path: KeyPath) -> Iterator[UnlocatedProblem]:
    if stage.checkout:
        return
    for need in _needs_of_checkout(pipeline, stage):
        yield UnlocatedProblem((*path, "checkout"), f"this stage needs its checkout, since {need}")


def _needs_of_checkout(pipeline: Pipeline, stage: Stage) -> Iterator[str]:
    for name in graph.image_names(stage):
        if name in pipeline.images and pipeline.images[name].context:
            yield f"the image {name} has a context"
    if stage.cache and stage.cache.paths:
        yield "it sets cache.paths"
    if selects_tests(stage.run):
        yield "it builds the tests that a change reaches"
    mounts = stage.container.mounts if stage.container else None
    for mount in mounts or ():
        is_from_top = bool(pipeline.root) and mount.source.startswith(TOP)
        if is_from_top or not mount.source.startswith(("/", "~/", "${")):
            yield f"it mounts {mount.source}"
