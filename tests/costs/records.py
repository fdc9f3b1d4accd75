"""Synthetic records for the history of builds, and short ways to read them back."""

from datetime import datetime, timedelta, timezone

from ci_lib.costs.access import read_builds
from ci_lib.costs.model import Build, BuildRecord, CompiledFile, StageName

STAGE = StageName("project", "", "build")
START = datetime(2027, 1, 1, tzinfo=timezone.utc)


def record(day, times=None, *, name=STAGE, **package_sizes):
    """Return the record of the run of that day. `times` maps each source to its seconds, or to None for a cache hit."""
    times = times or {}
    compiled = [seconds for seconds in times.values() if seconds is not None]
    build = Build(
        run=str(day),
        started=START + timedelta(days=day),
        commit=f"{day:040}",
        package_sizes=package_sizes,
        compiled=len(compiled),
        compile_seconds=sum(compiled),
        cache_hits=len(times) - len(compiled),
    )
    return BuildRecord(name, build, {CompiledFile(source, f"{source}.o"): times[source] for source in times})


def read_stage(database, query, name=STAGE):
    """Return what `query(reader, stage_id)` gives, or None if the database does not know the stage."""

    def read(reader):
        stage_id = reader.stage_ids(name.pipeline).get(name)
        return None if stage_id is None else query(reader, stage_id)

    return read_builds(database, read)


def builds_in(database, name=STAGE):
    """Return the stage's builds, newest first."""
    return read_stage(database, lambda reader, stage_id: reader.builds(stage_id), name) or []


def times_of(database, source, name=STAGE):
    """Return a source's seconds by the id of the run."""
    times = read_stage(database, lambda reader, stage_id: list(reader.times_of_source(name, stage_id, source)), name)
    return {past.build.run: past.seconds for past in times}


def latest_times(database, name=STAGE):
    times = read_stage(database, lambda reader, stage_id: list(reader.latest_times(name, stage_id)), name)
    return {past.file.source: past.seconds for past in times}
