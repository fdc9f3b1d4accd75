"""The commands that use this machine: run and doctor."""

from pathlib import Path

import click

from ci_lib.cli.options import (
    Settings,
    benchmark_option,
    debug_option,
    out_option,
    packages_from_option,
    planning_options,
    read_assignments,
    runtime_option,
)
from ci_lib.errors import Fault


@click.command()
@planning_options
@click.option("-j", "--jobs", type=click.IntRange(1), default=4, show_default=True, help="Stages at a time.")
@out_option
@runtime_option
@click.option("--skip-missing-gpu", is_flag=True, help="Skip a stage whose GPU, or its architecture, is not here.")
@benchmark_option
@click.option("--no-cache", is_flag=True, help="Reuse no earlier pass. New ones are still stored.")
@packages_from_option
@click.option("--shell-on-failure", is_flag=True, help="Open a shell in a stage that fails. Stages run one at a time.")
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
    no_cache: bool,
    packages_from: str | None,
    shell_on_failure: bool,
) -> int:
    """Run stages, or cells, and their needs here. Naming one overrides its `when`."""
    from ci_lib.cli.display import PlainDisplay, open_display, show_summary
    from ci_lib.local.runner import LocalRunOptions, plan_run, run_plan

    pipeline, given = settings.load(), read_assignments(parameters)
    plan, previous_run = plan_run(
        pipeline,
        given,
        stages,
        PlainDisplay().warning,
        branch=branch,
        benchmarks=benchmarks,
        packages_from=packages_from,
    )
    run_options = LocalRunOptions(
        jobs, out, runtime, skip_missing_gpu, not no_cache, None, shell_on_failure, previous_run
    )
    with open_display(plan, live=not shell_on_failure) as display:
        result = run_plan(plan, pipeline.origin.checkout, display, run_options)
    flags = [
        *(("--benchmark", name) for name in benchmarks),
        ("--branch", branch),
        ("--runtime", runtime),
        ("--packages-from", previous_run.name if previous_run else None),
    ]
    words = [*settings.flags(parameters), *(word for flag, value in flags if value for word in (flag, value))]
    show_summary(result, ["ci-lib", "run", *words, *(["--skip-missing-gpu"] if skip_missing_gpu else [])])
    return result.exit_code


@click.command()
@runtime_option
@debug_option
def doctor(runtime: str | None) -> int:
    """Show what this machine has and lacks. Exits with 3 if something is broken."""
    from ci_lib.local.doctor import examine

    colours, status = {"ok": "green", "absent": "yellow", "problem": "red"}, 0
    for finding in examine(runtime):
        click.echo(f"{click.style(f'{finding.state:8}', fg=colours[finding.state])} {finding.topic}: {finding.detail}")
        if finding.remedy:
            click.echo(f"{'':8} {finding.remedy}")
        if finding.state == "problem":
            status = Fault.exit_code
    return status


COMMANDS = (run, doctor)
