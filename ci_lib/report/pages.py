"""Writes a run's report: pages that need nothing that Jenkins' Content-Security-Policy blocks, and a summary."""

import shlex
from collections.abc import Iterator
from datetime import timezone
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ci_lib.report import builds, summary
from ci_lib.report.benchmarks import worst_findings_first
from ci_lib.report.bisect_commands import BisectCommands
from ci_lib.report.cases import Cases, gather_cases
from ci_lib.report.escaping import shortened
from ci_lib.report.failure_history import FailureHistories
from ci_lib.report.graph import draw_graph
from ci_lib.report.markdown import summary_markdown
from ci_lib.report.rendering import TEMPLATES, render_page
from ci_lib.report.rerun import Rerun, rerun_of_tests
from ci_lib.report.shards import WholeStage, sum_of_tests
from ci_lib.report.tests import TestDigest, TestList, gather_tests
from ci_lib.report.timeline import Row, draw_timeline, with_shards
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, TestCounts
from ci_lib.system import files
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import short_commit

# The first page shows this many. The other pages exist only when there are more.
_MOST_STAGES = 40
_MOST_FAILURES = 10
_MOST_FAILED_SHARDS = 3
_MOST_CASES = 12

_LONGEST_FACT = 500


class _ListLimits(NamedTuple):
    """How many tests of one status a page shows, and how many characters of output they have between them."""

    tests: int
    output: int

    def output_of_each(self, test_list: TestList) -> int:
        shown_count = min(test_list.shown_count, self.tests)
        return self.output // max(shown_count, 1)


class _PageLimits(NamedTuple):
    failed: _ListLimits
    # These hold for the inherited failures, and again for the flaky and for the quarantined tests.
    excused: _ListLimits
    # The length of each list that has only a line for an entry.
    lines: int


_FIRST_PAGE_LIMITS = _PageLimits(failed=_ListLimits(20, 66_000), excused=_ListLimits(10, 15_000), lines=10)
_TESTS_PAGE_LIMITS = _PageLimits(failed=_ListLimits(200, 660_000), excused=_ListLimits(100, 200_000), lines=200)


def write_report(run: RunResult, baseline: Baseline, folder: Path, rerun: Rerun | None = None) -> None:
    """Write `report/` in the run's folder. Logs and artifacts are linked to, and need not be there.

    `rerun` has the command that started the run, if one did.
    """
    stages = summary.shown_stages(run)
    failures = summary.failures(stages)
    cases = gather_cases(stages, baseline)
    timeline = draw_timeline(run, stages)
    first_page_rows = timeline.notable_rows(_MOST_STAGES)
    tests = gather_tests(stages, folder, _TESTS_PAGE_LIMITS.failed.tests)
    test_rerun = rerun_of_tests(run, folder, rerun)
    has_stages_page = _needs_stages_page(timeline.rows, failures)
    has_tests_page = _needs_tests_page(run, tests)
    has_benchmarks_page = _longest_list_of_results(run, cases) > _MOST_CASES

    variables = {
        "run": run,
        "headline": summary.headline(run),
        "culprits": summary.culprits(run),
        "highlights": summary.highlights(run),
        "facts": _facts(run),
        "status_counts": summary.status_counts(run),
        "failures": failures,
        "publications": summary.publications(run),
        "replay_command": partial(summary.replay_command, run, folder),
        "tests": tests,
        "test_totals": sum_of_tests(stages.values()) or TestCounts(),
        "test_rerun": test_rerun,
        "histories": FailureHistories(run, folder),
        "builds": builds,
        "build_stages": [(stage_id, stage) for stage_id, stage in stages.items() if builds.has_compiled(stage)],
        "package_rows": builds.package_rows(stages),
        "graph": draw_graph(stages),
        "timeline": timeline,
        "first_page_rows": first_page_rows,
        "stage_links": _stage_links(timeline.rows, first_page_rows, failures),
        "cases": cases,
        "regression_bisect_command": BisectCommands(run, folder).for_worst_regression(),
        "history_problem": baseline.problem,
        "findings": worst_findings_first(run.findings),
        "has_stages_page": has_stages_page,
        "has_benchmarks_page": has_benchmarks_page,
        "has_tests_page": has_tests_page,
        "most_failures": _MOST_FAILURES,
        "most_failed_shards": _MOST_FAILED_SHARDS,
        "most_cases": _MOST_CASES,
        "first_page_limits": _FIRST_PAGE_LIMITS,
        "tests_page_limits": _TESTS_PAGE_LIMITS,
    }
    pages = {
        "index.html": True,
        "stages.html": has_stages_page,
        "benchmarks.html": has_benchmarks_page,
        "tests.html": has_tests_page,
    }
    report_folder = folder / "report"
    for name, is_needed in pages.items():
        if is_needed:
            files.write_text(report_folder / name, render_page(name, variables))
        else:
            # The folder may hold this page from a previous report.
            (report_folder / name).unlink(missing_ok=True)
    style_sheet = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    files.write_text(report_folder / "report.css", style_sheet)
    files.write_text(report_folder / "summary.md", summary_markdown(run, cases, tests, test_rerun, folder))


def _needs_stages_page(rows: list[Row], failures: list[WholeStage]) -> bool:
    if len(with_shards(rows)) > _MOST_STAGES or len(failures) > _MOST_FAILURES:
        return True
    return any(len(failure.shards) > _MOST_FAILED_SHARDS for failure in failures)


def _needs_tests_page(run: RunResult, tests: TestDigest) -> bool:
    """Return whether the first page has to cut a list of tests, or a test's output."""
    limits = _FIRST_PAGE_LIMITS
    if max(len(tests.absences), len(tests.reasons_to_run), len(run.lost_tests)) > limits.lines:
        return True
    lists = [(tests.failed, limits.failed)]
    lists += [(test_list, limits.excused) for test_list in (tests.inherited, tests.flaky, tests.quarantined)]
    for test_list, share in lists:
        if test_list.total > share.tests or test_list.longest_output > share.output_of_each(test_list):
            return True
    return False


def _longest_list_of_results(run: RunResult, cases: Cases) -> int:
    """Return the length of the longest among the lists that the first page cuts short."""
    lengths = [len(cases.benchmarks), len(cases.changed) + len(cases.steady), len(run.findings)]
    lengths += [len(unmeasured) for unmeasured in cases.unmeasured.values()]
    return max(lengths)


def _stage_links(all_rows: list[Row], first_page_rows: list[Row], failures: list[WholeStage]) -> dict[str, str]:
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
        yield "Commit", short_commit(run.commit) + edits
    if run.base:
        yield "Merged with", short_commit(run.base)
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
