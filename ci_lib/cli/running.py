"""The commands for running a pipeline on this machine: run and doctor."""

from pathlib import Path

import click

from ci_lib.cli.options import (
    LATEST_RUN,
    Settings,
    benchmark_option,
    chosen_tests_options,
    debug_option,
    out_option,
    packages_from_option,
    planning_options,
    read_assignments,
    runtime_option,
)
from ci_lib.errors import Fault
from ci_lib.local.defaults import DEFAULT_PARALLEL_STAGES

_CHECK_COLOURS = {"ok": "green", "absent": "yellow", "problem": "red"}
_STATE_COLUMN_WIDTH = 8


@click.command()
@planning_options
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    default=DEFAULT_PARALLEL_STAGES,
    show_default=True,
    help="How many stages run at a time.",
)
@out_option
@runtime_option
@click.option("--skip-missing-gpu", is_flag=True, help="Skip a stage if this machine lacks the GPU that it asks for.")
@benchmark_option
@chosen_tests_options
@click.option(
    "--failed",
    is_flag=False,
    flag_value=LATEST_RUN,
    metavar="[RUN]",
    help="Run only the tests that failed in the latest run, in a run's folder or in the build at a URL.",
)
@click.option("--all-tests", is_flag=True, help="Build and run every test, and not only those that the change reaches.")
@click.option("--no-cache", is_flag=True, help="Run stages even if they are cached. Their results are still stored.")
@packages_from_option
@click.option(
    "--shell-on-failure", is_flag=True, help="Open a shell in a stage that fails. Stages then run one at a time."
)
@click.pass_obj
def run(
    settings: Settings,
    stages: tuple[str, ...],
    parameters: tuple[str, ...],
    branch: str | None,
    jobs: int,
    out: Path | None,
    runtime: str | None,
    skip_missing_gpu: bool,
    benchmarks: tuple[str, ...],
    test_globs: tuple[str, ...],
    repeat: int,
    fail_fast: bool,
    failed: str | None,
    all_tests: bool,
    no_cache: bool,
    packages_from: str | None,
    shell_on_failure: bool,
) -> int:
    """Run the pipeline on this machine.

    Name stages, or cells of a matrix, to run only those and what they need. A stage that is named runs even if its
    `when` is false.
    """
    from ci_lib.cli.display import PlainDisplay, open_display, show_summary
    from ci_lib.local.chosen_tests import TestRequest
    from ci_lib.local.previous_run import open_latest_run, open_previous_run
    from ci_lib.local.runner import LocalRunOptions, plan_run, run_plan
    from ci_lib.report.rerun import Rerun, flags_with_values, parameter_flags

    pipeline = settings.load()
    failed_in = None
    if failed is not None:
        project_folder = pipeline.origin.checkout / pipeline.root
        failed_in = open_latest_run(project_folder) if failed == LATEST_RUN else open_previous_run(failed)
    plan, previous_run = plan_run(
        pipeline,
        read_assignments(parameters),
        stages,
        PlainDisplay().warning,
        branch=branch,
        benchmarks=benchmarks,
        packages_from=packages_from,
        tests=TestRequest(test_globs, failed_in, repeat),
        fail_fast=fail_fast,
        all_tests=all_tests,
    )
    command = ["ci-lib", "run", *settings.flags_to_repeat(parameters)]
    if failed_in:
        # The run has taken its other parameters from that one, which `--test` alone would not do.
        command = ["ci-lib", "run", *settings.flags_to_repeat(), *parameter_flags(plan.parameters)]
    command += flags_with_values("--branch", branch)
    command += flags_with_values("--runtime", runtime)
    command += flags_with_values("--packages-from", previous_run.name if previous_run else None)
    if skip_missing_gpu:
        command.append("--skip-missing-gpu")
    failed_flags = flags_with_values("--failed", failed_in.name if failed_in else None)
    rerun = Rerun(
        command,
        benchmark_flags=flags_with_values("--benchmark", *benchmarks),
        test_flags=[*flags_with_values("--test", *test_globs), *failed_flags],
        repeat=repeat,
        tested_stages=[job.id for job in plan.jobs.values() if job.test_choice],
    )
    options = LocalRunOptions(
        parallel_stages=jobs,
        out=out,
        runtime=runtime,
        skip_missing_gpu=skip_missing_gpu,
        use_cache=not no_cache,
        shell_on_failure=shell_on_failure,
        previous_run=previous_run,
        rerun=rerun,
        may_publish=True,
    )
    # A shell needs the terminal for itself, so there is no live list of stages then.
    with open_display(plan, live=not shell_on_failure) as display:
        result = run_plan(plan, pipeline.origin.checkout, display, options)
    show_summary(result, rerun)
    return result.exit_code


@click.command()
@runtime_option
@debug_option
def doctor(runtime: str | None) -> int:
    """Check that this machine can run stages, and say how to mend what is broken.

    The exit status is 3 if something is broken.
    """
    from ci_lib.local.doctor import examine

    exit_code = 0
    for check in examine(runtime):
        state = click.style(check.state.ljust(_STATE_COLUMN_WIDTH), fg=_CHECK_COLOURS[check.state])
        click.echo(f"{state} {check.topic}: {check.detail}")
        if check.remedy:
            indent = " " * _STATE_COLUMN_WIDTH
            click.echo(f"{indent} {check.remedy}")
        if check.state == "problem":
            exit_code = Fault.exit_code
    return exit_code


COMMANDS = (run, doctor)
