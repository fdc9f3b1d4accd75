"""Answers questions about a pipeline's compile times and package sizes from their history."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ci_lib.config.model import Pipeline
from ci_lib.costs.access import read_builds
from ci_lib.costs.model import Build, PastTime, StageName
from ci_lib.database.model import Database

if TYPE_CHECKING:
    from ci_lib.costs.reader import Reader

T = TypeVar("T")


class PastBuild(NamedTuple):
    name: StageName
    build: Build


class PastSize(NamedTuple):
    name: StageName
    build: Build
    package: str
    size: int
    # Its size in the last build before this one that made it.
    previous_size: int | None


@dataclass(frozen=True)
class PastBuilds:
    """The history of a pipeline's builds, or of those of one stage or cell."""

    pipeline: Pipeline
    databases: Sequence[Database]
    stage: str | None = None

    def totals(self) -> list[PastBuild]:
        """Return the builds that have compile times, newest first."""
        builds = [PastBuild(name, build) for name, of_stage in self._builds() for build in of_stage]
        with_times = [past for past in builds if past.build.compiled or past.build.cache_hits]
        return sorted(with_times, key=lambda past: past.build.started, reverse=True)

    def sizes(self, package: str | None) -> list[PastSize]:
        """Return the sizes of every package, or of one package and its cells, newest first."""
        sizes = []
        for name, builds in self._builds():
            previous_sizes: dict[str, int] = {}
            for build in reversed(builds):
                for package_id, size in build.package_sizes.items():
                    if _is_within(package_id, package):
                        sizes.append(PastSize(name, build, package_id, size, previous_sizes.get(package_id)))
                previous_sizes |= build.package_sizes
        return sorted(sizes, key=lambda past: past.build.started, reverse=True)

    def times_of(self, source: str) -> list[PastTime]:
        """Return the times of a source in every stage that compiles it, newest first."""
        # An argument need not be UTF-8, but a recorded name is.
        recorded_source = source.encode(errors="backslashreplace").decode()
        stages = self._read_stages(
            lambda reader, name, stage_id: reader.times_of_source(name, stage_id, recorded_source)
        )
        times = [time for _, of_stage in stages for time in of_stage]
        return sorted(times, key=lambda past: past.build.started, reverse=True)

    def slowest(self, count: int) -> list[PastTime]:
        """Return the slowest of the files that the main branch has today."""

        def read_slowest(reader: "Reader", name: StageName, stage_id: int) -> list[PastTime]:
            if name.stage.partition(".")[0] not in self.pipeline.stages:
                return []
            return heapq.nsmallest(count, reader.latest_times(name, stage_id), key=_slowest_first)

        times = [time for _, of_stage in self._read_stages(read_slowest) for time in of_stage]
        return heapq.nsmallest(count, times, key=_slowest_first)

    def _builds(self) -> Iterator[tuple[StageName, list[Build]]]:
        return self._read_stages(lambda reader, _name, stage_id: reader.builds(stage_id))

    def _read_stages(
        self, read_stage: Callable[["Reader", StageName, int], Iterable[T]]
    ) -> Iterator[tuple[StageName, list[T]]]:
        """Yield what is read of each stage. As for a run, the first database that knows a stage counts."""
        found: dict[StageName, list[T]] = {}

        def read_missing(reader: "Reader") -> None:
            for name, stage_id in reader.stage_ids(self.pipeline.name).items():
                if name not in found and _is_within(name.stage, self.stage):
                    found[name] = list(read_stage(reader, name, stage_id))

        for database in self.databases:
            read_builds(database, read_missing)
        for name in sorted(found):
            yield name, found[name]


def _is_within(item_id: str, wanted: str | None) -> bool:
    """Return whether the id is the wanted one, or that of one of its cells. None wants all."""
    return wanted in (None, item_id, item_id.partition(".")[0])


def _slowest_first(past: PastTime) -> tuple[float, StageName, tuple[str, str]]:
    return -past.seconds, past.name, past.file
