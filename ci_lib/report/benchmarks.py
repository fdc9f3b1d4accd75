"""Benchmark results and open findings as plain text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ci_lib.perf.verdicts import change, quantity, verdict, worst_first
from ci_lib.results.benchmarks import BenchmarkResult, Finding, describe

_SHOWN = 12  # of each kind; run.json has all
_WORDS = {"new": "with too little history", "noisy": "too noisy to judge", "unjudged": "not judged"}


def _first(lines: Sequence[str]) -> list[str]:
    return [*lines[:_SHOWN], *([f"  ... and {len(lines) - _SHOWN} more"] if lines[_SHOWN:] else [])]


def counts(result: BenchmarkResult) -> str:
    found: Counter[str] = Counter(each.status for each in result.measurements)
    found.update(failed=len(result.failures), skipped=len(result.skipped), lost=len(result.lost))
    parts = [f"{count} {_WORDS.get(word, word)}" for word, count in found.items() if count]
    return f"{result.cases} case{'s' * (result.cases != 1)}" + (f": {', '.join(parts)}" if parts else "")


def benchmark_lines(benchmarks: Mapping[str, BenchmarkResult]) -> Iterator[str]:
    """A small benchmark is shown whole, and of a large one what is out of the ordinary."""
    for name, result in benchmarks.items():
        yield f"{name}: {counts(result)}"
        shown = worst_first({name: result})
        if len(shown) > _SHOWN:
            shown = [each for each in shown if each.status in ("regressed", "improved")]
        for word, remarks in ("failed", result.failures), ("skipped", result.skipped):
            yield from _first([f"  {word:9} {describe(name, each.case, each.name)}: {each.reason}" for each in remarks])
        yield from _first([f"  {m.status:9} {m.title}: {quantity(m.samples[0], m.unit)}, {verdict(m)}" for m in shown])
        yield from _first([f"  {'lost':9} {each.title}: the baseline has it, this run has not" for each in result.lost])


def finding_line(finding: Finding) -> str:
    since = f"{finding.since:%Y-%m-%d}" + (f" ({finding.commit[:10]})" if finding.commit else "")
    where = ", ".join(filter(None, (finding.stage, finding.gpu, finding.split)))
    values = f"{quantity(finding.before, finding.unit)} to {quantity(finding.now, finding.unit)}"
    return f"{finding.kind}: {finding.title} on {where}: {change(finding.slowdown)} since {since}, {values}"


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Every one, worst first."""
    yield from (f"  {finding_line(each)}" for each in sorted(findings, key=lambda each: -each.slowdown))


def open_findings(findings: Sequence[Finding]) -> Iterator[str]:
    if findings:
        yield "Open on the main branch, until they recover or `ci-lib perf accept` is run:"
        yield from _first(list(finding_lines(findings)))
