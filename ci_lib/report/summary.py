"""What a run comes to, in the words that the page, the terminal, the summary and the build description share."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ci_lib.report.escaping import shortened, web_link
from ci_lib.report.shards import WholeStage, sum_of_tests, whole_stages
from ci_lib.report.statuses import count_statuses, rank_of
from ci_lib.report.test_text import describe_counts, describe_other_counts
from ci_lib.results.benchmarks import BenchmarkResult
from ci_lib.results.inherited import describe_blame
from ci_lib.results.publication import Publication
from ci_lib.results.run import RunResult, StageResult, Status, TestCounts
from ci_lib.system.wording import abbreviate_list, plural

# The results of stages, by their ids.
Stages = Mapping[str, StageResult]

_MOST_NAMED_STAGES = 3
# These are in characters.
_LONGEST_STAGE_NAME = 40
_LONGEST_REASON = 80
_LONGEST_DESCRIPTION = 200

# This matches all but the characters that mean the same in plain text and in HTML.
_UNSAFE_IN_DESCRIPTION = re.compile(r"[^\w .,:;()/+=%…-]")


class Highlight(NamedTuple):
    """A count that the run's status alone does not tell, such as "2 failed tests"."""

    # The id of the page's section that has the rest.
    section: str
    text: str


def shown_stages(run: RunResult) -> Stages:
    """Return the stages that the run was asked for, with those that they need."""
    return {stage_id: stage for stage_id, stage in run.stages.items() if stage.is_selected}


def status_counts(run: RunResult) -> list[tuple[str, int]]:
    """Return each status with its number of stages, worst first. The shards of a stage count as one."""
    return count_statuses(whole.stage for whole in whole_stages(shown_stages(run)))


def describe_status_counts(run: RunResult) -> str:
    """Return how the run's stages ended: "1 failed, 6 passed". It is empty if the run has none."""
    return ", ".join(f"{count:,} {status}" for status, count in status_counts(run))


def failures(stages: Stages) -> list[WholeStage]:
    """Return the stages that failed, had a fault, or were aborted with output to show.

    Of a stage's shards, only such ones are kept. The stages that decided the run come first.
    """
    failed_stages = []
    for whole in whole_stages(stages):
        if any(map(_is_failure, whole.parts.values())):
            failed_shards = {shard_id: shard for shard_id, shard in whole.shards.items() if _is_failure(shard)}
            failed_stages.append(whole._replace(shards=failed_shards))
    return sorted(failed_stages, key=lambda failure: blame_rank(failure.stage))


def _is_failure(stage: StageResult) -> bool:
    if stage.stopped_by:
        return False
    was_aborted_with_output = stage.status is Status.ABORTED and stage.tail != ""
    return is_replayable(stage) or was_aborted_with_output


def blame_rank(stage: StageResult) -> tuple[bool, int]:
    """Return a sort key that puts the worst stage first, and those that were allowed to fail last."""
    return stage.allow_failure, rank_of(stage)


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


def name_some_stages(stage_ids: Iterable[str]) -> str:
    """Return the first few stages, each once, and how many more there are."""
    distinct_ids = dict.fromkeys(stage_ids)
    names = [shortened(stage_id, _LONGEST_STAGE_NAME) for stage_id in distinct_ids]
    return abbreviate_list(names, _MOST_NAMED_STAGES)


def stage_name(stage_id: str) -> str:
    """Return the id without the values of a matrix: "test" for "test.gfx942"."""
    return stage_id.partition(".")[0]


def describe_tests(stage: StageResult) -> str:
    """Return "1,278 tests passed, 6 skipped", or "" if the stage has no tests."""
    if stage.tests is None or not stage.tests.total:
        return ""
    if stage.status is Status.FAILED and (stage.tests.failed or stage.tests.inherited):
        # Its reason says how many of how many failed.
        return describe_other_counts(stage.tests)
    return describe_counts(stage.tests)


def describe_compiler_cache(stage: StageResult) -> str:
    """Return "ccache hit 90 of 100 (90%)", or "" if the stage compiled nothing through a compiler cache."""
    counts = stage.compiler_cache
    if counts is None:
        return ""
    compilations = counts.hits + counts.misses
    if compilations == 0:
        return ""
    return f"{counts.tool} hit {counts.hits:,} of {compilations:,} ({counts.hits / compilations:.0%})"


def publications(run: RunResult) -> dict[str, Publication]:
    """Return what each stage has published, by the stage's id."""
    return {stage_id: stage.published for stage_id, stage in run.stages.items() if stage.published}


def highlights(run: RunResult) -> list[Highlight]:
    """Return what neither the status nor `blame` says about a run. Counts of zero are left out."""
    stages = run.stages.values()
    benchmarks: list[BenchmarkResult] = []
    for stage in stages:
        benchmarks += stage.benchmarks.values()
    judgements: Counter[str] = Counter()
    for benchmark in benchmarks:
        judgements.update(measurement.status for measurement in benchmark.measurements)

    allowed_failures = [failure for failure in _replayable_stages(run) if failure.stage.allow_failure]
    failed_cases = sum(len(benchmark.failures) for benchmark in benchmarks)
    lost_cases = sum(len(benchmark.lost) for benchmark in benchmarks)
    sick_node_names = {sick_node.node for sick_node in run.sick_nodes}
    debs = [deb for publication in publications(run).values() for deb in publication.debs]
    counts = [
        ("published", sum(deb.outcome == "added" for deb in debs), "published deb"),
        ("missed-tests", len(run.missed_tests), "wrongly excused test"),
        ("failures", len(allowed_failures), "allowed failure"),
        ("benchmarks", judgements["regressed"], "regression"),
        ("benchmarks", failed_cases, "failed case"),
        ("benchmarks", lost_cases, "lost case"),
        ("benchmarks", judgements["unjudged"], "unjudged case"),
        ("nodes", len(sick_node_names), "sick node"),
        ("findings", len(run.findings), "open finding"),
    ]
    others = [Highlight(section, plural(count, noun)) for section, count, noun in counts if count]
    return [*highlights_of_tests(run), *others]


def highlights_of_tests(run: RunResult) -> list[Highlight]:
    """Return the numbers of the tests that did not simply pass or skip. Each cell of a matrix counts its own."""
    tests = sum_of_tests(run.stages.values()) or TestCounts()
    # Beside inherited failures, `blame` counts the new ones.
    failed_count = 0 if tests.inherited else tests.failed
    counts = [
        ("failed-tests", failed_count, plural(failed_count, "failed test")),
        ("flaky-tests", tests.flaky, plural(tests.flaky, "flaky test")),
        ("quarantined-tests", tests.quarantined, plural(tests.quarantined, "quarantined test")),
        ("absent-tests", tests.not_run, f"{plural(tests.not_run, 'test')} not run"),
        ("lost-tests", run.lost_test_count, plural(run.lost_test_count, "lost test")),
    ]
    return [Highlight(section, text) for section, count, text in counts if count]


def _replayable_stages(run: RunResult) -> list[WholeStage]:
    return [whole for whole in whole_stages(shown_stages(run)) if is_replayable(whole.stage)]


def headline(run: RunResult) -> str:
    """Return the run's status as a title. It holds no text of the run's own, so it needs no escaping."""
    title = str(run.status).capitalize()
    if run.selected:
        return f"{title} (partial run)"
    return title


def blame(run: RunResult) -> str:
    """Return how many failed tests are new and how many inherited, or "" if none is inherited."""
    return describe_blame(sum_of_tests(run.stages.values()))


def first_line(run: RunResult) -> str:
    """Return the headline with the blame. It needs no escaping either."""
    return ": ".join(part for part in (headline(run), blame(run)) if part)


def culprits(run: RunResult) -> str:
    """Name the stages whose failure or fault decided the run. The text is empty if there are none."""
    return name_some_stages(failure.id for failure in _replayable_stages(run) if not failure.stage.allow_failure)


def description(run: RunResult) -> str:
    """Return one short line that reads the same as plain text and as HTML, since Jenkins may take it for either."""
    # The blame comes before the stages' names, since a long line loses its middle.
    outcome = first_line(run)
    cause = culprits(run) or shortened(run.reason, _LONGEST_REASON) or describe_status_counts(run)
    if cause:
        separator = "; " if blame(run) else ": "
        outcome += separator + cause
    highlight_texts = [highlight.text for highlight in highlights(run)]
    line = "; ".join([outcome, *highlight_texts])
    safe_words = _UNSAFE_IN_DESCRIPTION.sub(" ", line).split()
    return shortened(" ".join(safe_words), _LONGEST_DESCRIPTION)
