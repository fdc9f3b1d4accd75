"""The summary that ends a run, as plain text for a terminal or for Jenkins' console."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from ci_lib.report import builds, summary, test_text
from ci_lib.report.benchmarks import benchmark_lines, open_finding_lines
from ci_lib.report.bisect_commands import BisectCommands
from ci_lib.report.escaping import shortened, visible
from ci_lib.report.failure_history import FailureHistories, describe_history
from ci_lib.report.rerun import Rerun, parameter_flags, rerun_of_tests
from ci_lib.report.shards import whole_stages
from ci_lib.report.statuses import shown_status
from ci_lib.report.tests import Occurrence, TestDigest, TestList, gather_tests
from ci_lib.report.text import EMPTY_CELL, table
from ci_lib.results.inherited import inherited_from
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import plural

# The first line about each failed test starts with this.
FAILED_TEST_MARK = "  FAILED"

_MOST_FAILED_TESTS = 10
_MOST_OTHER_TESTS = 5
_MOST_MESSAGE_LINES = 6
_MOST_OUTPUT_LINES = 10
# These are in characters.
_LONGEST_LINE = 300
_LONGEST_ID = 160
_LONGEST_REASON = 2000

# The lines about a test are indented, so that nothing which it printed can pass for a line of the summary.
_INDENT = "    "
_OUTPUT_MARGIN = f"{_INDENT}| "


def summary_lines(run: RunResult, folder: Path, rerun: Rerun | None = None) -> Iterator[str]:
    """Yield what is printed at the end of a run, whose files are in `folder`.

    `rerun` has the command that started the run, if one did.
    """
    rerun = rerun or Rerun(["ci-lib", "run", *parameter_flags(run.parameters)])
    test_rerun = rerun_of_tests(run, folder, rerun)
    stages = summary.shown_stages(run)
    tests = gather_tests(_stages_with_test_failures(stages), folder, _MOST_FAILED_TESTS)
    histories = FailureHistories(run, folder)

    yield from _stage_table(stages)
    yield from _publications(run)
    yield from _benchmark_sections(stages)
    yield from open_finding_lines(run.findings)
    for sick_node in run.sick_nodes:
        yield f"Sick node {sick_node.node} (at {sick_node.stage}): {sick_node.reason}"
    yield from _lost_tests(run)
    yield from _excused_tests("Quarantined", tests.quarantined)
    yield from _excused_tests("Flaky", tests.flaky)
    yield from _inherited_tests(tests.inherited, histories)
    yield from _failed_tests(tests.failed, histories, test_rerun)
    yield ""
    for problem in tests.problems[:_MOST_OTHER_TESTS]:
        yield f"Warning: {problem}"
    yield from map(visible, builds.missed_tests_warning(run))
    yield _verdict_line(run)
    yield from _report_locations(run)
    yield from _command_for_failed_tests(tests, test_rerun)
    if command := BisectCommands(run, folder).for_worst_regression():
        yield f"To find the commit behind the worst regression: {command}"
    yield from _commands_for_failures(stages, rerun.for_stages_of(run), run.url)


def _stages_with_test_failures(stages: summary.Stages) -> summary.Stages:
    """Return the stages in which a test failed at least once. The files of the others need not be read."""
    chosen_stages = {}
    for stage_id, stage in stages.items():
        tests = stage.tests
        if tests and (tests.failed or tests.inherited or tests.flaky or tests.quarantined):
            chosen_stages[stage_id] = stage
    return chosen_stages


def _stage_table(stages: summary.Stages) -> list[str]:
    if not stages:
        return []
    rows = [("STAGE", "STATUS", "TIME", "DETAILS")]
    for whole in whole_stages(stages):
        rows.append(_stage_row(whole.id, whole.stage))
        rows += [_stage_row(f"  {shard_id}", shard) for shard_id, shard in whole.shards.items()]
    return table(rows)


def _stage_row(label: str, stage: StageResult) -> tuple[str, str, str, str]:
    duration = format_seconds(stage.seconds) if stage.started else EMPTY_CELL
    return label, shown_status(stage), duration, _stage_details(stage)


def _stage_details(stage: StageResult) -> str:
    reason_on_one_line = " ".join(stage.reason.split())
    parts = [shortened(visible(reason_on_one_line), _LONGEST_REASON)]
    if stage.allow_failure and stage.status.is_bad:
        parts.append("allowed to fail")
    parts.append(summary.describe_tests(stage))
    if stage.selection:
        parts.append(visible(builds.describe_selection(stage.selection)))
    if stage.packages:
        # A cached stage has its packages without having made them.
        verb = "made" if stage.status is Status.PASSED else "has"
        parts.append(f"{verb} {', '.join(stage.packages)}")
    parts.append(summary.describe_compiler_cache(stage))
    return "; ".join(part for part in parts if part)


def _publications(run: RunResult) -> Iterator[str]:
    for stage_id, publication in summary.publications(run).items():
        yield ""
        yield f"Publication of {stage_id}, to {publication.target}:"
        for line in publication.lines():
            yield f"  {visible(line)}"


def _benchmark_sections(stages: summary.Stages) -> Iterator[str]:
    for stage_id, stage in stages.items():
        if stage.benchmarks:
            yield ""
            yield f"Benchmarks of {stage_id}, on {stage.gpu_model}:"
            yield from benchmark_lines(stage.benchmarks)


def _lost_tests(run: RunResult) -> Iterator[str]:
    if not run.lost_tests:
        return
    shown_tests = run.lost_tests[:_MOST_OTHER_TESTS]
    yield ""
    yield "Tests that ran on the main branch, but not here:"
    for test in shown_tests:
        yield f"  {test_text.name_of(test.id, _LONGEST_ID)} ({test.now} in {test.stage})"
    yield from _rest(run.lost_test_count - len(shown_tests))


def _excused_tests(title: str, all_tests: TestList) -> Iterator[str]:
    tests = all_tests.first(_MOST_OTHER_TESTS)
    for group in tests.shown_groups:
        yield ""
        yield f"{title} in {summary.name_some_stages(group.cell_ids)}:"
        for first, *_ in group.tests:
            yield _name_and_message(first)
    yield from _rest(tests.total - tests.shown_count)


def _inherited_tests(all_tests: TestList, histories: FailureHistories) -> Iterator[str]:
    tests = all_tests.first(_MOST_OTHER_TESTS)
    for group in tests.shown_groups:
        base = group.tests[0][0].result.base
        yield ""
        yield f"{plural(group.total, 'failure')} {inherited_from(base)} in {summary.name_some_stages(group.cell_ids)}:"
        for first, *_ in group.tests:
            yield _name_and_message(first)
            if history := histories.of(first):
                yield f"{_INDENT}History: {test_text.on_one_line(describe_history(history))}"
            if command := histories.bisect_command(first):
                yield f"{_INDENT}To find the commit that broke it: {command}"
    yield from _rest(tests.total - tests.shown_count)


def _name_and_message(test: Occurrence) -> str:
    name = test.name(_LONGEST_ID)
    message = test_text.on_one_line(test.result.message)
    return f"  {name}: {message}" if message else f"  {name}"


def _failed_tests(tests: TestList, histories: FailureHistories, rerun: Rerun) -> Iterator[str]:
    for group in tests.shown_groups:
        yield ""
        yield f"{plural(group.total, 'test')} failed in {summary.name_some_stages(group.cell_ids)}:"
        for first, *_ in group.tests:
            yield ""
            yield from _failed_test(first, histories, rerun)
    left_out = tests.total - tests.shown_count
    if left_out:
        yield ""
        yield f"Not shown here: {plural(left_out, 'more failed test')}. See the report."


def _failed_test(occurrence: Occurrence, histories: FailureHistories, rerun: Rerun) -> Iterator[str]:
    test = occurrence.result
    heading = f"{FAILED_TEST_MARK} {occurrence.name(_LONGEST_ID)}"
    attempts = test_text.describe_attempts(test)
    yield f"{heading} ({attempts})" if attempts else heading
    for line in test_text.first_lines(test.message, _MOST_MESSAGE_LINES, _LONGEST_LINE):
        yield _INDENT + line
    for line in test_text.last_lines(test.output, _MOST_OUTPUT_LINES, _LONGEST_LINE):
        yield _OUTPUT_MARGIN + line
    if test.why:
        yield f"  Why it ran: {test_text.on_one_line(test.why)}"
    if test.on_base:
        yield f"  Not inherited: {test_text.on_one_line(test.on_base, test_text.LONGEST_ON_BASE)}"
    if history := histories.of(occurrence):
        yield f"  History: {test_text.on_one_line(describe_history(history))}"
    yield f"  To run it again: {rerun.test_command(occurrence.stage_id, test)}"
    if command := histories.bisect_command(occurrence):
        yield f"  To find the commit that broke it: {command}"


def _rest(left_out: int) -> Iterator[str]:
    if left_out > 0:
        yield f"  and {left_out:,} more"


def _verdict_line(run: RunResult) -> str:
    name = run.pipeline or "The run"
    line = f"{name}: {run.status} in {format_seconds(run.seconds)}"
    test_counts = [highlight.text for highlight in summary.highlights_of_tests(run)]
    if blame := summary.blame(run):
        test_counts.insert(0, blame)
    if test_counts:
        line += f" ({', '.join(test_counts)})"
    if run.reason:
        line += f": {run.reason}"
    return line


def _report_locations(run: RunResult) -> Iterator[str]:
    if run.folder:
        yield f"Logs, artifacts and report/index.html: {_shortest_spelling(run.folder)}"
    report_url = summary.report_url(run)
    if report_url:
        yield f"Report: {report_url}"


def _shortest_spelling(path: Path) -> str:
    """Return the path relative to the current folder, unless that is longer."""
    return min(os.path.relpath(path), str(path), key=len)


def _command_for_failed_tests(tests: TestDigest, rerun: Rerun) -> Iterator[str]:
    if not tests.has_several_to_rerun:
        return
    stage_ids = tests.rerunnable_stage_ids
    yield f"To rerun only {rerun.describe_failed_tests(stage_ids)}: {rerun.failed_tests_command(stage_ids)}"


def _commands_for_failures(stages: summary.Stages, rerun: Rerun, build_url: str | None) -> Iterator[str]:
    failed_stages = {stage_id: stage for stage_id, stage in stages.items() if summary.is_replayable(stage)}
    if not failed_stages:
        return
    yield f"To rerun what failed: {rerun.stages_command(failed_stages)}"
    if build_url:
        # The stage that made the run red comes before one that was allowed to fail.
        culprit_id = min(failed_stages, key=lambda stage_id: summary.blame_rank(failed_stages[stage_id]))
        shell_command = shlex.join(["ci-lib", "replay", build_url, culprit_id, "--shell"])
        yield f"For a shell where it failed: {shell_command}"
