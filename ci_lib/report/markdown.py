"""A run as Markdown, short enough for a comment on a pull request."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from ci_lib.perf.verdicts import verdict
from ci_lib.report import summary
from ci_lib.report.benchmarks import counts, finding_lines
from ci_lib.report.cases import Cases
from ci_lib.report.escaping import code_block, code_span, shortened, visible, web_link
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system.cancellation import format_seconds

_FAILURES, _ITEMS, _TAIL_LINES = 5, 10, 15


def summary_markdown(run: RunResult, cases: Cases, folder: Path) -> str:
    blocks = [*_verdict(run)]
    failures = summary.failures(run.stages)
    for id_, stage in failures[:_FAILURES]:
        blocks += _failure(id_, stage, summary.replay_command(run, folder, id_))
    blocks += _section("More failures", [f"{code_span(id_, 80)}: {s.status}" for id_, s in failures[_FAILURES:]])
    sick = [f"{code_span(s.node, 80)} at {code_span(s.stage, 80)}: {code_span(s.reason)}" for s in run.sick_nodes]
    blocks += _section("Sick nodes", sick)
    blocks += _benchmarks(cases)
    blocks += _section("Open on the main branch", [code_span(line) for line in finding_lines(run.findings)])
    return "\n\n".join(blocks) + "\n"


def _verdict(run: RunResult) -> Iterator[str]:
    name = f": {code_span(run.pipeline, 80)}" if run.pipeline else ""
    yield f"## {summary.MARKS[run.status]} {summary.headline(run)}{name}"
    if run.reason:
        yield code_block(shortened(run.reason, 2000))
    stages = ", ".join(f"{count:,} {status}" for status, count in summary.tally(summary.shown_stages(run).values()))
    facts = [f"{stages} in {format_seconds(run.seconds)}" if stages else "No stage ran"]
    facts += [text for _, text in summary.highlights(run)]
    facts += [code_span(text, 80) for text in (run.tag or run.branch, (run.commit or "")[:10]) if text]
    if url := web_link(run.url):
        facts.append(f"[build]({quote(url, safe=':/%?=#@+,')})")
    yield " · ".join(facts)
    if run.selected:
        yield f"Only {code_span(summary.abbreviate_list(run.selected))} and what that needs were asked for."


def _failure(id_: str, stage: StageResult, replay: str) -> Iterator[str]:
    yield f"### {code_span(id_, 80)}: {stage.status}" + (" (allowed to fail)" if stage.allow_failure else "")
    if stage.reason:
        yield code_span(stage.reason)
    if stage.tests and stage.tests.failures:
        yield _list([code_span(name, 120) for name in stage.tests.failures], stage.tests.failed)
    if stage.tail:
        yield code_block("\n".join(visible(stage.tail).splitlines()[-_TAIL_LINES:])[-1500:])
    if summary.is_replayable(stage):
        yield "To run it again, with `--shell` for a prompt:"
        yield code_block(replay)


def _benchmarks(cases: Cases) -> Iterator[str]:
    totals = [_on(stage, name) + counts(result) for stage, _, name, result in cases.benchmarks]
    yield from _section("Benchmarks", totals)
    changes = [
        f"**{m.status}** {_on(case.stage, m.title)}{code_span(f'{case.value}, {verdict(m)}', 120)}"
        for case in cases.changed[:_ITEMS]
        for m in [case.measurement]
    ]
    yield from _section("Changes, worst first", changes, len(cases.changed))
    for kind, gaps in cases.gaps.items():
        items = [_on(gap.stage, gap.title) + code_span(gap.reason, 120) for gap in gaps[:_ITEMS]]
        yield from _section(f"{kind.capitalize()} cases", items, len(gaps))


def _on(stage: str, title: str) -> str:
    return f"{code_span(title, 160)} in {code_span(stage, 80)}: "


def _section(title: str, items: Sequence[str], total: int = 0) -> list[str]:
    return [f"### {title}", _list(items, total)] if items else []


def _list(items: Sequence[str], total: int) -> str:
    more = max(total, len(items)) - len(items[:_ITEMS])
    return "\n".join(f"- {item}" for item in [*items[:_ITEMS], *([f"and {more:,} more"] if more else [])])
