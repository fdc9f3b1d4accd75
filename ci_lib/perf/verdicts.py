"""What a stage's benchmarks mean for the stage, and the words that say so."""

from collections.abc import Mapping, Sequence

from ci_lib.results.benchmarks import BenchmarkResult, Measurement, OddNode, Pairing, result_title
from ci_lib.system.wording import plural, short_commit

_SLOW_BASE_PHRASES = {
    None: "",
    "node": ", and this node is slow for both",
    "main": ", and the base is slower than the history too",
}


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
    if measurement.paired:
        text += f"; {_describe_pairing(measurement.paired)}"
    if measurement.status == "noisy":
        return f"too noisy to judge: {text}"
    return text


def _describe_pairing(pairing: Pairing) -> str:
    rounds = plural(len(pairing.samples), "paired run")
    text = f"{describe_change(pairing.slowdown)} than the base, {short_commit(pairing.base)}, in {rounds}"
    return text + _SLOW_BASE_PHRASES[pairing.slow_base]


def describe_odd_node(benchmark: str, node: OddNode) -> str:
    """Say how a node's speed differs, and what that means for the baseline."""
    speed = "slower" if node.slowdown > 0 else "faster"
    text = (
        f"the node is {percent(node.slowdown)} {speed} than usual in {plural(node.results, 'result')} of {benchmark}, "
        "with the base's debs too"
    )
    if node.is_new_normal:
        return f"{text}; after {node.builds_in_a_row} such builds in a row, the baseline follows"
    return f"{text}; its figures do not enter the baseline"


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
