"""Splits a line into cells, and tells what kind of text a cell or a line is."""

import csv
import re
from collections.abc import Iterable

_FAILURE = re.compile(
    r"(?i)\b(?:\w*errors?|fail(?:ed|ures?|s)?|abort(?:ed|ing)?|killed|\w*exception|traceback|fatal|crash(?:ed)?"
    r"|time ?out|timed out|out of memory|oom|mismatch|incorrect|wrong)\b"
)
# As in "0 errors", "no failures" or "failed: 0".
_COUNT_OF_NONE = re.compile(r"(?i)\b(?:0|no|without) \w+|\b\w+ ?[:=] ?0\b(?![.x])")


def tidy_cells(cells: Iterable[str]) -> list[str]:
    """Return the cells without needless spaces, and without the empty ones that spreadsheets add at the end."""
    tidied = [" ".join(cell.split()) for cell in cells]
    while tidied and not tidied[-1]:
        tidied.pop()
    return tidied


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the tidy cells of one line, or none if it is no CSV."""
    records = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    try:
        return tidy_cells(next(records, []))
    except csv.Error:
        return []


def words_of(heading: str) -> str:
    """Return a heading in lower case and without punctuation: "gpu time ms" for "GPU_Time (ms)"."""
    return re.sub(r"[\W_]+", " ", heading.casefold()).strip()


def speaks_of_failure(text: str) -> bool:
    return _FAILURE.search(_COUNT_OF_NONE.sub("", text)) is not None
