"""What a stage's benchmarks mean for the stage, and the words that say so."""

from collections.abc import Mapping, Sequence

from ci_lib.results.benchmarks import BenchmarkResult, Measurement, result_title


def percent(share: float) -> str:
    """Return the size of a share, without its sign: "1.5%"."""
    return f"{abs(share):.1%}"


def describe_change(slowdown: float) -> str:
    """Return a slowdown in words: "10.0% worse", or "3.0% better" if it is negative."""
    direction = "worse" if slowdown > 0 else "better"
    return f"{percent(slowdown)} {direction}"


def quantity(value: float, unit: str) -> str:
    """Return a value with its unit, if it has one: "107.977 TFlops"."""
    return f"{value:.6g} {unit}".strip()


def describe_verdict(measurement: Measurement) -> str:
    """Say how a measurement compares with its baseline, and how small a slowdown its case can detect."""
    if measurement.status == "unjudged":
        return "not judged: the history could not be read"
    if measurement.status == "new" or measurement.baseline is None or measurement.slowdown is None:
        return "too little history to judge"

    text = f"{describe_change(measurement.slowdown)} than {quantity(measurement.baseline, measurement.unit)}"
    if len(measurement.samples) > 1:
        text += f" in {len(measurement.samples)} samples"
    if measurement.detectable is not None:
        text += f"; the smallest detectable slowdown is {percent(measurement.detectable)}"
    if measurement.status == "noisy":
        return f"too noisy to judge: {text}"
    return text


def worst_first(benchmarks: Mapping[str, BenchmarkResult]) -> list[Measurement]:
    """Return all measurements: the regressions and then the rest, each from the largest slowdown down."""
    measurements: list[Measurement] = []
    for result in benchmarks.values():
        measurements.extend(result.measurements)
    return sorted(measurements, key=_rank_by_harm)


def _rank_by_harm(measurement: Measurement) -> tuple[bool, float]:
    slowdown = measurement.slowdown or 0
    return measurement.status != "regressed", -slowdown


def failure_reason(benchmarks: Mapping[str, BenchmarkResult]) -> str | None:
    """Return why these results fail their stage, or None if they pass.

    The reason names the first case that failed and the worst regression, and counts the others.
    """
    failures = []
    for name, result in benchmarks.items():
        for failure in result.failures:
            failures.append(f"{result_title(name, failure.case, failure.name)} failed: {failure.reason}")

    regressions = []
    for measurement in worst_first(benchmarks):
        if measurement.status == "regressed":
            regressions.append(f"{measurement.title} regressed: {describe_verdict(measurement)}")

    summaries = [first_of(reasons) for reasons in (failures, regressions) if reasons]
    return "; ".join(summaries) or None


def first_of(reasons: Sequence[str]) -> str:
    """Return the first reason, and count the others: "a failed (and 2 more)"."""
    # A reason is a whole clause, so without the brackets the count would read as its last words.
    others = len(reasons) - 1
    if others:
        return f"{reasons[0]} (and {others} more)"
    return reasons[0]
