"""A run as Markdown, short enough for a comment on a pull request.

Most functions here yield blocks: headings, paragraphs, lists and fenced code, which blank lines then set apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from ci_lib.perf.verdicts import describe_verdict
from ci_lib.report import builds, summary, test_text
from ci_lib.report.absent_tests import NOT_RUN
from ci_lib.report.benchmarks import case_counts, finding_lines
from ci_lib.report.bisect_commands import BisectCommands
from ci_lib.report.cases import Cases, MeasuredCase, UnmeasuredCase
from ci_lib.report.escaping import code_block, code_span, shortened, visible, web_link
from ci_lib.report.failure_history import FailureHistories, describe_history
from ci_lib.report.rerun import Rerun
from ci_lib.report.shards import WholeStage
from ci_lib.report.statuses import MARKS
from ci_lib.report.tests import Occurrence, TestDigest, TestList
from ci_lib.results.inherited import inherited_from
from ci_lib.results.run import RunResult, SickNode, StageResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import plural, short_commit

_MOST_DETAILED_FAILURES = 5
_MOST_LIST_ITEMS = 10
_MOST_TAIL_LINES = 15
_MOST_MESSAGE_LINES = 6

# These are in characters.
_LONGEST_NAME = 80
_LONGEST_DETAIL = 120
_LONGEST_CASE_TITLE = 160
_LONGEST_TAIL = 1500
_LONGEST_LINE = 200
_LONGEST_RUN_REASON = 2000

# These keep their meaning in a URL. Brackets and parentheses are not among them, since they could end the link.
_UNQUOTED_IN_LINKS = ":/%?=#@+,"


def summary_markdown(run: RunResult, cases: Cases, tests: TestDigest, test_rerun: Rerun, folder: Path) -> str:
    """Return the content of `summary.md`, for the run whose files are in `folder`."""
    histories = FailureHistories(run, folder)
    blocks = [
        *_opening(run),
        *map(code_block, builds.missed_tests_warning(run)),
        *_failures(run, tests, folder),
        *_failed_tests(tests, histories, test_rerun),
        *_publications(run),
        *_inherited_tests(tests.inherited, histories),
        *_excused_tests("Flaky tests", tests.flaky),
        *_excused_tests("Quarantined tests", tests.quarantined),
        *_tests_not_run(tests),
        *_lost_tests(run),
        *_selections(run),
        *_section("Sick nodes", [_sick_node_item(sick_node) for sick_node in run.sick_nodes]),
        *_benchmarks(cases),
        *_bisect_of_regression(run, folder),
        *_section("Open on the main branch", [code_span(line) for line in finding_lines(run.findings)]),
    ]
    return "\n\n".join(blocks) + "\n"


def _opening(run: RunResult) -> Iterator[str]:
    heading = f"## {MARKS[run.status]} {summary.headline(run)}"
    if run.pipeline:
        heading += f": {_name(run.pipeline)}"
    if blame := summary.blame(run):
        heading += f" · {blame}"
    yield heading
    if run.reason:
        yield code_block(shortened(run.reason, _LONGEST_RUN_REASON))
    yield " · ".join(_facts(run))
    if run.selected:
        part = "some tests of " if run.tests_narrowed else ""
        yield f"Only {part}{_names(run.selected)} and what that needs were asked for."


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
        yield _name(short_commit(run.commit))
    build_url = web_link(run.url)
    if build_url:
        yield f"[build]({quote(build_url, safe=_UNQUOTED_IN_LINKS)})"
    trends_url = web_link(run.trends_url)
    if trends_url:
        yield f"[trends]({quote(trends_url, safe=_UNQUOTED_IN_LINKS)})"


def _failures(run: RunResult, tests: TestDigest, folder: Path) -> Iterator[str]:
    failures = summary.failures(summary.shown_stages(run))
    for failure in failures[:_MOST_DETAILED_FAILURES]:
        yield from _failure_in_detail(run, failure, tests, folder)
    other_failures = failures[_MOST_DETAILED_FAILURES:]
    items = [f"{_name(failure.id)}: {failure.stage.status}" for failure in other_failures]
    yield from _section("More failures", items)


def _failure_in_detail(run: RunResult, failure: WholeStage, tests: TestDigest, folder: Path) -> Iterator[str]:
    heading = f"### {_name(failure.id)}: {failure.stage.status}"
    if failure.stage.allow_failure:
        heading += " (allowed to fail)"
    yield heading
    if failure.stage.reason:
        yield code_span(failure.stage.reason)
    if failure.shards:
        items = [f"{_name(shard_id)}: {code_span(shard.reason)}" for shard_id, shard in failure.shards.items()]
        yield _bullet_list(items, len(items))

    # The rest is about the first shard that failed.
    stage_id, stage = next(iter(failure.parts.items()))
    if stage.tail and not tests.explains(failure):
        yield _tail(stage)
    if summary.is_replayable(stage):
        yield "To run it again, with `--shell` for a prompt:"
        yield code_block(summary.replay_command(run, folder, stage_id))


def _tail(stage: StageResult) -> str:
    last_lines = visible(stage.tail).splitlines()[-_MOST_TAIL_LINES:]
    tail = "\n".join(last_lines)
    return code_block(tail[-_LONGEST_TAIL:])


def _failed_tests(tests: TestDigest, histories: FailureHistories, rerun: Rerun) -> Iterator[str]:
    failed = tests.failed.first(_MOST_DETAILED_FAILURES)
    for group in failed.shown_groups:
        yield f"### {plural(group.total, 'test')} failed in {_names(group.cell_ids)}"
        for first, *_ in group.tests:
            yield from _failed_test(first, histories, rerun)
    left_out = failed.total - failed.shown_count
    if left_out:
        yield f"Not shown here: {plural(left_out, 'more failed test')}. See the report."
    yield from _section("Results that could not be read", [code_span(problem) for problem in tests.problems])


def _failed_test(occurrence: Occurrence, histories: FailureHistories, rerun: Rerun) -> Iterator[str]:
    test = occurrence.result
    heading = f"#### {code_span(occurrence.name(_LONGEST_CASE_TITLE))}"
    attempts = test_text.describe_attempts(test)
    yield f"{heading} · {code_span(attempts)}" if attempts else heading
    message_lines = test_text.first_lines(test.message, _MOST_MESSAGE_LINES, _LONGEST_LINE)
    if message_lines:
        yield code_block("\n".join(message_lines))
    output_lines = test_text.last_lines(test.output, _MOST_TAIL_LINES, _LONGEST_LINE)
    if output_lines:
        yield "Its output:"
        yield code_block("\n".join(output_lines))
    if test.why:
        yield f"Why it ran: {code_span(test_text.on_one_line(test.why))}"
    if test.on_base:
        yield f"Not inherited: {code_span(test.on_base, test_text.LONGEST_ON_BASE)}"
    if history := histories.of(occurrence):
        yield f"History: {code_span(describe_history(history))}"
    yield "To run it again:"
    yield code_block(rerun.test_command(occurrence.stage_id, test))
    if command := histories.bisect_command(occurrence):
        yield "To find the commit that broke it:"
        yield code_block(command)


def _excused_tests(title: str, tests: TestList) -> Iterator[str]:
    items = []
    for group in tests.first(_MOST_LIST_ITEMS).groups:
        for first, *_ in group.tests:
            items.append(_test_item(first, group.cell_ids))
    yield from _section(title, items, total=tests.total)


def _inherited_tests(tests: TestList, histories: FailureHistories) -> Iterator[str]:
    items = []
    base = None
    for group in tests.first(_MOST_LIST_ITEMS).groups:
        for first, *_ in group.tests:
            base = first.result.base
            item = _test_item(first, group.cell_ids)
            if history := histories.of(first):
                item += f" · {code_span(describe_history(history))}"
            items.append(item)
    yield from _section(f"Failures {inherited_from(base)}", items, total=tests.total)


def _test_item(test: Occurrence, cell_ids: Iterable[str]) -> str:
    item = f"{code_span(test.name(_LONGEST_CASE_TITLE))} in {_names(cell_ids)}"
    message = test_text.on_one_line(test.result.message)
    return f"{item}: {code_span(message)}" if message else item


def _tests_not_run(tests: TestDigest) -> Iterator[str]:
    items = []
    for absence in tests.absences:
        if absence.kind == NOT_RUN:
            example = _test_name(next(iter(absence.examples)))
            others = f" and {absence.count - 1:,} more" if absence.count > 1 else ""
            items.append(f"{example}{others} in {_names(absence.cell_ids)}: {code_span(absence.reason)}")
    yield from _section("Tests that did not run", items)


def _lost_tests(run: RunResult) -> Iterator[str]:
    items = [f"{_test_name(test.id)} in {_name(test.stage)}: {test.now}" for test in run.lost_tests[:_MOST_LIST_ITEMS]]
    yield from _section("Tests that ran on the main branch, but not here", items, total=run.lost_test_count)


def _publications(run: RunResult) -> Iterator[str]:
    items = []
    for publication in summary.publications(run).values():
        items.append(f"{code_span(publication.summary)} · for apt: {code_span(publication.sources_url)}")
    yield from _section("Published", items)


def _selections(run: RunResult) -> Iterator[str]:
    items = [
        f"{_name(stage_id)}: {code_span(builds.describe_selection(stage.selection))}"
        for stage_id, stage in run.stages.items()
        if stage.selection
    ]
    yield from _section("What the change reached", items)


def _test_name(test_id: str) -> str:
    return code_span(test_text.name_of(test_id, _LONGEST_CASE_TITLE))


def _names(stage_ids: Iterable[str]) -> str:
    return code_span(summary.name_some_stages(stage_ids))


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


def _bisect_of_regression(run: RunResult, folder: Path) -> Iterator[str]:
    if command := BisectCommands(run, folder).for_worst_regression():
        yield "To find the commit behind the worst regression:"
        yield code_block(command)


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
