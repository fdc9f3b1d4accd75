"""The commands that lead from a failure to a prompt: shell and replay."""

from pathlib import Path

import click

from ci_lib.cli import completion
from ci_lib.cli.options import (
    Settings,
    common_options,
    out_option,
    packages_from_option,
    parameter_option,
    read_assignments,
    runtime_option,
)


@click.command()
@common_options
@click.argument("stage", shell_complete=completion.stages)
@parameter_option
@packages_from_option
@runtime_option
@click.pass_obj
def shell(
    settings: Settings, stage: str, parameters: tuple[str, ...], packages_from: str | None, runtime: str | None
) -> int:
    """Open a shell in a stage's container, with its packages installed."""
    from ci_lib.cli.display import PlainDisplay, show_summary
    from ci_lib.local.runner import LocalRunOptions, plan_run, run_plan
    from ci_lib.local.shell import for_shell, one_job
    from ci_lib.runtime import choose_runtime

    pipeline, display = settings.load(), PlainDisplay()
    plan, previous_run = plan_run(
        pipeline, read_assignments(parameters), [stage], display.warning, packages_from=packages_from
    )
    job = one_job(plan, stage)
    plan = for_shell(plan, job, choose_runtime(runtime), display.warning)
    run_options = LocalRunOptions(runtime=runtime, shell_in=job.id, previous_run=previous_run)
    result = run_plan(plan, pipeline.origin.checkout, display, run_options)
    if result.exit_code:
        show_summary(result, ["ci-lib", "run", *settings.flags(parameters)])
    return result.exit_code


@click.command()
@common_options
@click.argument("build", metavar="BUILD_URL")
@click.argument("stage", required=False)
@click.option("--shell", "in_shell", is_flag=True, help="Open a shell there, in place of running the stage.")
@click.option("--shell-on-failure", is_flag=True, help="Run the stage, and open a shell there if it fails.")
@out_option
@runtime_option
@click.pass_obj
def replay(
    settings: Settings,
    build: str,
    stage: str | None,
    in_shell: bool,
    shell_on_failure: bool,
    out: Path | None,
    runtime: str | None,
) -> int:
    """Run a stage of a Jenkins build, or of a run's folder, here. Without STAGE: the one that failed."""
    from ci_lib.cli.display import PlainDisplay, show_summary
    from ci_lib.local.previous_run import open_previous_run
    from ci_lib.local.replay import prepare, unmatched
    from ci_lib.local.runner import LocalRunOptions, run_plan
    from ci_lib.local.shell import for_shell
    from ci_lib.runtime import choose_runtime
    from ci_lib.system.git import find_checkout

    previous_run, display, checkout = open_previous_run(build), PlainDisplay(), find_checkout(Path("ci.yaml"))
    with prepare(previous_run, stage, checkout, settings.files, display.warning) as again:
        id_, plan = again.job.id, again.plan
        display.write(f"Replaying {id_} of {previous_run.name} at {str(previous_run.run.commit)[:10]}\n")
        if in_shell:
            plan = for_shell(plan, again.job, choose_runtime(runtime), display.warning)
        run_options = LocalRunOptions(
            out=out,
            runtime=runtime,
            shell_in=id_ if in_shell else None,
            shell_on_failure=shell_on_failure,
            previous_run=previous_run,
            source=again.source,
        )
        result = run_plan(plan, checkout, display, run_options)
    for difference in unmatched(again.recorded, result.stages[id_]):
        display.warning(f"not matched: {difference}")
    if result.exit_code or not in_shell:
        show_summary(result, ["ci-lib", "replay", *settings.flags(), previous_run.name])
    return result.exit_code


COMMANDS = (shell, replay)
