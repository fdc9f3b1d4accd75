"""What a `strict` benchmark fails for, beyond the gate's regressions."""

from collections.abc import Iterator, Sequence
from statistics import median

from ci_lib.perf.gate import FEWEST_RUNS, TOLERANCE
from ci_lib.perf.verdicts import change, quantity, verdict
from ci_lib.results.benchmarks import BenchmarkResult, Finding, Measurement


def strict_failure_reason(name: str, result: BenchmarkResult, findings: Sequence[Finding]) -> str | None:
    """Why this result does not show that the speed was kept. `findings` are those of its stage and GPU model."""
    if not (found := list(_objections(name, result, findings))):
        return None
    return f"{found[0]}{f' (and {len(found) - 1} more)' if found[1:] else ''}; the benchmark is strict"


def _objections(name: str, result: BenchmarkResult, findings: Sequence[Finding]) -> Iterator[str]:
    if not result.measurements:
        yield f"{name} measured nothing"
    for each in result.measurements:
        if each.status == "new":
            yield f"{each.title}: {verdict(each)}, which takes {FEWEST_RUNS} runs of the main branch"
        elif each.status == "noisy":
            yield f"{each.title}: {verdict(each)}"
        else:
            yield from _still_slow(each, findings)
    yield from (f"{each.title} is lost" for each in result.lost)


def _still_slow(measurement: Measurement, findings: Sequence[Finding]) -> Iterator[str]:
    """The baseline follows main's slowdowns, so the gate alone would pass them."""
    for finding in (each for each in findings if each.key == measurement.key):
        ratio = median(measurement.samples) / finding.before
        slowdown = (ratio if measurement.better == "lower" else 1 / ratio) - 1
        if slowdown > (measurement.tolerance or TOLERANCE):
            yield (
                f"{measurement.title} is {change(slowdown)} than the {quantity(finding.before, finding.unit)} "
                f"before main's {finding.kind} (mend that, or see: ci-lib perf accept)"
            )
