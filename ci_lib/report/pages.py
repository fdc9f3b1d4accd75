"""Writes a run's report: pages that need nothing that Jenkins' Content-Security-Policy blocks, and a summary."""

import shlex
from collections.abc import Iterator
from datetime import timezone
from functools import partial
from pathlib import Path

from ci_lib.report import summary
from ci_lib.report.benchmarks import worst_findings_first
from ci_lib.report.cases import Cases, gather_cases
from ci_lib.report.escaping import shortened
from ci_lib.report.graph import draw_graph
from ci_lib.report.markdown import summary_markdown
from ci_lib.report.rendering import TEMPLATES, render_page
from ci_lib.report.timeline import Row, draw_timeline
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult
from ci_lib.system import files
from ci_lib.system.cancellation import format_seconds

# The first page shows this many. The other two pages exist only when there are more.
_MOST_STAGES = 40
_MOST_FAILURES = 10
_MOST_CASES = 12

_LONGEST_FACT = 500


def write_report(run: RunResult, baseline: Baseline, folder: Path) -> None:
    """Write `report/` in the run's folder. Logs and artifacts are linked to, and need not be there."""
    stages = summary.shown_stages(run)
    failures = summary.failures(stages)
    cases = gather_cases(stages, baseline)
    timeline = draw_timeline(run, stages)
    first_page_rows = timeline.notable_rows(_MOST_STAGES)
    has_stages_page = len(stages) > _MOST_STAGES or len(failures) > _MOST_FAILURES
    has_benchmarks_page = _longest_list_of_results(run, cases) > _MOST_CASES

    variables = {
        "run": run,
        "headline": summary.headline(run),
        "culprits": summary.culprits(run),
        "highlights": summary.highlights(run),
        "facts": _facts(run),
        "status_counts": summary.count_statuses(stages.values()),
        "failures": failures,
        "replay_command": partial(summary.replay_command, run, folder),
        "graph": draw_graph(stages),
        "timeline": timeline,
        "first_page_rows": first_page_rows,
        "stage_links": _stage_links(timeline.rows, first_page_rows, failures),
        "cases": cases,
        "history_problem": baseline.problem,
        "findings": worst_findings_first(run.findings),
        "has_stages_page": has_stages_page,
        "has_benchmarks_page": has_benchmarks_page,
        "most_failures": _MOST_FAILURES,
        "most_cases": _MOST_CASES,
    }
    pages = {"index.html": True, "stages.html": has_stages_page, "benchmarks.html": has_benchmarks_page}
    report_folder = folder / "report"
    for name, is_needed in pages.items():
        if is_needed:
            files.write_text(report_folder / name, render_page(name, variables))
        else:
            # The folder may hold this page from a previous report.
            (report_folder / name).unlink(missing_ok=True)
    style_sheet = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    files.write_text(report_folder / "report.css", style_sheet)
    files.write_text(report_folder / "summary.md", summary_markdown(run, cases, folder))


def _longest_list_of_results(run: RunResult, cases: Cases) -> int:
    """Return the length of the longest among the lists that the first page cuts short."""
    lengths = [len(cases.benchmarks), len(cases.changed) + len(cases.steady), len(run.findings)]
    lengths += [len(unmeasured) for unmeasured in cases.unmeasured.values()]
    return max(lengths)


def _stage_links(all_rows: list[Row], first_page_rows: list[Row], failures: list[summary.Failure]) -> dict[str, str]:
    """Return for each stage the link from the first page to where the report says most about it."""
    links = {}
    # Each loop replaces links of the one before with better ones.
    for row in all_rows:
        links[row.id] = f"stages.html#stage-{row.number}"
    for row in first_page_rows:
        links[row.id] = f"#stage-{row.number}"
    for number, failure in enumerate(failures[:_MOST_FAILURES], start=1):
        links[failure.id] = f"#failure-{number}"
    return links


def _facts(run: RunResult) -> list[tuple[str, str]]:
    """Return the names and values that the head of the first page lists."""
    return [(name, shortened(value, _LONGEST_FACT)) for name, value in _unabridged_facts(run)]


def _unabridged_facts(run: RunResult) -> Iterator[tuple[str, str]]:
    if run.pull_request:
        origin = " from a fork" if run.fork else ""
        yield "Pull request", f"#{run.pull_request}{origin}"
    if run.branch:
        yield "Branch", run.branch
    if run.tag:
        yield "Tag", run.tag
    if run.commit:
        edits = " with edits" if run.edited else ""
        yield "Commit", summary.short_commit(run.commit) + edits
    if run.base:
        yield "Merged with", summary.short_commit(run.base)
    if run.trigger:
        yield "Trigger", run.trigger
    if run.started:
        started_utc = run.started.astimezone(timezone.utc)
        yield "Started", f"{started_utc:%Y-%m-%d %H:%M} UTC"
    yield "Took", format_seconds(run.seconds)
    if run.parameters:
        assignments = [f"{name}={_as_typed_in_a_shell(value)}" for name, value in run.parameters.items()]
        yield "Parameters", " ".join(assignments)


def _as_typed_in_a_shell(value: bool | str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return shlex.quote(value)
