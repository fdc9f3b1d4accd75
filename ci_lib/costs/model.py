"""What the history of builds holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ci_lib.results.base import Printable, Record


class StageName(NamedTuple):
    """What the history knows a stage by."""

    pipeline: str
    # The values of the parameters in `perf.split_by`.
    split: str
    # The id of the stage or cell.
    stage: str


class CompiledFile(NamedTuple):
    """One compilation. It is stored as a JSON list, so the order of the fields must stay."""

    source: str
    # This tells two compilations of one source apart.
    object: str


# The seconds that each compilation of one build took. A hit of the compiler cache has None.
FileTimes = Mapping[CompiledFile, float | None]


class Build(Record):
    """One stage in one run of the main branch."""

    run: str
    started: datetime
    url: str | None = None
    commit: str | None = None
    trigger: str = ""
    node: Printable | None = None
    # The bytes of each package's debs, by the package's id.
    package_sizes: dict[str, int] = {}
    # How many files were compiled, and the sum of their times. Neither counts the hits of the compiler cache.
    compiled: int = 0
    compile_seconds: float = 0
    cache_hits: int = 0


@dataclass(frozen=True)
class BuildRecord:
    """All that is recorded of one stage in one run."""

    name: StageName
    build: Build
    times: FileTimes


class PastTime(NamedTuple):
    """The time of one compilation, and where it comes from."""

    name: StageName
    build: Build
    file: CompiledFile
    seconds: float
