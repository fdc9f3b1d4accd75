"""Makes the paths of a resolved stage or image count from the top of the checkout, as those of a workspace do.

A suite's `path` and a benchmark's `files` stay as they are written, since they name tests and cases.
"""

from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.caching import Cache
from ci_lib.config.containers import Container, Image, Mount
from ci_lib.config.model import Stage
from ci_lib.config.packages import CTestFolder, Debs, Package, Tree
from ci_lib.config.root_paths import TOP, Root
from ci_lib.config.steps import Step


def stage_from_top(stage: Stage, root: Root) -> Stage:
    paths = {
        "run": [_step(step, root) for step in stage.run],
        "packages": {name: _package(source, root) for name, source in stage.packages.items()},
        "benchmarks": {name: _benchmark(benchmark, root) for name, benchmark in stage.benchmarks.items()},
        "outputs": root.globs(stage.outputs),
        "artifacts": root.globs(stage.artifacts),
        "junit": root.globs(stage.junit),
        "cache": _cache(stage.cache, root) if stage.cache else None,
        "container": _container(stage.container, root) if stage.container else None,
    }
    return stage.model_copy(update={key: value for key, value in paths.items() if value})


def image_from_top(image: Image, root: Root) -> Image:
    paths = {"dockerfile": image.dockerfile, "context": image.context}
    return image.model_copy(update={key: root.path(path) for key, path in paths.items() if path})


def _step(step: str | Step, root: Root) -> str | Step:
    if isinstance(step, str) or step.ninja is None:
        return step
    paths = {
        "folder": root.path(step.ninja.folder),
        "ignore": root.change_globs(step.ninja.ignore),
        "data": {root.change_glob(pattern): tests for pattern, tests in step.ninja.data.items()},
    }
    return step.model_copy(update={"ninja": step.ninja.model_copy(update=paths)})


def _package(source: Package, root: Root) -> Package:
    if isinstance(source, Tree):
        return source.model_copy(update={"tree": root.path(source.tree)})
    if isinstance(source, CTestFolder):
        return source.model_copy(update={"ctest": root.path(source.ctest), "files": root.globs(source.files)})
    if isinstance(source, Debs):
        return source.model_copy(update={"debs": root.globs(source.debs)})
    return root.globs(source)


def _benchmark(benchmark: Benchmark, root: Root) -> Benchmark:
    return benchmark.model_copy(update={"result_files": root.globs(benchmark.result_files)})


def _cache(cache: Cache, root: Root) -> Cache:
    return cache.model_copy(update={"paths": root.change_globs(cache.paths), "ignore": root.change_globs(cache.ignore)})


def _container(container: Container, root: Root) -> Container:
    if not container.mounts:
        return container
    return container.model_copy(update={"mounts": [_mount(mount, root) for mount in container.mounts]})


def _mount(mount: Mount, root: Root) -> Mount:
    # Without a root, a source that starts with `//` is an absolute path, as it always was.
    is_on_machine = mount.source.startswith(("/", "~/")) and not mount.source.startswith(TOP)
    if is_on_machine or not root.folder:
        return mount
    return mount.model_copy(update={"source": root.path(mount.source)})
