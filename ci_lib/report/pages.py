"""Writes a run's report: pages that need nothing that Jenkins' Content-Security-Policy blocks, and a summary."""

import shlex
from collections.abc import Iterator, Sized
from datetime import timezone
from functools import cache, partial
from pathlib import Path

import jinja2

from ci_lib.perf import verdicts
from ci_lib.report import escaping, summary
from ci_lib.report.benchmarks import counts
from ci_lib.report.cases import gather_cases
from ci_lib.report.graph import draw_graph
from ci_lib.report.markdown import summary_markdown
from ci_lib.report.plots import draw_plot
from ci_lib.report.summary import description
from ci_lib.report.timeline import Row, draw_timeline
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system import files
from ci_lib.system.cancellation import format_seconds

__all__ = ["description", "write_report"]

# A template is compiled when it is first included, so a run pays only for the sections that it has.
_TEMPLATES = Path(__file__).with_name("templates")
# On the first page. The others have the rest.
_MOST_STAGES, _MOST_FAILURES, _MOST_CASES = 40, 10, 12


def write_report(run: RunResult, baseline: Baseline, folder: Path) -> None:
    """Write `report/` in the run's folder. Logs and artifacts are linked to, and need not be there."""
    stages = summary.shown_stages(run)
    cases, timeline, failures = gather_cases(stages, baseline), draw_timeline(run, stages), summary.failures(stages)
    rows = timeline.notable(_MOST_STAGES)
    lists: list[Sized] = [cases.benchmarks, [*cases.changed, *cases.steady], *cases.gaps.values(), run.findings]
    wanted = {
        "index.html": True,
        "stages.html": len(stages) > _MOST_STAGES or len(failures) > _MOST_FAILURES,
        "benchmarks.html": any(len(each) > _MOST_CASES for each in lists),
    }
    context = {
        "run": run,
        "headline": summary.headline(run),
        "culprits": summary.culprits(run),
        "highlights": summary.highlights(run),
        "facts": list(_facts(run)),
        "tally": summary.tally(stages.values()),
        "failures": failures,
        "replay": partial(summary.replay_command, run, folder),
        "graph": draw_graph(stages),
        "timeline": timeline,
        "rows": rows,
        "anchors": _anchors(timeline.rows, rows, failures),
        "cases": cases,
        "problem": baseline.problem,
        "findings": sorted(run.findings, key=lambda each: -each.slowdown),
        "wanted": wanted,
    }
    report = folder / "report"
    for name, is_wanted in wanted.items():
        if is_wanted:
            files.write_text(report / name, _environment().get_template(name).render(context))
        else:
            (report / name).unlink(missing_ok=True)
    files.write_text(report / "report.css", (_TEMPLATES / "report.css").read_text(encoding="utf-8"))
    files.write_text(report / "summary.md", summary_markdown(run, cases, folder))


def _anchors(everything: list[Row], listed: list[Row], failures: list[tuple[str, StageResult]]) -> dict[str, str]:
    """Where the report says most about each stage."""
    return {
        **{row.id: f"stages.html#stage-{row.number}" for row in everything},
        **{row.id: f"#stage-{row.number}" for row in listed},
        **{id_: f"#failure-{number}" for number, (id_, _) in enumerate(failures[:_MOST_FAILURES], 1)},
    }


def _facts(run: RunResult) -> Iterator[tuple[str, str]]:
    facts = {
        "Pull request": run.pull_request and f"#{run.pull_request}" + " from a fork" * run.fork,
        "Branch": run.branch,
        "Tag": run.tag,
        "Commit": run.commit and run.commit[:10] + " with edits" * run.edited,
        "Merged with": run.base and run.base[:10],
        "Trigger": run.trigger,
        "Started": run.started and f"{run.started.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC",
        "Took": format_seconds(run.seconds),
        "Parameters": " ".join(f"{name}={_spelt(value)}" for name, value in run.parameters.items()),
    }
    yield from ((name, escaping.shortened(value, 500)) for name, value in facts.items() if value)


def _spelt(value: bool | str) -> str:
    return shlex.quote(value) if isinstance(value, str) else str(value).lower()


def _shown(value: object) -> object:
    """Every value passes here before it is escaped."""
    return escaping.visible(value) if isinstance(value, str) else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # it costs more than it saves in a template that is used once
    )
    environment.globals.update(
        marks=summary.MARKS, plot_of=draw_plot, most_failures=_MOST_FAILURES, most_cases=_MOST_CASES
    )
    environment.filters.update(
        change=verdicts.change,
        counts=counts,
        duration=format_seconds,
        file_link=escaping.file_link,
        plural=summary.plural,
        quantity=verdicts.quantity,
        shortened=escaping.shortened,
        some=summary.abbreviate_list,
        verdict=verdicts.verdict,
        web_link=escaping.web_link,
    )
    environment.tests.update(replayable=summary.is_replayable)
    return environment
