"""The `builds` commands, which read the main branch's compile times and package sizes from the history."""

from typing import TYPE_CHECKING

import click

from ci_lib.cli.options import Settings, common_options
from ci_lib.cli.streams import print_error
from ci_lib.cli.tests import history_options

if TYPE_CHECKING:
    from ci_lib.local.past_builds import PastBuilds

_NO_TIMES = "no compile times are recorded. They come from the `ninja` steps of runs of the main branch."

_limit_option = click.option("--limit", type=click.IntRange(1), metavar="N", help="How many to list. Default: all.")


def _note(text: str) -> None:
    print_error(f"ci-lib: {text}")


def _open_history(settings: Settings, stage: str | None, database: str | None) -> "PastBuilds":
    from ci_lib.local.past_builds import PastBuilds
    from ci_lib.local.past_tests import databases_to_read

    pipeline = settings.load()
    return PastBuilds(pipeline, databases_to_read(pipeline, database, _note), stage)


@click.group()
@common_options
def builds() -> None:
    """Read the main branch's compile times and package sizes from the history."""


@builds.command()
@click.argument("package", required=False)
@_limit_option
@history_options
@click.pass_obj
def sizes(
    settings: Settings, package: str | None, limit: int | None, as_json: bool, stage: str | None, database: str | None
) -> None:
    """List the size of each package, or of PACKAGE, in each build, newest first."""
    from ci_lib.cli import builds_output

    past_sizes = _open_history(settings, stage, database).sizes(package)
    builds_output.show_sizes(past_sizes[:limit], as_json=as_json)
    if not past_sizes and not as_json:
        _note("no such sizes are recorded. They come from runs of the main branch, without uncommitted changes.")


@builds.command()
@click.argument("source", required=False)
@_limit_option
@history_options
@click.pass_obj
def times(
    settings: Settings, source: str | None, limit: int | None, as_json: bool, stage: str | None, database: str | None
) -> None:
    """List the total compile time of each build, or the times of the file SOURCE, newest first."""
    from ci_lib.cli import builds_output

    history = _open_history(settings, stage, database)
    if source is None:
        totals = history.totals()
        builds_output.show_totals(totals[:limit], as_json=as_json)
        if not totals and not as_json:
            _note(_NO_TIMES)
        return

    past_times = history.times_of(source)
    builds_output.show_times(past_times[:limit], as_json=as_json)
    if not past_times and not as_json:
        _note("no time of this file is recorded. See how files are named with: ci-lib builds slowest")


@builds.command()
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many to list.")
@history_options
@click.pass_obj
def slowest(settings: Settings, limit: int, as_json: bool, stage: str | None, database: str | None) -> None:
    """List the slowest files, each by its time when it was last compiled."""
    from ci_lib.cli import builds_output

    slow_files = _open_history(settings, stage, database).slowest(limit)
    builds_output.show_slowest(slow_files, as_json=as_json)
    if not slow_files and not as_json:
        _note(_NO_TIMES)
