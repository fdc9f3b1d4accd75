"""Finds the rows that only sum up others, such as a total, which grows whenever a case is added."""

import math
import re
import statistics
from collections.abc import Callable, Sequence

from ci_lib.perf.formats.csv.cells import words_of
from ci_lib.perf.formats.csv.records import Record
from ci_lib.perf.formats.model import Row

_SUM_LABEL = re.compile(r"(?:grand |sub ?)?totals?(?: time)?|sum|overall|all|summary")
_AVERAGE_LABEL = re.compile(r"average|avg|mean|geo ?mean|geometric mean|median|overall|all|summary")
# A summary may differ by this share from what the other rows give, since they are all rounded.
_ROUNDING = 0.01
# Among values that are closer together than this ratio, any one passes for their average.
_LEAST_SPREAD = 1.1
# Larger values could make a sum overflow.
_LARGEST_SUMMAND = 1e290

_Formula = Callable[[Sequence[float]], float]


def has_label(record: Record, labels: Sequence[str]) -> bool:
    """Return whether a cell of the record is one of the labels that the configuration lists."""
    cells = {cell.casefold() for cell in record.cells}
    return any(label.casefold() in cells for label in labels)


def find_summaries(records: Sequence[Record], rows: Sequence[Row]) -> set[int]:
    """Return the indexes of the rows that are labelled as a summary, and whose values bear that out.

    A label alone is not enough: a kernel may be called "sum", and a total may be measured by itself.
    """
    formulas = [_formulas_for(record) for record in records]
    ordinary_rows = [row for row, row_formulas in zip(rows, formulas, strict=True) if not row_formulas]
    whole_table = _Group(ordinary_rows)

    summaries = set()
    rows_above: list[Row] = []
    group = whole_table
    for index, row in enumerate(rows):
        if not formulas[index]:
            rows_above.append(row)
            continue
        # A subtotal covers the rows since the last one.
        if rows_above:
            group = _Group(rows_above)
            rows_above = []
        if group.is_summed_up_by(row, formulas[index]) or whole_table.is_summed_up_by(row, formulas[index]):
            summaries.add(index)
    return summaries


def _formulas_for(record: Record) -> list[_Formula]:
    label = words_of(next((cell for cell in record.cells if cell), ""))
    formulas: list[_Formula] = []
    if _SUM_LABEL.fullmatch(label):
        formulas.append(math.fsum)
    if _AVERAGE_LABEL.fullmatch(label):
        formulas += [statistics.fmean, statistics.geometric_mean, statistics.median]
    return formulas


class _Group:
    """Some rows that another may sum up."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._values: dict[str, list[float]] = {}
        for row in rows:
            for reading in row.readings:
                if 0 < reading.value < _LARGEST_SUMMAND:
                    self._values.setdefault(reading.metric, []).append(reading.value)
        self._results: dict[tuple[str, _Formula], float] = {}

    def is_summed_up_by(self, row: Row, formulas: Sequence[_Formula]) -> bool:
        for reading in row.readings:
            for formula in formulas:
                if math.isclose(reading.value, self._result(reading.metric, formula), rel_tol=_ROUNDING):
                    return True
        return False

    def _result(self, metric: str, formula: _Formula) -> float:
        """Return what the formula gives for a metric, or nan if that would prove nothing."""
        if (metric, formula) not in self._results:
            values = self._values.get(metric, [])
            is_telling = len(values) > 1 and (formula is math.fsum or max(values) > _LEAST_SPREAD * min(values))
            self._results[metric, formula] = formula(values) if is_telling else math.nan
        return self._results[metric, formula]
