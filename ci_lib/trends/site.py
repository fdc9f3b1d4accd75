"""Reads the whole history of a pipeline, and then writes its pages.

Nothing is written before all is read, so a database that fails leaves an earlier site as it was.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from ci_lib.config.model import Pipeline
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.report import rendering
from ci_lib.system import files
from ci_lib.trends import folder
from ci_lib.trends.benchmarks import BenchmarkTrends, read_benchmarks
from ci_lib.trends.builds import BuildTrends, read_costs
from ci_lib.trends.cards import Card, Growth
from ci_lib.trends.runs import RunTrends, read_runs
from ci_lib.trends.scope import Scope, in_utc
from ci_lib.trends.tests import TestTrends, read_tests

T = TypeVar("T")

_TEMPLATES = Path(__file__).with_name("templates")
_STYLE_SHEET = "trends.css"
# The first page comes last, so that it never links to a page that is not there yet.
_FIXED_PAGES = ("benchmarks.html", "tests.html", "builds.html", "runs.html", "nodes.html", "index.html")


class Grown(NamedTuple):
    """A size or a time that has grown, and the page that has its card."""

    subject: str
    page: str
    card: Card
    growth: Growth


@dataclass(frozen=True)
class Site:
    scope: Scope
    benchmarks: BenchmarkTrends
    tests: TestTrends
    builds: BuildTrends
    runs: RunTrends

    @property
    def is_empty(self) -> bool:
        return not (
            self.benchmarks.benchmarks or self.tests.is_recorded or self.can_have_grown or self.runs.is_recorded
        )

    @property
    def can_have_grown(self) -> bool:
        """Whether the history has any size or time."""
        return bool(self.builds.packages or self.builds.compile_times or self.tests.suites or self.runs.kinds)

    @property
    def grown(self) -> list[Grown]:
        """What has grown in the recent days, the most first."""
        groups = (
            ("Package", "builds.html", self.builds.packages),
            ("Compile time", "builds.html", self.builds.compile_times),
            ("Test suite", "tests.html", self.tests.suites),
            ("Time to a verdict", "runs.html", [kind.card for kind in self.runs.kinds]),
        )
        grown = []
        for subject, page, cards in groups:
            grown += [Grown(subject, page, card, card.growth) for card in cards if card.growth]
        return sorted(grown, key=lambda item: -item.growth.change.share)


class _Page(NamedTuple):
    name: str
    template: str
    variables: Mapping[str, object]


def databases_to_read(pipeline: Pipeline, url: str | None) -> list[Database]:
    """Return the database at `url`, or else `perf.database` and this machine's own.

    A missing login is an error, since a job that publishes the site would otherwise replace it with an empty one.
    """
    if url:
        return [Database(url)]
    if not pipeline.perf.database:
        return [default_database()]
    return [configured_database(pipeline.perf), default_database()]


def read_site(scope: Scope, databases: Sequence[Database]) -> Site:
    """Take each part from the first database that has any of it, so that no chart mixes a farm with a laptop."""

    def read_first(read: Callable[[Database, Scope], T | None]) -> T | None:
        parts = (read(database, scope) for database in databases)
        return next((part for part in parts if part is not None), None)

    return Site(
        scope,
        benchmarks=read_first(read_benchmarks) or BenchmarkTrends(),
        tests=read_first(read_tests) or TestTrends(),
        builds=read_first(read_costs) or BuildTrends(),
        runs=read_first(read_runs) or RunTrends(),
    )


def write_site(site: Site, out: Path) -> int:
    """Write the site into a folder, in place of any earlier one. Return the number of its pages."""
    pages = list(_pages_of(site))
    names = {_STYLE_SHEET, *(page.name for page in pages)}
    folder.require_free_names(out, sorted(names))

    files.write_text(out / _STYLE_SHEET, _style_sheet())
    shared = {"site": site, "days": site.scope.days, "written": in_utc(site.scope.now)}
    for page in pages:
        variables = {**shared, "page": page.name, **page.variables}
        files.write_text(out / page.name, rendering.render_page(page.template, variables, _TEMPLATES))
    folder.remove_stale_pages(out, names)
    return len(pages)


def _pages_of(site: Site) -> Iterator[_Page]:
    for benchmark in site.benchmarks.benchmarks:
        chart_pages = benchmark.chart_pages
        page_names = list(chart_pages)
        for name, results in chart_pages.items():
            yield _Page(name, "charts.html", {"benchmark": benchmark, "results": results, "pages": page_names})
        if benchmark.page not in chart_pages:
            yield _Page(benchmark.page, "results.html", {"benchmark": benchmark, "pages": page_names})
    for name in _FIXED_PAGES:
        yield _Page(name, name, {})


def _style_sheet() -> str:
    """Return the report's styles, followed by those that only the site needs."""
    parts = (rendering.TEMPLATES / "report.css", _TEMPLATES / _STYLE_SHEET)
    return "\n".join(["/* Written by ci-lib trends. */", *(part.read_text(encoding="utf-8") for part in parts)])
