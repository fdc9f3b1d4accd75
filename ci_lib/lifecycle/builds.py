"""A run's dealings with the history of builds: comparing its packages with the main branch's, and recording its costs.

A history that is down costs a warning, the comparison and the record. It fails no run.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ci_lib.costs.access import add_builds, read_builds
from ci_lib.costs.model import Build, BuildRecord, FileTimes, StageName
from ci_lib.costs.times_file import read_times
from ci_lib.errors import Fault, Interrupted, UsageError
from ci_lib.executor.package_sizes import is_partial_package
from ci_lib.lifecycle.tests import Databases
from ci_lib.plan.model import Job, Plan
from ci_lib.results.costs import PackageSize
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import StopSignal

if TYPE_CHECKING:
    from ci_lib.costs.reader import Reader

# The bytes of each package, by the id of its stage and then by its own.
_Sizes = dict[str, dict[str, int]]


def record_builds(
    run: RunResult,
    plan: Plan,
    folder: Path,
    warn: Callable[[str], None],
    databases: Databases,
    stop: StopSignal | None = None,
) -> RunResult:
    """Record a run of the main branch. Return any run with its packages' sizes, and with theirs on the main branch."""
    if run.status is Status.ABORTED:
        return run
    stages = {stage_id: _with_sizes(stage) for stage_id, stage in run.stages.items()}
    try:
        main_sizes = _read_main_sizes(plan, stages, warn, databases, stop)
        for stage_id, sizes in main_sizes.items():
            stages[stage_id] = _compared(stages[stage_id], plan.jobs[stage_id], sizes)
        if plan.sets_baseline:
            _record(plan, stages, folder, warn, databases, stop)
    except Interrupted as interruption:
        warn(f"the history of builds was left as it is: {interruption}")
    return run.model_copy(update={"stages": stages})


def _with_sizes(stage: StageResult) -> StageResult:
    """Add the sizes that a cached stage has had no chance to measure."""
    if stage.package_sizes or not stage.packages:
        return stage
    sizes = {name: PackageSize(size=sum(deb.size for deb in debs)) for name, debs in stage.packages.items()}
    return stage.model_copy(update={"package_sizes": sizes})


def _read_main_sizes(
    plan: Plan,
    stages: dict[str, StageResult],
    warn: Callable[[str], None],
    databases: Databases,
    stop: StopSignal | None,
) -> _Sizes:
    """Return the main branch's sizes for the stages that the records in the store have left without a comparison."""
    names = [
        StageName(plan.pipeline, plan.split, stage_id)
        for stage_id, stage in stages.items()
        if any(package.main_size is None for package in stage.package_sizes.values())
    ]
    found: _Sizes = {}

    def read_missing(reader: "Reader") -> None:
        stage_ids = reader.stage_ids(plan.pipeline)
        for name in names:
            if name in stage_ids and name.stage not in found:
                found[name.stage] = reader.sizes_before(stage_ids[name], plan.started)

    databases.read_in_turn(
        read=lambda database: read_builds(database, read_missing, stop),
        is_done=lambda: len(found) == len(names),
        warn=warn,
        trouble="the history of builds cannot be used, so sizes may not be compared with the main branch",
    )
    return found


def _compared(stage: StageResult, job: Job, main_sizes: dict[str, int]) -> StageResult:
    sizes = dict(stage.package_sizes)
    for name, source in job.stage.packages.items():
        package_id = job.package_id(name)
        package = sizes.get(package_id)
        # A size that the stage has found itself stays, since its budget was judged by that.
        if package and package.main_size is None and not is_partial_package(source, stage.selection):
            sizes[package_id] = PackageSize(size=package.size, main_size=main_sizes.get(package_id))
    return stage.model_copy(update={"package_sizes": sizes})


def _record(
    plan: Plan,
    stages: dict[str, StageResult],
    folder: Path,
    warn: Callable[[str], None],
    databases: Databases,
    stop: StopSignal | None,
) -> None:
    # The figures of a sick node are no evidence.
    sound_stages = {stage_id: stage for stage_id, stage in stages.items() if stage.status is not Status.FAULT}
    costly_stages = {name: stage for name, stage in sound_stages.items() if stage.package_sizes or stage.compile_times}
    if not costly_stages or databases.write_to is None or databases.write_to in databases.failed:
        return
    try:
        add_builds(databases.write_to(), _records_of(plan, costly_stages, folder, warn), stop)
    except (Fault, UsageError) as error:
        databases.failed.add(databases.write_to)
        warn(f"compile times and package sizes were not recorded in the history: {error}")


def _records_of(
    plan: Plan, stages: dict[str, StageResult], folder: Path, warn: Callable[[str], None]
) -> Iterator[BuildRecord]:
    """Yield one record at a time, so that a large matrix needs no more memory than one of its cells."""
    for stage_id, stage in stages.items():
        times: FileTimes = {}
        if stage.compile_times and stage.compile_times.all_files:
            try:
                times = read_times(folder / stage.compile_times.all_files)
            except UsageError as error:
                warn(f"only the total of the compile times of {stage_id} is recorded in the history: {error}")
        yield BuildRecord(StageName(plan.pipeline, plan.split, stage_id), _build_of(plan, stage), times)


def _build_of(plan: Plan, stage: StageResult) -> Build:
    build = Build(
        run=plan.id,
        started=plan.started,
        url=plan.url,
        commit=plan.facts.revision.commit,
        trigger=plan.facts.trigger,
        node=stage.node,
        package_sizes={package_id: package.size for package_id, package in stage.package_sizes.items()},
    )
    times = stage.compile_times
    if times is None or times.all_files is None:
        return build
    totals = {"compiled": times.count, "compile_seconds": times.seconds, "cache_hits": times.cache_hits}
    return build.model_copy(update=totals)
