"""The `trends` command, which writes a static site from the history."""

from pathlib import Path

import click

from ci_lib.cli.options import Settings, common_options
from ci_lib.cli.streams import print_error
from ci_lib.cli.tests import database_option, days_option


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The site's folder. An earlier site in it is replaced, and other files stay.",
)
@days_option("Count flakes, faults and growth over this many days.")
@database_option
@common_options
@click.pass_obj
def trends(settings: Settings, out: Path, days: int, database: str | None) -> None:
    """Write a static site of trends from the history.

    It shows benchmarks with their steps, flaky and slow tests, compile times, package sizes, the time to a verdict,
    and faults by node. Its first page, index.html, has what needs attention.
    """
    from ci_lib.results.run import now
    from ci_lib.system.wording import plural
    from ci_lib.trends.folder import require_folder
    from ci_lib.trends.scope import Scope
    from ci_lib.trends.site import databases_to_read, read_site, write_site

    pipeline = settings.load()
    require_folder(out)
    site = read_site(Scope(pipeline, now(), days), databases_to_read(pipeline, database))
    page_count = write_site(site, out)
    if site.is_empty:
        print_error(f"ci-lib: the history has no run of the pipeline '{pipeline.name}', so the site is empty")
    click.echo(f"Wrote {plural(page_count, 'page')}. Open {out / 'index.html'}")
