"""Gathers the builds' part of the site: the size of each package, each stage's compile time, and the slowest files."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ci_lib.costs.access import read_builds
from ci_lib.costs.model import Build, StageName
from ci_lib.costs.reader import Reader
from ci_lib.database.model import Database
from ci_lib.system.wording import plural
from ci_lib.trends import cards
from ci_lib.trends.cards import Card, Point, Source
from ci_lib.trends.scope import Scope

_MOST_SLOW_FILES = 30


class SlowFile(NamedTuple):
    source: str
    place: str
    # Its time when it was last compiled, and when it was last compiled before the recent days.
    seconds: float
    earlier_seconds: float | None


@dataclass(frozen=True)
class BuildTrends:
    packages: Sequence[Card] = ()
    compile_times: Sequence[Card] = ()
    slowest: Sequence[SlowFile] = ()


def read_costs(database: Database, scope: Scope) -> BuildTrends | None:
    """Return None if the database has no builds of the pipeline."""
    return read_builds(database, lambda reader: _gather(reader, scope))


def _gather(reader: Reader, scope: Scope) -> BuildTrends | None:
    stage_ids = reader.stage_ids(scope.pipeline.name)
    if not stage_ids:
        return None
    packages: list[Card] = []
    compile_times: list[Card] = []
    slowest: list[SlowFile] = []
    for name, stage_id in sorted(stage_ids.items()):
        builds = reader.builds(stage_id)[::-1]
        if not builds or not scope.is_in_use(name.stage, builds[-1].started):
            continue
        packages += _package_cards(name, builds, scope)
        compiling_builds = [build for build in builds if build.compiled or build.cache_hits]
        if compiling_builds:
            compile_times.append(_compile_time_card(name, compiling_builds, scope))
            slowest += _slow_files(reader, name, stage_id, scope)
    return BuildTrends(
        packages, compile_times, heapq.nlargest(_MOST_SLOW_FILES, slowest, key=lambda file: file.seconds)
    )


def _package_cards(name: StageName, builds: Sequence[Build], scope: Scope) -> Iterator[Card]:
    sizes = defaultdict(list)
    for build in builds:
        for package_id, size in build.package_sizes.items():
            sizes[package_id].append(Point(_source_of(build), size))
    for package_id in sorted(sizes):
        yield cards.size_card(package_id, cards.place_of(name.stage, name.split), sizes[package_id], scope)


def _compile_time_card(name: StageName, builds: Sequence[Build], scope: Scope) -> Card:
    card = cards.time_card(name.stage, name.split, _compile_times(builds), scope)
    note = f"The sum of {plural(builds[-1].compiled, 'file')}"
    whole_builds = [build for build in builds if not build.cache_hits]
    if len(whole_builds) == len(builds):
        return replace(card, note=f"{note}.")
    # Such a total says more of the cache than of the commit.
    growth = cards.growth_of_time(_compile_times(whole_builds), scope)
    note += f", without {builds[-1].cache_hits:,} from the compiler cache."
    return replace(card, markers=(), growth=growth, note=note)


def _compile_times(builds: Sequence[Build]) -> list[Point]:
    return [Point(_source_of(build), build.compile_seconds) for build in builds]


def _slow_files(reader: Reader, name: StageName, stage_id: int, scope: Scope) -> list[SlowFile]:
    slowest = heapq.nlargest(_MOST_SLOW_FILES, reader.latest_times(name, stage_id), key=lambda past: past.seconds)
    earlier_seconds = {past.file: past.seconds for past in reader.latest_times(name, stage_id, before=scope.since)}
    place = cards.place_of(name.stage, name.split)
    return [SlowFile(past.file.source, place, past.seconds, earlier_seconds.get(past.file)) for past in slowest]


def _source_of(build: Build) -> Source:
    return Source(build.started, build.commit, build.url)
