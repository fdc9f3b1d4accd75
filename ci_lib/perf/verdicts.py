"""What a stage's benchmarks mean for the stage, and the words for it."""

from collections.abc import Mapping

from ci_lib.results.benchmarks import BenchmarkResult, Measurement, describe


def percent(share: float) -> str:
    return f"{abs(share):.1%}"


def change(slowdown: float) -> str:
    return f"{percent(slowdown)} {'worse' if slowdown > 0 else 'better'}"


def quantity(value: float, unit: str) -> str:
    return f"{value:.6g} {unit}".strip()


def verdict(measurement: Measurement) -> str:
    """The change, the baseline, and the smallest slowdown that the case could show."""
    if measurement.status == "unjudged":
        return "not judged: the history could not be read"
    if measurement.status == "new" or measurement.baseline is None or measurement.slowdown is None:
        return "too little history to judge"
    text = f"{change(measurement.slowdown)} than {quantity(measurement.baseline, measurement.unit)}"
    if len(measurement.samples) > 1:
        text += f" in {len(measurement.samples)} samples"
    if measurement.detectable is not None:
        text += f"; {percent(measurement.detectable)} would show"
    return f"too noisy to judge: {text}" if measurement.status == "noisy" else text


def worst_first(benchmarks: Mapping[str, BenchmarkResult]) -> list[Measurement]:
    everything = (each for result in benchmarks.values() for each in result.measurements)
    return sorted(everything, key=lambda each: (each.status != "regressed", -(each.slowdown or 0)))


def failure_reason(benchmarks: Mapping[str, BenchmarkResult]) -> str | None:
    """Why these results fail their stage, if they do."""
    failures = [
        f"{describe(name, failure.case, failure.name)} failed: {failure.reason}"
        for name, result in benchmarks.items()
        for failure in result.failures
    ]
    regressions = [
        f"{each.title} regressed: {verdict(each)}" for each in worst_first(benchmarks) if each.status == "regressed"
    ]
    parts = [
        found[0] + (f" (and {len(found) - 1} more)" if found[1:] else "") for found in (failures, regressions) if found
    ]
    return "; ".join(parts) or None
