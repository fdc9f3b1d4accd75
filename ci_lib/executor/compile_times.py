"""Works out what a stage's `ninja` steps spent on each file, and compares that with the main branch."""

import gzip
import json
import os
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from ci_lib.costs import times_file
from ci_lib.costs.model import CompiledFile
from ci_lib.errors import Fault, StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.ninja.build import NinjaBuild
from ci_lib.ninja.graph import BuildGraph, Kind
from ci_lib.ninja.times import as_trace
from ci_lib.results.costs import CompileTime, CompileTimes
from ci_lib.runtime.base import BASH
from ci_lib.system import files

_MOST_SLOWEST = 20
# ccache logs the name of each source, and then what became of it.
_HITS_SCRIPT = """[[ -z ${CCACHE_STATSLOG-} ]] || grep -E '^# |_cache_hit$' "$CCACHE_STATSLOG" || true"""


class _Compilation(NamedTuple):
    # The object's name tells two compilations of one source apart.
    object_name: str
    target: str
    source: str
    seconds: float


def record_compile_times(context: StageContext, builds: Sequence[NinjaBuild]) -> None:
    """Put the times on the stage's record, write their trace, and remember those of the main branch."""
    misses: list[_Compilation] = []
    hits: list[_Compilation] = []
    hit_paths = _paths_of_cache_hits(context)
    for build in builds:
        hit_sources = {build.names.of(path, build.folder) for path in hit_paths}
        for compilation in _compilations_of(build):
            (hits if compilation.source in hit_sources else misses).append(compilation)
    if not misses and not hits:
        return

    # sccache does not say which files it has saved, and a hit would pass for a fast compilation.
    cache = context.job.stage.compiler_cache
    is_comparable = cache is None or cache.tool != "sccache"
    main_times = _read_main_times(context) if is_comparable else {}
    summary = _summary_of(context, misses, main_times)
    details = {"cache_hits": len(hits), "trace": _write_trace(context, builds, hits)}
    if is_comparable:
        details["all_files"] = _write_all_times(context, misses, hits)
        _write_main_times(context, main_times | {miss.object_name: miss.seconds for miss in misses})
    context.record.compile_times = summary.model_copy(update=details)


def _write_trace(context: StageContext, builds: Sequence[NinjaBuild], hits: Sequence[_Compilation]) -> str:
    """Write the trace of all the steps, and return its path in the run's folder."""
    path = context.collector.own_artifact("ninja-trace.json")
    steps = {f"ninja step {number}: {build.folder}": build.timings for number, build in enumerate(builds, 1)}
    files.write_text(path, as_trace(steps, {hit.target for hit in hits}, context.secrets.mask_name))
    return str(path.relative_to(context.settings.folder))


def _write_all_times(context: StageContext, misses: Sequence[_Compilation], hits: Sequence[_Compilation]) -> str:
    """Write what the history of builds is to record, and return its path in the run's folder."""

    def file_of(compilation: _Compilation) -> CompiledFile:
        return CompiledFile(_shown(context, compilation.source), _shown(context, compilation.object_name))

    times: dict[CompiledFile, float | None] = {file_of(hit): None for hit in hits}
    times |= {file_of(miss): miss.seconds for miss in misses}
    path = context.collector.own_artifact(times_file.NAME)
    times_file.write_times(path, times)
    return str(path.relative_to(context.settings.folder))


def _shown(context: StageContext, name: str) -> str:
    """Return a file's name without secrets, and with an escape for each byte that is not UTF-8."""
    return context.secrets.mask_name(name).encode(errors="backslashreplace").decode()


def _compilations_of(build: NinjaBuild) -> list[_Compilation]:
    if not build.timings:
        return []
    try:
        graph = BuildGraph(build.names, build.folder)
    except StageFailed:
        # The build has passed, and its times are no reason to fail it.
        return []
    compilations = []
    for timing in build.timings:
        node = graph.node_of_target(timing.output)
        if node and node.kind is Kind.COMPILE and node.inputs:
            compilations.append(_Compilation(node.outputs[0], timing.output, node.inputs[0], round(timing.seconds, 3)))
    return compilations


def _paths_of_cache_hits(context: StageContext) -> Collection[str]:
    if context.job.stage.compiler_cache is None:
        return ()
    # `capture` would cut a long log short, and the hits that it lost would pass for fast compilations.
    log = bytearray()
    context.session.run([*BASH, "-c", _HITS_SCRIPT], log.extend, context.deadline)
    paths = set()
    path = ""
    for line in os.fsdecode(bytes(log)).splitlines():
        if line.startswith("# "):
            path = line.removeprefix("# ")
        else:
            paths.add(path)
    return paths


def _summary_of(context: StageContext, misses: Sequence[_Compilation], main_times: dict[str, float]) -> CompileTimes:
    compared = [miss for miss in misses if miss.object_name in main_times]
    slowest = sorted(misses, key=lambda miss: -miss.seconds)[:_MOST_SLOWEST]
    return CompileTimes(
        count=len(misses),
        seconds=round(sum(miss.seconds for miss in misses), 3),
        compared_seconds=round(sum(miss.seconds for miss in compared), 3),
        main_seconds=round(sum(main_times[miss.object_name] for miss in compared), 3),
        slowest=tuple(
            CompileTime(
                source=_shown(context, miss.source), seconds=miss.seconds, main_seconds=main_times.get(miss.object_name)
            )
            for miss in slowest
        ),
    )


def _read_main_times(context: StageContext) -> dict[str, float]:
    """Return, by the name of its object, each file's time when the main branch last compiled it."""
    access = context.settings.records
    for records in access.sources if access else ():
        with suppress(Fault, OSError, EOFError, ValueError, zlib.error):
            content = records.read_compile_times(context.job.id, context.deadline)
            if content:
                return {name: float(seconds) for name, seconds in json.loads(gzip.decompress(content)).items()}
    return {}


def _write_main_times(context: StageContext, times: dict[str, float]) -> None:
    access = context.settings.records
    if access and access.writable_store:
        content = gzip.compress(json.dumps(times).encode())
        with suppress(Fault, OSError):
            access.writable_store.records(access.pipeline).write_compile_times(
                context.job.id, content, context.deadline
            )
