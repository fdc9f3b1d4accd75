"""What the module of a format provides, and the signs of a crash that all formats look for."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ci_lib.config.benchmarks import CsvLayout, Metric
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.text import Text, excerpt

# How the values of a result that is printed several times become one. A metric chooses with its key `take`.
Reduction = Literal["last", "best", "median"]
Warn = Callable[[str], None]

# These are in the order in which one crash prints them.
CRASH_WORDS = ("terminate called ", "Memory access fault", "HIP runtime error:", "Segmentation fault", "(core dumped)")
CRASH = re.compile("|".join(map(re.escape, CRASH_WORDS)))


@dataclass(frozen=True)
class Request:
    """The text that a format is to read, with the settings of the benchmark that printed it."""

    text: Text
    metrics: Mapping[str, Metric]
    # This is false for a benchmark that only has to run and be right.
    timed: bool
    layout: CsvLayout
    # Tells the user of a doubt that fails nothing, and of what settles it.
    warn: Warn
    # This many lines were in the file before the case added to it. Their rows are dropped after they are read.
    old_line_count: int = 0
    # What the case printed, if `text` is one of its result files.
    case_output: Text | None = None


def crash_in(line: str) -> str | None:
    """Return the failure if this line shows a crash, or None."""
    if CRASH.search(line):
        return f"crashed: {excerpt(line)}"
    return None


@dataclass(frozen=True)
class Reader:
    """One format. Its module defines one of these as `READER`."""

    # Yields the results in order, with their numbers as they were printed; `checks` judges the numbers afterwards.
    # Whatever is wrong with the text is a row with a `failure`, and not an exception.
    rows: Callable[[Request], Iterator[Row]]
    # Returns the failure that a line shows, if any. It is used on output whose results are in other files.
    failure_in: Callable[[str], str | None] = crash_in
    # A pattern that gives the format away. It is searched for in `Text.blocks`. Without one, it is never guessed.
    signature: str | None = None
    default_reduction: Reduction = "median"
    # Whether each row must have all the metrics that the configuration names. Otherwise any row may supply each.
    every_row_has_every_metric: bool = False
    # Whether a result must have every metric that goes together with its own in another result.
    results_are_alike: bool = False
    # "{metrics}" stands for the names of the configured metrics.
    failure_if_empty: str = "no results"
    # Whether the format itself shows when its last line is cut short.
    shows_its_end: bool = False
    # Whether the tool spreads one result over standard output and standard error, which must then stay together.
    uses_both_streams: bool = False
