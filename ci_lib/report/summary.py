"""What a run comes to, in the words that the page, the summary and the build description share."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from ci_lib.report.escaping import shortened, web_link
from ci_lib.results.run import RunResult, StageResult, Status

Stages = Mapping[str, StageResult]

# Worst first. Each has a shape of its own, for those who cannot tell the colours apart.
MARKS = {
    Status.FAILED: "✕",
    Status.FAULT: "▲",
    Status.ABORTED: "■",
    Status.BLOCKED: "⊘",
    Status.PASSED: "✓",
    Status.CACHED: "↺",
    Status.SKIPPED: "○",
}
RANK = {status: rank for rank, status in enumerate(MARKS)}
_NAMED = 3


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shown_stages(run: RunResult) -> Stages:
    return {id_: stage for id_, stage in run.stages.items() if stage.is_selected}


def tally(stages: Iterable[StageResult]) -> list[tuple[Status, int]]:
    return sorted(Counter(stage.status for stage in stages).items(), key=lambda pair: RANK[pair[0]])


def failures(stages: Stages) -> list[tuple[str, StageResult]]:
    """Those that decided the run come first. A stage that was cut short counts if it has output to show."""
    found = [(id_, stage) for id_, stage in stages.items() if is_replayable(stage) or _was_cut_short(stage)]
    return sorted(found, key=lambda pair: (pair[1].allow_failure, RANK[pair[1].status]))


def _was_cut_short(stage: StageResult) -> bool:
    return stage.status is Status.ABORTED and bool(stage.tail)


def is_replayable(stage: StageResult) -> bool:
    return stage.status in (Status.FAILED, Status.FAULT)


def replay_command(run: RunResult, folder: Path, stage: str) -> str:
    return shlex.join(["ci-lib", "replay", web_link(run.url) or str(folder.absolute()), stage])


def report_url(run: RunResult) -> str | None:
    """Return where Jenkins serves the report of a build, or None for a local run."""
    build_url = web_link(run.url)
    return f"{build_url}artifact/report/index.html" if build_url else None


def abbreviate_list(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - _NAMED:,} more" if listed[_NAMED:] else ""
    return ", ".join(shortened(name, 40) for name in listed[:_NAMED]) + more


def highlights(run: RunResult) -> list[tuple[str, str]]:
    """What the status alone does not say, each with the section of the page that has the rest."""
    stages = run.stages.values()
    results = [result for stage in stages for result in stage.benchmarks.values()]
    counted = [
        ("failures", sum(stage.tests.failed for stage in stages if stage.tests), "failed test"),
        ("failures", sum(stage.allow_failure and is_replayable(stage) for stage in stages), "allowed failure"),
        ("benchmarks", sum(m.status == "regressed" for each in results for m in each.measurements), "regression"),
        ("benchmarks", sum(len(each.failures) for each in results), "failed case"),
        ("benchmarks", sum(len(each.lost) for each in results), "lost case"),
        ("benchmarks", sum(m.status == "unjudged" for each in results for m in each.measurements), "unjudged case"),
        ("nodes", len({sick.node for sick in run.sick_nodes}), "sick node"),
        ("findings", len(run.findings), "open finding"),
    ]
    return [(section, plural(count, noun)) for section, count, noun in counted if count]


def headline(run: RunResult) -> str:
    """Holds no text of the run's."""
    return str(run.status).capitalize() + (" (partial run)" if run.selected else "")


def culprits(run: RunResult) -> str:
    return abbreviate_list(id_ for id_, stage in run.stages.items() if is_replayable(stage) and not stage.allow_failure)


def description(run: RunResult) -> str:
    """One short line that reads the same as plain text and as HTML, since Jenkins may take it for either."""
    counts = ", ".join(f"{count:,} {status}" for status, count in tally(shown_stages(run).values()))
    cause = culprits(run) or shortened(run.reason, 80) or counts
    line = "; ".join([headline(run) + (f": {cause}" if cause else ""), *(text for _, text in highlights(run))])
    return shortened(" ".join(re.sub(r"[^\w .,:;()/+=%…-]", " ", line).split()), 200)
