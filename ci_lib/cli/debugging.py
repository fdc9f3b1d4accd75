"""The commands for looking into a stage that fails: shell and replay."""

from pathlib import Path

import click

from ci_lib.cli import completion
from ci_lib.cli.options import (
    Settings,
    chosen_tests_options,
    common_options,
    out_option,
    packages_from_option,
    parameter_option,
    read_assignments,
    runtime_option,
)


@click.command()
@common_options
@click.argument("stage", shell_complete=completion.complete_stages)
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
    from ci_lib.local.shell import find_single_job, plan_for_shell
    from ci_lib.report.rerun import Rerun, flags_with_values
    from ci_lib.runtime import choose_runtime

    pipeline = settings.load()
    display = PlainDisplay()
    parameter_values = read_assignments(parameters)
    plan, previous_run = plan_run(pipeline, parameter_values, [stage], display.warning, packages_from=packages_from)
    job = find_single_job(plan, stage)
    plan = plan_for_shell(plan, job, choose_runtime(runtime), display.warning)

    options = LocalRunOptions(runtime=runtime, shell_job_id=job.id, previous_run=previous_run)
    result = run_plan(plan, pipeline.origin.checkout, display, options)
    if result.exit_code != 0:
        command = ["ci-lib", "run", *settings.flags_to_repeat(parameters)]
        command += flags_with_values("--runtime", runtime)
        command += flags_with_values("--packages-from", previous_run.name if previous_run else None)
        show_summary(result, Rerun(command))
    return result.exit_code


@click.command()
@common_options
@click.argument("build", metavar="BUILD_URL")
@click.argument("stage", required=False)
@click.option("--shell", "only_shell", is_flag=True, help="Open a shell in the stage instead of running it.")
@click.option("--shell-on-failure", is_flag=True, help="Run the stage, and open a shell in it if it fails.")
@chosen_tests_options
@click.option("--failed", is_flag=True, help="Run only the tests that failed in that build.")
@out_option
@runtime_option
@click.pass_obj
def replay(
    settings: Settings,
    build: str,
    stage: str | None,
    only_shell: bool,
    shell_on_failure: bool,
    test_globs: tuple[str, ...],
    repeat: int,
    fail_fast: bool,
    failed: bool,
    out: Path | None,
    runtime: str | None,
) -> int:
    """Run one stage of a Jenkins build again on this machine.

    The stage gets that build's commit, image, parameters and packages. BUILD_URL may also be the folder of a run.
    Without STAGE, the stage that failed is replayed.
    """
    from ci_lib.cli.display import PlainDisplay, show_summary
    from ci_lib.local.chosen_tests import TestRequest, narrow_replay
    from ci_lib.local.previous_run import open_previous_run
    from ci_lib.local.replay import describe_mismatches, prepare_replay, require_meaningful_pass
    from ci_lib.local.runner import LocalRunOptions, run_plan
    from ci_lib.local.shell import plan_for_shell
    from ci_lib.report.rerun import Rerun, flags_with_values
    from ci_lib.runtime import choose_runtime
    from ci_lib.system.git import find_checkout
    from ci_lib.system.wording import short_commit

    previous_run = open_previous_run(build)
    display = PlainDisplay()
    checkout = find_checkout(Path("ci.yaml"))
    with prepare_replay(previous_run, stage, checkout, settings.files, display.warning) as prepared:
        job = prepared.job
        commit = short_commit(str(previous_run.run.commit))
        display.write(f"Replaying {job.id} of {previous_run.name} at {commit}\n")

        request = TestRequest(test_globs, previous_run if failed else None, repeat)
        plan = narrow_replay(prepared.plan, previous_run, request).model_copy(update={"fail_fast": fail_fast})
        job = plan.jobs[job.id]
        if only_shell:
            plan = plan_for_shell(plan, job, choose_runtime(runtime), display.warning)
        command = ["ci-lib", "replay", *settings.flags_to_repeat(), *flags_with_values("--runtime", runtime)]
        test_flags = flags_with_values("--test", *test_globs)
        if failed:
            test_flags.append("--failed")
        rerun = Rerun(command, replayed=previous_run.name, test_flags=test_flags, repeat=repeat, tested_stages=[job.id])
        options = LocalRunOptions(
            out=out,
            runtime=runtime,
            shell_job_id=job.id if only_shell else None,
            shell_on_failure=shell_on_failure,
            previous_run=previous_run,
            source=prepared.source,
            rerun=rerun,
        )
        result = run_plan(plan, checkout, display, options)

    for mismatch in describe_mismatches(prepared.recorded, result.stages[job.id]):
        display.warning(f"not matched: {mismatch}")
    require_meaningful_pass(previous_run.run, job.id, result.stages[job.id])
    if result.exit_code != 0 or not only_shell:
        show_summary(result, rerun)
    return result.exit_code


COMMANDS = (shell, replay)
