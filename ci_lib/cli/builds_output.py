"""What the `builds` commands print: tables for people, and JSON whose keys the page on the history of builds lists."""

from collections.abc import Sequence
from datetime import timezone

from ci_lib.cli.tables import print_json, print_table
from ci_lib.costs.model import Build, PastTime, StageName
from ci_lib.local.past_builds import PastBuild, PastSize
from ci_lib.report.builds import change_of_size
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import format_bytes, one_line, short_commit

_LONGEST_NAME_IN_TABLE = 200
_ORIGIN_HEADINGS = ("STARTED (UTC)", "COMMIT", "STAGE")
_ORIGIN_KEYS = {"run", "started", "url", "commit", "trigger", "node"}


def show_sizes(sizes: Sequence[PastSize], *, as_json: bool) -> None:
    if as_json:
        print_json(_size_as_json(past) for past in sizes)
        return
    rows = []
    for name, build, package, size, previous_size in sizes:
        change = change_of_size(size, previous_size) if previous_size else ""
        rows.append((*_origin_cells(name, build), package, format_bytes(size), change, build.url or build.run))
    print_table((*_ORIGIN_HEADINGS, "PACKAGE", "SIZE", "CHANGE", "BUILD"), rows)


def _size_as_json(past: PastSize) -> dict[str, object]:
    figures = {"package": past.package, "size": past.size, "previous_size": past.previous_size}
    return {**figures, **_origin_as_json(past.name, past.build)}


def show_totals(builds: Sequence[PastBuild], *, as_json: bool) -> None:
    if as_json:
        print_json(_total_as_json(name, build) for name, build in builds)
        return
    rows = []
    for name, build in builds:
        figures = (format_seconds(build.compile_seconds), f"{build.compiled:,}", f"{build.cache_hits:,}")
        rows.append((*_origin_cells(name, build), *figures, build.node or "", build.url or build.run))
    print_table((*_ORIGIN_HEADINGS, "TIME", "COMPILED", "CACHE HITS", "NODE", "BUILD"), rows)


def _total_as_json(name: StageName, build: Build) -> dict[str, object]:
    figures = {"seconds": build.compile_seconds, "compiled": build.compiled, "cache_hits": build.cache_hits}
    return {**figures, **_origin_as_json(name, build)}


def show_times(times: Sequence[PastTime], *, as_json: bool) -> None:
    if as_json:
        print_json(_time_as_json(past) for past in times)
        return
    rows = []
    for name, build, file, seconds in times:
        rows.append((*_origin_cells(name, build), format_seconds(seconds), build.node or "", _short(file.object)))
    print_table((*_ORIGIN_HEADINGS, "TIME", "NODE", "OBJECT"), rows)


def show_slowest(times: Sequence[PastTime], *, as_json: bool) -> None:
    if as_json:
        print_json(_time_as_json(past) for past in times)
        return
    rows = [(format_seconds(past.seconds), _place_of(past.name), _short(past.file.source)) for past in times]
    print_table(("TIME", "STAGE", "FILE"), rows)


def _time_as_json(past: PastTime) -> dict[str, object]:
    return {**past.file._asdict(), "seconds": past.seconds, **_origin_as_json(past.name, past.build)}


def _origin_as_json(name: StageName, build: Build) -> dict[str, object]:
    return {"stage": name.stage, "split": name.split, **build.model_dump(mode="json", include=_ORIGIN_KEYS)}


def _origin_cells(name: StageName, build: Build) -> tuple[str, str, str]:
    started = f"{build.started.astimezone(timezone.utc):%Y-%m-%d %H:%M}"
    return started, short_commit(build.commit or ""), _place_of(name)


def _place_of(name: StageName) -> str:
    return f"{name.stage} ({name.split})" if name.split else name.stage


def _short(name: str) -> str:
    return one_line(name, _LONGEST_NAME_IN_TABLE)
