"""The command `ci-lib bisect`."""

from pathlib import Path

import click

from ci_lib.bisection import DEFAULT_MOST_ROUNDS, FEWEST_ROUNDS
from ci_lib.cli import completion
from ci_lib.cli.options import Settings, common_options, parameter_option, read_assignments, runtime_option
from ci_lib.errors import StageFailed


@click.command()
@common_options
@click.argument("target", metavar="STAGE|BUILD_URL", shell_complete=completion.complete_stages)
@click.option("--good", metavar="REV", help="A commit at which all was well. With a build, it is looked up.")
@click.option("--bad", metavar="REV", help="A later commit that has the fault. Default: HEAD, or the build's commit.")
@click.option("--test", metavar="ID", help="The test that fails, always or now and then.")
@click.option(
    "--benchmark", metavar="NAME", shell_complete=completion.complete_benchmarks, help="The benchmark that is slower."
)
@click.option("--case", metavar="GLOB", help="Run only the benchmark's cases that match.")
@parameter_option
@click.option(
    "--max-rounds",
    type=click.IntRange(FEWEST_ROUNDS),
    default=DEFAULT_MOST_ROUNDS,
    show_default=True,
    metavar="N",
    help="The most runs of a commit in one comparison. Raise it for a test that rarely fails.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON, and show no progress.")
@runtime_option
@click.pass_obj
def bisect(
    settings: Settings,
    target: str,
    good: str | None,
    bad: str | None,
    test: str | None,
    benchmark: str | None,
    case: str | None,
    parameters: tuple[str, ...],
    max_rounds: int,
    as_json: bool,
    runtime: str | None,
) -> int:
    """Find the first commit at which a test fails or a benchmark is slower.

    A STAGE needs --good, and --test or --benchmark. A Jenkins build's URL, or the folder of a run, supplies them.
    After an interruption, the same command resumes. The exit status is 0 with a culprit, and 1 without.
    """
    from ci_lib.cli.bisect_output import BisectDisplay, WarningsOnly, as_json_text, report_lines
    from ci_lib.local.bisect.command import bisect_run, bisect_stage
    from ci_lib.local.bisect.model import BisectRequest
    from ci_lib.system.git import find_checkout

    names_run = _names_run(target)
    request = BisectRequest(
        stage=None if names_run else target,
        run=target if names_run else None,
        good=good,
        bad=bad,
        test=test,
        benchmark=benchmark,
        case=case,
        parameters=read_assignments(parameters),
        most_rounds=max_rounds,
        runtime=runtime,
    )
    listener = WarningsOnly() if as_json else BisectDisplay()
    if names_run:
        bisection = bisect_run(find_checkout(Path("ci.yaml")), settings.files, request, listener)
    else:
        bisection = bisect_stage(settings.load(), request, listener)

    click.echo(as_json_text(bisection) if as_json else "\n".join(report_lines(bisection)))
    return 0 if bisection.culprit else StageFailed.exit_code


def _names_run(target: str) -> bool:
    """A stage's name has no slash. A folder of the checkout may have the name of a stage, but holds no `run.json`."""
    return "/" in target or target == "run.json" or Path(target, "run.json").is_file()
