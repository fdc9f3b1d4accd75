"""Checks that a stage's `tests` and `shards` fit its other keys."""

from collections.abc import Iterator

from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.packages import CTestFolder
from ci_lib.config.problems import KeyPath, UnlocatedProblem
from ci_lib.config.tests import Suite

# Each shard would measure or make these again.
_REFUSED_WITH_SHARDS = ("benchmarks", "packages", "outputs")


def suite_problems(pipeline: Pipeline, stage: Stage, path: KeyPath) -> Iterator[UnlocatedProblem]:
    if stage.shards > 1:
        yield from _shard_problems(stage, path)
    for name, suite in stage.tests.items():
        suite_path = (*path, "tests", name)
        if suite.package:
            yield from _package_problems(pipeline, stage, suite.package, (*suite_path, "package"))
        yield from _gpu_problems(stage, suite, (*suite_path, "gpus_per_test"))


def _shard_problems(stage: Stage, path: KeyPath) -> Iterator[UnlocatedProblem]:
    if not stage.tests:
        message = "'shards' splits a stage's 'tests', and this stage has none"
        yield UnlocatedProblem((*path, "shards"), message, unless_dropped=(*path, "tests"))
    for key in _REFUSED_WITH_SHARDS:
        if getattr(stage, key):
            message = f"{key!r} cannot go with 'shards', since every shard would repeat it; move it to another stage"
            yield UnlocatedProblem((*path, key), message, at_key=True)


def _package_problems(pipeline: Pipeline, stage: Stage, package: str, path: KeyPath) -> Iterator[UnlocatedProblem]:
    # An unknown package is reported with the stage's other dependencies.
    for maker in pipeline.stages.values():
        if package in maker.packages and not isinstance(maker.packages[package], CTestFolder):
            message = f"the package {package!r} is not made with 'ctest'; install it, and give the suite a 'path'"
            yield UnlocatedProblem(path, message)
    fetched_names = [entry.partition(".")[0] for entry in stage.fetch]
    if package in fetched_names:
        yield UnlocatedProblem(path, f"the suite needs the package {package!r} under 'install', and not under 'fetch'")


def _gpu_problems(stage: Stage, suite: Suite, path: KeyPath) -> Iterator[UnlocatedProblem]:
    if not suite.gpus_per_test.isdigit() or int(suite.gpus_per_test) == 1:
        return
    if stage.gpu is None:
        yield UnlocatedProblem(path, "'gpus_per_test' goes with the stage's 'gpu'", unless_dropped=(*path[:2], "gpu"))
    elif stage.gpu.count.isdigit() and int(stage.gpu.count) < int(suite.gpus_per_test):
        message = f"each test needs {suite.gpus_per_test} GPUs, but gpu.count is {stage.gpu.count}"
        yield UnlocatedProblem(path, message)
