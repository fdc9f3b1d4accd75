"""The functions of the Python API. `ci_lib` exports them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ci_lib.bisection import DEFAULT_MOST_ROUNDS
from ci_lib.config.loading import check
from ci_lib.config.model import Pipeline
from ci_lib.jenkins.jenkinsfile.render import render
from ci_lib.local.bisect.model import Bisection, BisectListener, BisectRequest
from ci_lib.local.chosen_tests import TestRequest
from ci_lib.local.defaults import DEFAULT_PARALLEL_STAGES
from ci_lib.local.previous_run import open_previous_run
from ci_lib.local.runner import LocalRunOptions, plan_run, run_plan
from ci_lib.logs.listener import Listener
from ci_lib.results.publication import Publication
from ci_lib.results.run import RunResult


def render_jenkinsfile(pipeline: Pipeline) -> str:
    """Return the Jenkinsfile that `ci-lib generate` would write for the pipeline.

    Agents read the pipeline from the checkout, so save one that was built in code as `ci.yaml` beside the Jenkinsfile.
    """
    check(pipeline)
    return render(pipeline)


def run(
    pipeline: Pipeline,
    stages: str | Collection[str] = (),
    *,
    parameters: Mapping[str, str | bool] | None = None,
    jobs: int = DEFAULT_PARALLEL_STAGES,
    out: str | os.PathLike[str] | None = None,
    runtime: str | None = None,
    branch: str | None = None,
    skip_missing_gpu: bool = False,
    benchmarks: str | Collection[str] = (),
    tests: str | Collection[str] = (),
    failed: str | os.PathLike[str] | None = None,
    repeat: int = 1,
    fail_fast: bool = False,
    all_tests: bool = False,
    use_cache: bool = True,
    packages_from: str | os.PathLike[str] | None = None,
    listener: Listener | None = None,
) -> RunResult:
    """Run the pipeline on this machine, as `ci-lib run` does. The keyword arguments match that command's flags.

    A run that fails or is aborted is returned as a result, and raises nothing. `listener` follows its progress.
    """
    check(pipeline)
    listener = listener or Listener()
    plan, previous_run = plan_run(
        pipeline,
        parameters or {},
        _as_collection(stages),
        listener.warning,
        branch=branch,
        benchmarks=_as_collection(benchmarks),
        packages_from=packages_from,
        tests=TestRequest(_as_collection(tests), None if failed is None else open_previous_run(failed), repeat),
        fail_fast=fail_fast,
        all_tests=all_tests,
    )
    options = LocalRunOptions(
        parallel_stages=jobs,
        out=Path(out) if out else None,
        runtime=runtime,
        skip_missing_gpu=skip_missing_gpu,
        use_cache=use_cache,
        previous_run=previous_run,
        may_publish=True,
    )
    return run_plan(plan, pipeline.origin.checkout, listener, options)


def bisect(
    pipeline: Pipeline,
    stage: str,
    *,
    good: str,
    bad: str = "HEAD",
    test: str | None = None,
    benchmark: str | None = None,
    case: str | None = None,
    parameters: Mapping[str, str | bool] | None = None,
    max_rounds: int = DEFAULT_MOST_ROUNDS,
    runtime: str | None = None,
) -> Bisection:
    """Find the first commit at which a test fails or a benchmark is slower, as `ci-lib bisect STAGE` does.

    Each commit runs with its own version of the files that `pipeline` was loaded from.
    """
    # It imports the runners of tests and the formats of benchmarks, which most runs do not need.
    from ci_lib.local.bisect.command import bisect_stage

    request = BisectRequest(
        stage=stage,
        good=good,
        bad=bad,
        test=test,
        benchmark=benchmark,
        case=case,
        parameters=parameters or {},
        most_rounds=max_rounds,
        runtime=runtime,
    )
    return bisect_stage(pipeline, request, BisectListener())


def publish(
    pipeline: Pipeline, run: str | os.PathLike[str], stage: str, *, listener: Listener | None = None
) -> dict[str, Publication]:
    """Publish the packages of a finished run, as `ci-lib publish` does. Return what each cell of the stage published.

    `run` is a run's folder or a build's URL.
    """
    from ci_lib.local.promote import promote

    check(pipeline)
    return promote(pipeline, open_previous_run(run), stage, listener or Listener())


def _as_collection(names: str | Collection[str]) -> Collection[str]:
    """Wrap a single name in a list, because a string would otherwise be read as a collection of letters."""
    if isinstance(names, str):
        return [names]
    return names
