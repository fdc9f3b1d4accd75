"""Splits a line into cells, and tells what kind of text a cell or a line is."""

import csv
import re
from collections.abc import Iterable

_FAILURE = re.compile(
    r"(?i)\b(?:\w*errors?|fail(?:ed|ures?|s)?|abort(?:ed|ing)?|killed|\w*exception|traceback|fatal|crash(?:ed)?"
    r"|time ?out|timed out|out of memory|oom|mismatch|incorrect|wrong)\b"
    # As in hipErrorOutOfMemory, CUDA_ERROR_UNKNOWN and CUBLAS_STATUS_ALLOC_FAILED.
    r"|(?-i:[a-z]Error[A-Z]|[A-Z]_ERROR_[A-Z]|[A-Z]_FAILED\b)"
)
# The zero of "GPU 0 failed" counts nothing.
_INDEX_ZERO = re.compile(
    r"(?i)\b(?:device|gpu|card|rank|node|stream|thread|case|test|kernel|run|iteration|step) 0\b(?! errors| failures)"
)
_HARMLESS = re.compile(
    # As in "0 errors", "no test failed" and "failed: 0".
    r"(?i)(?<![\w.])(?:0|no|without) (?:(?:test|case|check|kernel|benchmark)s? )?\w+"
    r"|\b\w+ ?[:=] ?(?:0\b(?![.x])|none\b|no error\b|(?:hip|cuda)Success\b)|\bfailed 0 (?:out )?of\b"
    # This is a setting.
    r"|\btimeout ?= ?\d"
    # This error is a measurement, as in "max error: 1e-07".
    r"|\b(?:max(?:imum)?|mean|avg|average|rel(?:ative)?|abs(?:olute)?|rms|l2|squared|standard)\.? error[ :=]+\d"
)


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
    without_indexes = _INDEX_ZERO.sub("", text)
    return _FAILURE.search(_HARMLESS.sub("", without_indexes)) is not None
