"""Notes how large a stage's packages are, and holds them to their budgets."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from ci_lib.config.fields import bytes_in, fraction_in
from ci_lib.config.packages import Budget, CTestFolder
from ci_lib.errors import Fault, StageFailed
from ci_lib.executor.context import StageRun
from ci_lib.results.costs import PackageSize
from ci_lib.results.impact import SelectionSummary
from ci_lib.results.run import StoredFile
from ci_lib.system.wording import format_bytes


def measure_packages(stage: StageRun, packages: Mapping[str, Sequence[StoredFile]]) -> None:
    """Put the packages' sizes on the stage's record. Raise StageFailed if one is over its budget."""
    job = stage.job
    main_sizes = _sizes_on_main(stage, packages)
    sizes = {}
    problems = []
    for name, source in job.stage.packages.items():
        package_id = job.package_id(name)
        main_size = None if is_partial_package(source, stage.record.selection) else main_sizes.get(package_id)
        sizes[package_id] = PackageSize(size=sum(deb.size for deb in packages[package_id]), main_size=main_size)
        if not isinstance(source, list) and source.budget:
            problems += _overruns(name, sizes[package_id], source.budget, stage)
    stage.record.package_sizes = sizes
    if problems:
        raise StageFailed("; ".join(problems), hint="Make it smaller, or raise its budget.")


def is_partial_package(source: object, selection: SelectionSummary | None) -> bool:
    """Return whether a package holds only the tests that a change reaches, so that no other size compares with it."""
    return isinstance(source, CTestFolder) and selection is not None and selection.is_partial


def _overruns(name: str, package: PackageSize, budget: Budget, stage: StageRun) -> list[str]:
    problems = []
    if budget.size and package.size > bytes_in(budget.size):
        problems.append(f"package {name} has {format_bytes(package.size)}, which is over its budget of {budget.size}")
    # What has been merged is the new measure. Otherwise the main branch would stay red, and never record it.
    if not budget.growth or stage.plan.sets_baseline:
        return problems
    if package.growth is None:
        stage.log.note(
            f"the growth of package {name} is not checked, since no size on the main branch compares with it"
        )
    elif package.growth > fraction_in(budget.growth):
        problems.append(
            f"package {name} has grown by {package.growth:.1%} to {format_bytes(package.size)}, "
            f"which is over its budget of {budget.growth}"
        )
    return problems


def _sizes_on_main(stage: StageRun, package_ids: Collection[str]) -> dict[str, int]:
    access = stage.settings.records
    if access is None or not package_ids:
        return {}
    try:
        for record in access.newest_first(stage.deadline):
            sizes: dict[str, int] = {}
            for deb in record.debs:
                package_id = PurePosixPath(deb.path).parent.name
                if deb.stage == stage.job.id and package_id in package_ids:
                    sizes[package_id] = sizes.get(package_id, 0) + deb.size
            if sizes:
                return sizes
    except (Fault, OSError) as error:
        stage.log.note(f"the sizes on the main branch cannot be read: {error}")
    return {}
