"""What a `strict` benchmark fails for, beyond the regressions that the gate finds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ci_lib.perf.gate import FEWEST_RUNS, TOLERANCE
from ci_lib.perf.verdicts import describe_change, describe_verdict, first_of, quantity
from ci_lib.results.benchmarks import BenchmarkResult, Finding, Measurement


def strict_failure_reason(name: str, result: BenchmarkResult, findings: Sequence[Finding]) -> str | None:
    """Return why this result does not prove that the speed was kept, or None if it does.

    `findings` are the open slowdowns of the main branch, for the result's stage and GPU model.
    """
    reasons = list(_reasons_for_doubt(name, result, findings))
    if not reasons:
        return None
    return f"{first_of(reasons)}; this fails because the benchmark is strict"


def _reasons_for_doubt(name: str, result: BenchmarkResult, findings: Sequence[Finding]) -> Iterator[str]:
    if not result.measurements:
        yield f"{name} measured nothing"
    findings_by_key = defaultdict(list)
    for finding in findings:
        findings_by_key[finding.key].append(finding)
    for measurement in result.measurements:
        if measurement.status == "new":
            verdict = describe_verdict(measurement)
            yield f"{measurement.title}: {verdict}, which takes {FEWEST_RUNS} runs of the main branch"
        elif measurement.status == "noisy" or (measurement.paired and measurement.paired.slow_base == "main"):
            yield f"{measurement.title}: {describe_verdict(measurement)}"
        else:
            yield from _inherited_slowdowns(measurement, findings_by_key[measurement.key])
    for metric in result.lost:
        yield f"{metric.title} is lost: the main branch measures it, and this run did not"


def _inherited_slowdowns(measurement: Measurement, findings: Sequence[Finding]) -> Iterator[str]:
    """Describe each open slowdown of the main branch that this measurement still shows.

    The baseline follows such slowdowns, so the gate alone would pass them.
    """
    tolerance = TOLERANCE if measurement.tolerance is None else measurement.tolerance
    for finding in findings:
        slowdown = _slowdown_from(finding.before, measurement)
        if slowdown > tolerance:
            yield (
                f"{measurement.title} is {describe_change(slowdown)} than the {quantity(finding.before, finding.unit)} "
                f"before main's {finding.kind} (restore the speed, or accept the loss with 'ci-lib perf accept')"
            )


def _slowdown_from(reference: float, measurement: Measurement) -> float:
    """Return the share of time that the measurement takes beyond a reference value."""
    ratio = measurement.usual_value / reference
    if measurement.better == "lower":
        return ratio - 1
    return 1 / ratio - 1
