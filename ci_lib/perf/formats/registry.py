"""Every format, by its name in the configuration.

To add a format, write a module that defines a `READER` (`reader.Reader` explains its fields; `rpp` is a short
example). Then add it to `FORMATS` below, and its name to `Format` in `ci_lib.config.benchmarks`.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from ci_lib.config.benchmarks import Format
from ci_lib.errors import UsageError
from ci_lib.perf.formats import (
    ckprofiler,
    csv,
    dpbench,
    google_benchmark,
    hiptensor,
    nvbench,
    pytest_benchmark,
    regex,
    rpp,
    whisper,
)
from ci_lib.perf.formats.reader import Reader
from ci_lib.perf.formats.text import Text

FORMATS: dict[Format, Reader] = {
    "ckprofiler": ckprofiler.READER,
    "hiptensor": hiptensor.READER,
    "rpp": rpp.READER,
    "dpbench": dpbench.READER,
    "whisper": whisper.READER,
    "google-benchmark": google_benchmark.READER,
    "nvbench": nvbench.READER,
    "pytest-benchmark": pytest_benchmark.READER,
    "csv": csv.READER,
    "regex": regex.READER,
}
_BYTES_TO_GUESS_FROM = 4 * 1024 * 1024


def guess_format(path: Path) -> Format | None:
    """Return the format whose signature comes first in the file, or None if there is none near its start.

    That is never `csv` or `regex`, which mean nothing without a configuration's metrics.
    """
    signatures = {name: re.compile(reader.signature) for name, reader in FORMATS.items() if reader.signature}
    try:
        for block in Text(path, end=_BYTES_TO_GUESS_FROM).blocks():
            if name := _first_format_in(block, signatures):
                return name
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    return None


def _first_format_in(block: str, signatures: Mapping[Format, re.Pattern[str]]) -> Format | None:
    sightings = []
    for name, signature in signatures.items():
        if match := signature.search(block):
            sightings.append((match.start(), name))
    if not sightings:
        return None
    _, first_name = min(sightings)
    return first_name
