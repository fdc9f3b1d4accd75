"""Checks that a stage's `publish` fits its other keys."""

from collections.abc import Iterator

from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.packages import CTestFolder
from ci_lib.config.problems import KeyPath, UnlocatedProblem

# `ci-lib publish` does without the stage's own work, so nothing may hang on that. And a cached pass publishes nothing.
_REFUSED_WITH_PUBLISH = ("tests", "benchmarks", "junit", "packages", "outputs", "cache")


def publishing_problems(pipeline: Pipeline, stage: Stage, path: KeyPath) -> Iterator[UnlocatedProblem]:
    if stage.publish is None:
        return
    if not stage.fetch:
        message = "'publish' takes the packages under the stage's 'fetch', and there are none"
        yield UnlocatedProblem((*path, "publish"), message, at_key=True, unless_dropped=(*path, "fetch"))
    for key in _REFUSED_WITH_PUBLISH:
        if getattr(stage, key):
            message = f"{key!r} cannot go with 'publish'; move it to a stage that this one needs"
            yield UnlocatedProblem((*path, key), message, at_key=True)
    for index, entry in enumerate(stage.fetch):
        name = entry.partition(".")[0]
        if any(isinstance(maker.packages.get(name), CTestFolder) for maker in pipeline.stages.values()):
            message = f"the package {name!r} is made with 'ctest', and is of use only to ci-lib; it cannot be published"
            yield UnlocatedProblem((*path, "fetch", index), message)
