"""A run as Markdown, short enough for a comment on a pull request.

Most functions here yield blocks: headings, paragraphs, lists and fenced code, which blank lines then set apart.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from ci_lib.perf.verdicts import describe_verdict
from ci_lib.report import summary
from ci_lib.report.benchmarks import case_counts, finding_lines
from ci_lib.report.cases import Cases, MeasuredCase, UnmeasuredCase
from ci_lib.report.escaping import code_block, code_span, shortened, visible, web_link
from ci_lib.results.run import RunResult, SickNode, StageResult
from ci_lib.system.cancellation import format_seconds

_MOST_DETAILED_FAILURES = 5
_MOST_LIST_ITEMS = 10
_MOST_TAIL_LINES = 15

# These are in characters.
_LONGEST_NAME = 80
_LONGEST_DETAIL = 120
_LONGEST_CASE_TITLE = 160
_LONGEST_TAIL = 1500
_LONGEST_RUN_REASON = 2000

# These keep their meaning in a URL. Brackets and parentheses are not among them, since they could end the link.
_UNQUOTED_IN_LINKS = ":/%?=#@+,"


def summary_markdown(run: RunResult, cases: Cases, folder: Path) -> str:
    """Return the content of `summary.md`, for the run whose files are in `folder`."""
    blocks = [
        *_opening(run),
        *_failures(run, folder),
        *_section("Sick nodes", [_sick_node_item(sick_node) for sick_node in run.sick_nodes]),
        *_benchmarks(cases),
        *_section("Open on the main branch", [code_span(line) for line in finding_lines(run.findings)]),
    ]
    return "\n\n".join(blocks) + "\n"


def _opening(run: RunResult) -> Iterator[str]:
    heading = f"## {summary.MARKS[run.status]} {summary.headline(run)}"
    if run.pipeline:
        heading += f": {_name(run.pipeline)}"
    yield heading
    if run.reason:
        yield code_block(shortened(run.reason, _LONGEST_RUN_REASON))
    yield " · ".join(_facts(run))
    if run.selected:
        selected_stages = code_span(summary.name_some_stages(run.selected))
        yield f"Only {selected_stages} and what that needs were asked for."


def _facts(run: RunResult) -> Iterator[str]:
    """Yield the short phrases of the line below the heading."""
    status_counts = summary.describe_status_counts(run)
    if status_counts:
        yield f"{status_counts} in {format_seconds(run.seconds)}"
    else:
        yield "No stage ran"
    for highlight in summary.highlights(run):
        yield highlight.text
    tag_or_branch = run.tag or run.branch
    if tag_or_branch:
        yield _name(tag_or_branch)
    if run.commit:
        yield _name(summary.short_commit(run.commit))
    build_url = web_link(run.url)
    if build_url:
        yield f"[build]({quote(build_url, safe=_UNQUOTED_IN_LINKS)})"


def _failures(run: RunResult, folder: Path) -> Iterator[str]:
    failures = summary.failures(run.stages)
    for stage_id, stage in failures[:_MOST_DETAILED_FAILURES]:
        yield from _failure_in_detail(stage_id, stage, summary.replay_command(run, folder, stage_id))
    other_failures = failures[_MOST_DETAILED_FAILURES:]
    items = [f"{_name(stage_id)}: {stage.status}" for stage_id, stage in other_failures]
    yield from _section("More failures", items)


def _failure_in_detail(stage_id: str, stage: StageResult, replay_command: str) -> Iterator[str]:
    heading = f"### {_name(stage_id)}: {stage.status}"
    if stage.allow_failure:
        heading += " (allowed to fail)"
    yield heading
    if stage.reason:
        yield code_span(stage.reason)
    if stage.tests and stage.tests.failures:
        test_names = [code_span(name, _LONGEST_DETAIL) for name in stage.tests.failures]
        yield _bullet_list(test_names, total=stage.tests.failed)
    if stage.tail:
        last_lines = visible(stage.tail).splitlines()[-_MOST_TAIL_LINES:]
        tail = "\n".join(last_lines)
        yield code_block(tail[-_LONGEST_TAIL:])
    if summary.is_replayable(stage):
        yield "To run it again, with `--shell` for a prompt:"
        yield code_block(replay_command)


def _sick_node_item(sick_node: SickNode) -> str:
    return f"{_name(sick_node.node)} at {_name(sick_node.stage)}: {code_span(sick_node.reason)}"


def _benchmarks(cases: Cases) -> Iterator[str]:
    totals = []
    for benchmark in cases.benchmarks:
        totals.append(f"{_title_in_stage(benchmark.name, benchmark.stage)}: {case_counts(benchmark.result)}")
    yield from _section("Benchmarks", totals)

    # There may be thousands of cases, so only those that will be shown are formatted.
    changes = [_change_item(case) for case in cases.changed[:_MOST_LIST_ITEMS]]
    yield from _section("Changes, worst first", changes, total=len(cases.changed))
    for kind, unmeasured in cases.unmeasured.items():
        items = [_unmeasured_item(case) for case in unmeasured[:_MOST_LIST_ITEMS]]
        yield from _section(f"{kind.capitalize()} cases", items, total=len(unmeasured))


def _change_item(case: MeasuredCase) -> str:
    measurement = case.measurement
    details = code_span(f"{case.value}, {describe_verdict(measurement)}", _LONGEST_DETAIL)
    return f"**{measurement.status}** {_title_in_stage(measurement.title, case.stage)}: {details}"


def _unmeasured_item(case: UnmeasuredCase) -> str:
    return f"{_title_in_stage(case.title, case.stage)}: {code_span(case.reason, _LONGEST_DETAIL)}"


def _title_in_stage(title: str, stage_id: str) -> str:
    return f"{code_span(title, _LONGEST_CASE_TITLE)} in {_name(stage_id)}"


def _name(name: str) -> str:
    return code_span(name, _LONGEST_NAME)


def _section(title: str, items: Sequence[str], total: int = 0) -> Iterator[str]:
    """Yield a heading and a list, or nothing if there are no items."""
    if items:
        yield f"### {title}"
        yield _bullet_list(items, total)


def _bullet_list(items: Sequence[str], total: int) -> str:
    """Return a list of the first items, which ends by counting the rest. `total` matters if `items` is already cut."""
    lines = [f"- {item}" for item in items[:_MOST_LIST_ITEMS]]
    left_out = max(total, len(items)) - len(lines)
    if left_out > 0:
        lines.append(f"- and {left_out:,} more")
    return "\n".join(lines)
