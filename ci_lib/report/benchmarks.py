"""Benchmark results and open findings as plain text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ci_lib.perf.verdicts import describe_change, describe_odd_node, describe_verdict, quantity, worst_first
from ci_lib.results.benchmarks import BenchmarkResult, CaseNote, Finding, Measurement, result_title
from ci_lib.system.wording import plural, short_commit

LOST_REASON = "the baseline has it, this run has not"

# This many lines of each kind are shown. run.json has them all.
_MOST_LINES = 12
_STATUS_WIDTH = len("regressed")
# Every other status is shown as it is.
_STATUS_PHRASES = {"new": "with too little history", "noisy": "too noisy to judge", "unjudged": "not judged"}


def case_counts(result: BenchmarkResult) -> str:
    """Return how a benchmark's cases came out: "35 cases: 33 ok, 2 regressed"."""
    counts: Counter[str] = Counter(measurement.status for measurement in result.measurements)
    slow_on_main = sum(map(is_slow_on_main, result.measurements))
    counts["ok"] -= slow_on_main
    counts["slow on main too"] = slow_on_main
    counts["failed"] = len(result.failures)
    counts["skipped"] = len(result.skipped)
    counts["lost"] = len(result.lost)
    parts = []
    for status, count in counts.items():
        if count:
            phrase = _STATUS_PHRASES.get(status, status)
            parts.append(f"{count:,} {phrase}")
    total = plural(result.cases, "case")
    if not parts:
        return total
    return f"{total}: {', '.join(parts)}"


def benchmark_lines(benchmarks: Mapping[str, BenchmarkResult]) -> Iterator[str]:
    """Yield the lines for a stage's benchmarks: all of a small one, and what is out of the ordinary in a large one."""
    for name, result in benchmarks.items():
        yield f"{name}: {case_counts(result)}"
        # A slow node is listed with the sick ones.
        if result.odd_node and result.odd_node.slowdown < 0:
            yield f"  {describe_odd_node(name, result.odd_node)}"
        yield from _first_lines([_note_line("failed", name, note) for note in result.failures])
        yield from _first_lines([_note_line("skipped", name, note) for note in result.skipped])
        yield from _first_lines([_measurement_line(measurement) for measurement in _worth_showing(name, result)])
        yield from _first_lines([_case_line("lost", metric.title, LOST_REASON) for metric in result.lost])


def _worth_showing(name: str, result: BenchmarkResult) -> list[Measurement]:
    measurements = worst_first({name: result})
    if len(measurements) <= _MOST_LINES:
        return measurements
    return [
        measurement
        for measurement in measurements
        if measurement.status in ("regressed", "improved") or is_slow_on_main(measurement)
    ]


def is_slow_on_main(measurement: Measurement) -> bool:
    """Return whether a measurement is slower than the history, and passes only because the base is too."""
    return measurement.status == "ok" and measurement.paired is not None and measurement.paired.slow_base == "main"


def _note_line(status: str, benchmark: str, note: CaseNote) -> str:
    return _case_line(status, result_title(benchmark, note.case, note.name), note.reason)


def _measurement_line(measurement: Measurement) -> str:
    value = "no samples"
    if measurement.samples:
        value = quantity(measurement.samples[0], measurement.unit)
    return _case_line(measurement.status, measurement.title, f"{value}, {describe_verdict(measurement)}")


def _case_line(status: str, title: str, details: str) -> str:
    return f"  {status.ljust(_STATUS_WIDTH)} {title}: {details}"


def open_finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield a heading and the worst of the findings, or nothing if there are none."""
    if findings:
        yield "Open on the main branch, until they recover or `ci-lib perf accept` is run:"
        yield from _first_lines(list(finding_lines(findings)))


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield an indented line for every finding, worst first."""
    for finding in worst_findings_first(findings):
        yield f"  {_describe_finding(finding)}"


def worst_findings_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.slowdown, reverse=True)


def _describe_finding(finding: Finding) -> str:
    where = ", ".join(part for part in (finding.stage, finding.gpu, finding.split) if part)
    since = f"{finding.since:%Y-%m-%d}"
    if finding.commit:
        since += f" ({short_commit(finding.commit)})"
    before = quantity(finding.before, finding.unit)
    now = quantity(finding.now, finding.unit)
    change = describe_change(finding.slowdown)
    return f"{finding.kind}: {finding.title} on {where}: {change} since {since}, {before} to {now}"


def _first_lines(lines: Sequence[str]) -> Iterator[str]:
    """Yield as many lines as are shown of one kind, and then one that counts the rest."""
    yield from lines[:_MOST_LINES]
    left_out = len(lines) - _MOST_LINES
    if left_out > 0:
        yield f"  ... and {left_out} more"
