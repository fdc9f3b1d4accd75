"""The `tests` commands, which list a stage's tests and read their history."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from ci_lib.cli import completion
from ci_lib.cli.options import (
    CommandFunction,
    Settings,
    common_options,
    packages_from_option,
    parameter_option,
    read_assignments,
    runtime_option,
)
from ci_lib.cli.streams import print_error
from ci_lib.errors import StageFailed

if TYPE_CHECKING:
    from ci_lib.local.past_tests import PastTests

# No history is older, and a far larger number of days is no date.
_MOST_DAYS = 36_500

_json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON list of objects.")
_stage_option = click.option("--stage", shell_complete=completion.complete_stages, help="Only this stage or cell.")
database_option = click.option(
    "--database", metavar="URL", help="The history's database. Default: perf.database and this machine's own."
)


def days_option(help_text: str) -> Callable[[CommandFunction], CommandFunction]:
    days = click.IntRange(1, _MOST_DAYS)
    return click.option("--days", type=days, default=30, show_default=True, metavar="N", help=help_text)


def history_options(command: CommandFunction) -> CommandFunction:
    """Add the options of every command that reads a history."""
    return _json_option(_stage_option(database_option(common_options(command))))


def _note(text: str) -> None:
    print_error(f"ci-lib: {text}")


def _open_history(settings: Settings, stage: str | None, database: str | None) -> "PastTests":
    from ci_lib.local.past_tests import PastTests, databases_to_read

    pipeline = settings.load()
    return PastTests(pipeline, databases_to_read(pipeline, database, _note), stage)


@click.group()
@common_options
def tests() -> None:
    """List a stage's tests, and read the history of tests."""


@tests.command("list")
@click.argument("stage", shell_complete=completion.complete_stages)
@_json_option
@common_options
@parameter_option
@packages_from_option
@runtime_option
@click.pass_obj
def list_command(
    settings: Settings,
    stage: str,
    as_json: bool,
    parameters: tuple[str, ...],
    packages_from: str | None,
    runtime: str | None,
) -> int:
    """Print the ids of the tests that a stage, a cell or a shard would run, without running them.

    It builds the packages that the stage needs, and runs the stage's own steps. Their output goes to standard error.
    The exit status is 1 if a program or a file cannot list its tests.
    """
    from ci_lib.cli import tests_output
    from ci_lib.local.listed_tests import list_tests
    from ci_lib.local.runner import LocalRunOptions, plan_run

    pipeline = settings.load()
    display = tests_output.ErrorStreamDisplay()
    parameter_values = read_assignments(parameters)
    plan, previous_run = plan_run(pipeline, parameter_values, [stage], display.warning, packages_from=packages_from)
    options = LocalRunOptions(runtime=runtime, previous_run=previous_run)
    suites, result = list_tests(plan, stage, pipeline.origin.checkout, display, options)
    if result.exit_code != 0:
        _note(f"the tests cannot be listed: {tests_output.why_not_listed(result)}")
        return result.exit_code

    tests_output.show_listing(suites, as_json=as_json)
    problems = tests_output.listing_problems(suites)
    for problem in problems:
        _note(problem)
    return StageFailed.exit_code if problems else 0


@tests.command()
@days_option("How far back to look.")
@history_options
@click.pass_obj
def flaky(settings: Settings, days: int, as_json: bool, stage: str | None, database: str | None) -> None:
    """List the tests that both failed and passed in one run, on any branch. One flake is enough."""
    from ci_lib.cli import tests_output
    from ci_lib.system.wording import plural

    flaky_tests = _open_history(settings, stage, database).flaky(days)
    tests_output.show_flaky(flaky_tests, as_json=as_json)
    if not flaky_tests and not as_json:
        _note(f"no flaky test was recorded in the last {plural(days, 'day')}")


@tests.command()
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many to list.")
@history_options
@click.pass_obj
def slowest(settings: Settings, limit: int, as_json: bool, stage: str | None, database: str | None) -> None:
    """List the slowest tests, by the times on the main branch that shards are planned on."""
    from ci_lib.cli import tests_output

    slow_tests = _open_history(settings, stage, database).slowest(limit)
    tests_output.show_slowest(slow_tests, as_json=as_json)
    if not slow_tests and not as_json:
        _note("no times are recorded. They come from whole runs of the main branch, without uncommitted changes.")


@tests.command()
@click.argument("test_id", metavar="ID")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="How many verdicts to list. Default: all.")
@history_options
@click.pass_obj
def history(
    settings: Settings, test_id: str, limit: int | None, as_json: bool, stage: str | None, database: str | None
) -> None:
    """List a test's verdicts, newest first, each with its commit, node and build. ID is the test's whole id."""
    from ci_lib.cli import tests_output

    verdicts = _open_history(settings, stage, database).verdicts_of(test_id)
    tests_output.show_verdicts(verdicts[:limit], as_json=as_json)
    if not verdicts and not as_json:
        _note("no test with this id is recorded. See a stage's ids with: ci-lib tests list STAGE")
