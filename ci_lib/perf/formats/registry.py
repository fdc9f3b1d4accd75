"""Every format, by its name in the configuration."""

import re
from pathlib import Path

from ci_lib.config.benchmarks import Format
from ci_lib.errors import UsageError
from ci_lib.perf.formats import ckprofiler, csv, dpbench, google_benchmark, hiptensor, regex, rpp, whisper
from ci_lib.perf.formats.reader import Reader
from ci_lib.perf.formats.text import Text

FORMATS: dict[Format, Reader] = {
    "ckprofiler": ckprofiler.READER,
    "hiptensor": hiptensor.READER,
    "rpp": rpp.READER,
    "dpbench": dpbench.READER,
    "whisper": whisper.READER,
    "google-benchmark": google_benchmark.READER,
    "csv": csv.READER,
    "regex": regex.READER,
}
_GUESSED_FROM = 4 << 20


def guess_format(path: Path) -> Format | None:
    """The format whose signature comes first. Never `csv` or `regex`, which mean nothing without metrics."""
    signatures = {name: re.compile(reader.signature) for name, reader in FORMATS.items() if reader.signature}
    try:
        for block in Text(path, end=_GUESSED_FROM).blocks():
            if places := [(found.start(), name) for name, each in signatures.items() if (found := each.search(block))]:
                return min(places)[1]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    return None
