"""Reads the output of benchmark tools. Each format is one module, and `registry` says how to add another."""

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reading import ResultFile, read_case, read_results, read_rows, reads_streams_apart
from ci_lib.perf.formats.registry import FORMATS, guess_format

__all__ = [
    "FORMATS",
    "Reading",
    "ResultFile",
    "Row",
    "guess_format",
    "read_case",
    "read_results",
    "read_rows",
    "reads_streams_apart",
]
