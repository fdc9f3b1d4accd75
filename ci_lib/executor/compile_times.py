"""Works out what a stage's `ninja` steps spent on each file, and compares that with the main branch."""

import gzip
import json
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from ci_lib.errors import Fault, StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.ninja.build import NinjaBuild
from ci_lib.ninja.graph import BuildGraph, Kind
from ci_lib.ninja.times import as_trace
from ci_lib.results.costs import CompileTime, CompileTimes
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

    trace = context.collector.own_artifact("ninja-trace.json")
    timings = [timing for build in builds for timing in build.timings]
    files.write_text(trace, context.secrets.mask(as_trace(timings, {hit.target for hit in hits})))
    # sccache does not say which files it has saved, and a hit would pass for a fast compilation.
    cache = context.job.stage.compiler_cache
    is_comparable = cache is None or cache.tool != "sccache"
    main_times = _read_main_times(context) if is_comparable else {}
    summary = _summary_of(misses, main_times)
    context.record.compile_times = summary.model_copy(
        update={"cache_hits": len(hits), "trace": str(trace.relative_to(context.settings.folder))}
    )
    if is_comparable:
        _write_main_times(context, main_times | {miss.object_name: miss.seconds for miss in misses})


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
    _, log = context.session.capture(_HITS_SCRIPT, context.deadline)
    paths = set()
    path = ""
    for line in log.splitlines():
        if line.startswith("# "):
            path = line.removeprefix("# ")
        else:
            paths.add(path)
    return paths


def _summary_of(misses: Sequence[_Compilation], main_times: dict[str, float]) -> CompileTimes:
    compared = [miss for miss in misses if miss.object_name in main_times]
    slowest = sorted(misses, key=lambda miss: -miss.seconds)[:_MOST_SLOWEST]
    return CompileTimes(
        count=len(misses),
        seconds=round(sum(miss.seconds for miss in misses), 3),
        compared_seconds=round(sum(miss.seconds for miss in compared), 3),
        main_seconds=round(sum(main_times[miss.object_name] for miss in compared), 3),
        slowest=tuple(
            CompileTime(source=miss.source, seconds=miss.seconds, main_seconds=main_times.get(miss.object_name))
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
