"""The columns in which a table marks a row as skipped or failed."""

import re
from collections.abc import Sequence

from ci_lib.perf.formats.csv.cells import speaks_of_failure, words_of
from ci_lib.perf.formats.csv.header import Header
from ci_lib.perf.formats.csv.records import Record
from ci_lib.perf.formats.text import excerpt

_YES = frozenset({"yes", "y", "true", "1"})
_NO = frozenset({"no", "n", "false", "0"})
_COUNT_ABOVE_ZERO = re.compile(r"[1-9]\d*")
_SKIPPED = re.compile(r"(?i)skip(?:ped)?\b|(?:un|not[ _]?)(?:supported|implemented)\b")

# These are headings, as `words_of` gives them.
_SAYS_SKIPPED = ("skipped", "is skipped")
_SAYS_FAILED = ("failed", "failures", "error occurred")
_SAYS_PASSED = ("passed", "pass", "success", "ok", "correct")
# Under these, "no" may also mean that nothing was checked.
_SAYS_VERIFIED = ("verified", "validated", "valid", "verification", "validation", "correctness")
_GIVES_STATUS = ("status", "result", "outcome", "verdict", "disposition", "check", *_SAYS_VERIFIED)


class Statuses:
    """Reads the marks in the records of one table."""

    def __init__(self, header: Header, records: Sequence[Record]) -> None:
        self._words_by_column = {}
        # In these columns, some row is marked as verified.
        self._verifying_columns = set()
        for column, heading in enumerate(header.headings):
            words = words_of(heading)
            is_mark = words in (*_SAYS_SKIPPED, *_SAYS_FAILED, *_SAYS_PASSED, *_GIVES_STATUS)
            if is_mark and column not in header.metric_columns.values():
                self._words_by_column[column] = words
            if words in _SAYS_VERIFIED and _marks_some_as_verified(column, records):
                self._verifying_columns.add(column)

    def why_failed(self, record: Record) -> str | None:
        for column, words in self._words_by_column.items():
            cell = record.cells[column].casefold()
            if words in _SAYS_FAILED:
                has_failed = cell in _YES or _COUNT_ABOVE_ZERO.fullmatch(cell) is not None
            elif words in _SAYS_PASSED:
                # A column "pass" may also count passes, from 0.
                has_failed = speaks_of_failure(cell) or (cell in _NO and (words, cell) != ("pass", "0"))
            elif column in self._verifying_columns and cell in _NO:
                has_failed = True
            else:
                has_failed = words in _GIVES_STATUS and _is_failed_status(words, record.cells[column])
            if has_failed:
                return _describe(record, column)
        return None

    def why_skipped(self, record: Record) -> str | None:
        for column, words in self._words_by_column.items():
            cell = record.cells[column].casefold()
            is_marked = words in _SAYS_SKIPPED and cell in _YES
            if is_marked or (words in _GIVES_STATUS and _SKIPPED.match(cell)):
                return _describe(record, column)
        return None


def _marks_some_as_verified(column: int, records: Sequence[Record]) -> bool:
    cells = {record.cells[column].casefold() for record in records}
    holds_counts = any(cell.isdigit() for cell in cells - _YES - _NO)
    return not holds_counts and not cells.isdisjoint(_YES)


def _is_failed_status(heading_words: str, cell: str) -> bool:
    # Underscores would hide the words of "launch_failed". But a result may be anything, such as "error_bound".
    if heading_words != "result":
        cell = cell.replace("_", " ")
    return speaks_of_failure(cell)


def _describe(record: Record, column: int) -> str:
    return f"the table marks it with {record.header.headings[column]}={excerpt(record.cells[column])}"
