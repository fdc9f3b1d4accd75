"""Notices names that hold a measured value. Such a result is new in every run, and so would never be judged."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ci_lib.config.benchmarks import NAME_COLUMNS_HINT
from ci_lib.perf.gate import FEWEST_RUNS
from ci_lib.results.benchmarks import CaseNote, MetricKey, Series

# The value of a column, if it has a digit: the "=2417" of "copy samples=2417".
_NUMERIC_VALUE = re.compile(r"=[^\s\d=]*\d[^\s=]*")


def unsteady_names(measured: Collection[MetricKey], history: Iterable[Series]) -> Iterator[CaseNote]:
    """Yield a failure for each new result that takes the place of a short-lived one, for the second time at least.

    One such change is no evidence, since someone may have changed a size.
    """
    measured_keys = {result.key for result in measured}
    known_keys = set()
    short_lived: dict[tuple[str, ...], list[Series]] = defaultdict(list)
    for series in history:
        known_keys.add(series.key)
        if series.key not in measured_keys and len(series.values) < FEWEST_RUNS:
            short_lived[_without_numbers(series)].append(series)

    last_names = {}
    for shape, candidates in short_lived.items():
        of_last_run = [series for series in candidates if series.current]
        if 0 < len(of_last_run) < len(candidates):
            last_names[shape] = of_last_run[0].name

    for result in measured:
        last_name = last_names.get(_without_numbers(result))
        if last_name is not None and result.key not in known_keys:
            reason = (
                f"its name changes from run to run, and was {last_name!r}, so it is never judged; {NAME_COLUMNS_HINT}"
            )
            yield CaseNote(case=result.case, name=result.name, reason=reason)


def _without_numbers(result: MetricKey) -> tuple[str, ...]:
    return result.benchmark, result.case, _NUMERIC_VALUE.sub("=", result.name), result.metric, result.unit
