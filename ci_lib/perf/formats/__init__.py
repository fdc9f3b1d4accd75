"""The output of benchmark tools, one module a format."""

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reading import read_case, read_results, read_rows
from ci_lib.perf.formats.registry import FORMATS, guess_format

__all__ = ["FORMATS", "Reading", "Row", "guess_format", "read_case", "read_results", "read_rows"]
