"""What a run comes to, in the words that the page, the terminal, the summary and the build description share."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ci_lib.report.escaping import shortened, web_link
from ci_lib.results.benchmarks import BenchmarkResult
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.wording import abbreviate_list, plural

# The results of stages, by their ids.
Stages = Mapping[str, StageResult]

# The worst status comes first. Each has a shape of its own, for those who cannot tell the colours apart.
MARKS = {
    Status.FAILED: "✕",
    Status.FAULT: "▲",
    Status.ABORTED: "■",
    Status.BLOCKED: "⊘",
    Status.PASSED: "✓",
    Status.CACHED: "↺",
    Status.SKIPPED: "○",
}
# A lower rank is a worse status.
RANK = {status: rank for rank, status in enumerate(MARKS)}

_MOST_NAMED_STAGES = 3
# These are in characters.
_LONGEST_STAGE_NAME = 40
_LONGEST_REASON = 80
_LONGEST_DESCRIPTION = 200
_SHORT_COMMIT_LENGTH = 10

# This matches all but the characters that mean the same in plain text and in HTML.
_UNSAFE_IN_DESCRIPTION = re.compile(r"[^\w .,:;()/+=%…-]")


class Failure(NamedTuple):
    """A stage that the report shows in detail."""

    id: str
    stage: StageResult


class Highlight(NamedTuple):
    """A count that the run's status alone does not tell, such as "2 failed tests"."""

    # The id of the page's section that has the rest.
    section: str
    text: str


def shown_stages(run: RunResult) -> Stages:
    """Return the stages that the run was asked for, with those that they need."""
    return {stage_id: stage for stage_id, stage in run.stages.items() if stage.is_selected}


def count_statuses(stages: Iterable[StageResult]) -> list[tuple[Status, int]]:
    """Return each status that occurs with its number of stages, worst first."""
    counts = Counter(stage.status for stage in stages)
    return [(status, counts[status]) for status in RANK if status in counts]


def describe_status_counts(run: RunResult) -> str:
    """Return how the run's stages ended: "1 failed, 6 passed". It is empty if the run has none."""
    counts = count_statuses(shown_stages(run).values())
    return ", ".join(f"{count:,} {status}" for status, count in counts)


def failures(stages: Stages) -> list[Failure]:
    """Return the stages that failed, had a fault, or were aborted with output to show.

    Those that decided the run come before those that were allowed to fail.
    """
    failed_stages = []
    for stage_id, stage in stages.items():
        was_aborted_with_output = stage.status is Status.ABORTED and stage.tail != ""
        if is_replayable(stage) or was_aborted_with_output:
            failed_stages.append(Failure(stage_id, stage))
    return sorted(failed_stages, key=lambda failure: (failure.stage.allow_failure, RANK[failure.stage.status]))


def is_replayable(stage: StageResult) -> bool:
    """Return whether the stage failed or had a fault, so that the report offers a command to run it again."""
    return stage.status in (Status.FAILED, Status.FAULT)


def replay_command(run: RunResult, folder: Path, stage: str) -> str:
    """Return the command that runs a stage again, from the build's URL or else from the run's folder."""
    source = web_link(run.url) or str(folder.absolute())
    return shlex.join(["ci-lib", "replay", source, stage])


def report_url(run: RunResult) -> str | None:
    """Return where Jenkins serves the report of a build, or None for a local run."""
    build_url = web_link(run.url)
    if build_url is None:
        return None
    return f"{build_url}artifact/report/index.html"


def short_commit(commit: str) -> str:
    return commit[:_SHORT_COMMIT_LENGTH]


def name_some_stages(stage_ids: Iterable[str]) -> str:
    """Return the first few stages, each once, and how many more there are."""
    distinct_ids = dict.fromkeys(stage_ids)
    names = [shortened(stage_id, _LONGEST_STAGE_NAME) for stage_id in distinct_ids]
    return abbreviate_list(names, _MOST_NAMED_STAGES)


def describe_passed_tests(stage: StageResult) -> str:
    """Return "1,278 tests passed, 6 skipped", or "" unless the stage succeeded and has test reports."""
    if stage.tests is None or not stage.status.succeeded:
        return ""
    passed = stage.tests.total - stage.tests.skipped
    text = f"{plural(passed, 'test')} passed"
    if stage.tests.skipped:
        text += f", {stage.tests.skipped:,} skipped"
    return text


def describe_compiler_cache(stage: StageResult) -> str:
    """Return "ccache hit 90 of 100 (90%)", or "" if the stage compiled nothing through a compiler cache."""
    counts = stage.compiler_cache
    if counts is None:
        return ""
    compilations = counts.hits + counts.misses
    if compilations == 0:
        return ""
    return f"{counts.tool} hit {counts.hits:,} of {compilations:,} ({counts.hits / compilations:.0%})"


def highlights(run: RunResult) -> list[Highlight]:
    """Return what the status alone does not say about a run. Counts of zero are left out."""
    stages = run.stages.values()
    benchmarks: list[BenchmarkResult] = []
    for stage in stages:
        benchmarks += stage.benchmarks.values()
    judgements: Counter[str] = Counter()
    for benchmark in benchmarks:
        judgements.update(measurement.status for measurement in benchmark.measurements)

    failed_tests = sum(stage.tests.failed for stage in stages if stage.tests)
    allowed_failures = [stage for stage in stages if stage.allow_failure and is_replayable(stage)]
    failed_cases = sum(len(benchmark.failures) for benchmark in benchmarks)
    lost_cases = sum(len(benchmark.lost) for benchmark in benchmarks)
    sick_node_names = {sick_node.node for sick_node in run.sick_nodes}
    counts = [
        ("failures", failed_tests, "failed test"),
        ("failures", len(allowed_failures), "allowed failure"),
        ("benchmarks", judgements["regressed"], "regression"),
        ("benchmarks", failed_cases, "failed case"),
        ("benchmarks", lost_cases, "lost case"),
        ("benchmarks", judgements["unjudged"], "unjudged case"),
        ("nodes", len(sick_node_names), "sick node"),
        ("findings", len(run.findings), "open finding"),
    ]
    return [Highlight(section, plural(count, noun)) for section, count, noun in counts if count]


def headline(run: RunResult) -> str:
    """Return the run's status as a title. It holds no text of the run's own, so it needs no escaping."""
    title = str(run.status).capitalize()
    if run.selected:
        return f"{title} (partial run)"
    return title


def culprits(run: RunResult) -> str:
    """Name the stages whose failure or fault decided the run. The text is empty if there are none."""
    stage_ids = []
    for stage_id, stage in run.stages.items():
        if is_replayable(stage) and not stage.allow_failure:
            stage_ids.append(stage_id)
    return name_some_stages(stage_ids)


def description(run: RunResult) -> str:
    """Return one short line that reads the same as plain text and as HTML, since Jenkins may take it for either."""
    outcome = headline(run)
    cause = culprits(run) or shortened(run.reason, _LONGEST_REASON) or describe_status_counts(run)
    if cause:
        outcome += f": {cause}"
    highlight_texts = [highlight.text for highlight in highlights(run)]
    line = "; ".join([outcome, *highlight_texts])
    safe_words = _UNSAFE_IN_DESCRIPTION.sub(" ", line).split()
    return shortened(" ".join(safe_words), _LONGEST_DESCRIPTION)
