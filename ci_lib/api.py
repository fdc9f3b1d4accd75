"""The functions of the Python API. `ci_lib` exports them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ci_lib.config.loading import check
from ci_lib.config.model import Pipeline
from ci_lib.jenkins.jenkinsfile.render import render
from ci_lib.local.runner import AT_ONCE, LocalRunOptions, plan_run, run_plan
from ci_lib.logs.listener import Listener
from ci_lib.results.run import RunResult


def render_jenkinsfile(pipeline: Pipeline) -> str:
    """The text that `ci-lib generate` writes. Save a pipeline built in code as `ci.yaml` beside it."""
    check(pipeline)
    return render(pipeline)


def _names(given: str | Collection[str]) -> Collection[str]:
    return [given] if isinstance(given, str) else given


def run(
    pipeline: Pipeline,
    stages: str | Collection[str] = (),
    *,
    parameters: Mapping[str, str | bool] | None = None,
    jobs: int = AT_ONCE,
    out: str | os.PathLike[str] | None = None,
    runtime: str | None = None,
    branch: str | None = None,
    skip_missing_gpu: bool = False,
    benchmarks: str | Collection[str] = (),
    use_cache: bool = True,
    packages_from: str | os.PathLike[str] | None = None,
    listener: Listener | None = None,
) -> RunResult:
    """Run the pipeline here, as `ci-lib run` does. A failed or aborted run is a result, not an exception."""
    check(pipeline)
    listener = listener or Listener()
    plan, previous_run = plan_run(
        pipeline,
        parameters or {},
        _names(stages),
        listener.warning,
        branch=branch,
        benchmarks=_names(benchmarks),
        packages_from=packages_from,
    )
    run_options = LocalRunOptions(
        jobs, Path(out) if out else None, runtime, skip_missing_gpu, use_cache, previous_run=previous_run
    )
    return run_plan(plan, pipeline.origin.checkout, listener, run_options)
