"""Fails the results that lack a metric which the configuration names."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.checks import as_failure
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Reader

OPTIONAL_HINT = "if only some results have it, give the metric 'optional: true'"


def requiring_every_metric(rows: Iterable[Row], reader: Reader, metrics: Mapping[str, Metric]) -> Iterator[Row]:
    """Pass the rows on, with a failure wherever a metric is missing from the whole output, or from a row."""
    required = [name for name, metric in metrics.items() if not metric.optional]
    # These dictionaries serve as sets that keep their order, for the message.
    metrics_seen: dict[str, None] = {}
    any_row_failed = False
    for row in rows:
        metrics_in_row = {reading.metric: None for reading in row.readings}
        if reader.every_row_has_every_metric and metrics_in_row:
            problem = _missing_metrics_problem(required, metrics_in_row)
            if problem:
                row = as_failure(row, problem)
        metrics_seen |= metrics_in_row
        if row.failure is not None:
            any_row_failed = True
        yield row

    # After a failure it is no news that a metric is missing.
    if metrics_seen and not any_row_failed:
        problem = _missing_metrics_problem(metrics, metrics_seen)
        if problem:
            yield Row(failure=problem)


def requiring_alike_results(results: list[Row], metrics: Mapping[str, Metric]) -> list[Row]:
    """Fail each named result that lacks a metric which another has beside one of its own. No name may repeat.

    Results that share no metric are of different kinds, and owe each other nothing.
    """
    companions: dict[str, set[str]] = {name: set() for name in metrics}
    for result in results:
        present = {reading.metric for reading in result.readings}
        if result.name:
            for metric in present:
                companions[metric] |= present

    checked = []
    for result in results:
        present = {reading.metric for reading in result.readings}
        expected = set().union(*(companions[metric] for metric in present))
        missing = [repr(name) for name in sorted(expected - present) if not metrics[name].optional]
        if result.name and missing:
            result = as_failure(result, f"no value for {', '.join(missing)}, which other results have; {OPTIONAL_HINT}")
        checked.append(result)
    return checked


def _missing_metrics_problem(wanted: Iterable[str], present: Collection[str]) -> str | None:
    missing = [repr(name) for name in wanted if name not in present]
    if not missing:
        return None
    return f"no value for {', '.join(missing)}; the output has {', '.join(present)}"
