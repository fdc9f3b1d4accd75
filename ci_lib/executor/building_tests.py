"""Builds what CTest's tests need: all of them, or those that a change reaches."""

import itertools
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from ci_lib.config.packages import CTestFolder, Tree
from ci_lib.config.root_paths import TOP, Root
from ci_lib.config.steps import Ninja
from ci_lib.errors import Fault, StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.executor.fingerprint_parts import building_environment, foreseen_conditions
from ci_lib.impact.analysis import Analysis, AnalysisContext, analyse
from ci_lib.impact.conditions_of_testing import UnknownConditions
from ci_lib.impact.discovered import BuiltTests
from ci_lib.impact.discovery_scripts import listing_programs
from ci_lib.impact.package_digests import digest_of_package
from ci_lib.impact.scan_cache import ScanCache
from ci_lib.impact.selection import Consumer, Selection, select, widest_file
from ci_lib.impact.units import UnitFinder
from ci_lib.impact.vouching import latest_verdicts
from ci_lib.ninja.build import NinjaBuild
from ci_lib.ninja.graph import BuildGraph, Kind, Node, count_compilations
from ci_lib.plan.model import Job
from ci_lib.plan.project import pipeline_files
from ci_lib.results.impact import SelectionSummary
from ci_lib.testing.choosing import choose
from ci_lib.testing.ctest_configuration import for_configuration
from ci_lib.testing.ctest_entries import by_unique_id, tests_of
from ci_lib.testing.ctest_listing import Entry, list_folder
from ci_lib.testing.launcher import Launcher, open_launcher
from ci_lib.testing.model import Test


class _CannotSelect(Exception):
    """Every test must be built. The text says why."""


def needs_other_packages(context: StageContext, step: Ninja) -> bool:
    """Return whether the tests' fingerprints cover packages that later steps of this stage are yet to make."""
    package = context.job.package_of_tests_in(step.folder)
    return package is not None and bool(_sibling_packages(context, package))


def build_tests(context: StageContext, step: Ninja, ninja: NinjaBuild) -> None:
    # A step since the configuration may have changed what CMake reads.
    ninja.build([ninja.file_name])
    started = time.monotonic()
    graph = BuildGraph(ninja.names, ninja.folder, ninja.file_name)
    _build_nodes(ninja, listing_programs(graph))
    with open_launcher(context.session, context.deadline) as launcher:
        entries = _list_entries(ninja, graph, launcher)
        if not entries:
            raise StageFailed(f"CTest knows no test in {step.folder}", hint="Is the project's option for tests on?")
        tests = tests_of(entries)
        finder = UnitFinder(graph, entries, tests)
        unit_ids: Collection[str] = finder.units
        if step.folder in context.job.only_tests:
            unit_ids = finder.needed_for(context.job.only_tests[step.folder])
            context.log.note(f"building {len(unit_ids):,} of {len(finder.units):,} tests")
        elif step.tests == "changed":
            unit_ids = _select_units(context, step, ninja, graph, finder, tests, launcher)
            context.log.note(f"selecting the tests took {time.monotonic() - started:.2f} s")
    _build_nodes(ninja, finder.roots_of(finder.units[unit_id] for unit_id in unit_ids))


def _list_entries(ninja: NinjaBuild, graph: BuildGraph, launcher: Launcher) -> dict[str, Entry]:
    """Return CTest's tests as the package will have them, by their ids."""
    arguments = ["--build-config", ninja.configuration] if ninja.configuration else []
    manifest = list_folder(launcher, ninja.names.in_session(ninja.folder), arguments, "ninja")

    def will_be_file(path: str) -> bool:
        name = ninja.names.of(path)
        return name in graph.producers or os.path.isfile(ninja.names.workspace / name)

    manifest = for_configuration(manifest, ninja.configuration, will_be_file, "ninja")
    # The project's default time limit decides a test's result as its own would.
    defaults = {"TIMEOUT": manifest.default_timeout} if manifest.default_timeout else {}
    entries = [entry.model_copy(update={"properties": defaults | entry.properties}) for entry in manifest.entries]
    return by_unique_id(entries)


def _build_nodes(ninja: NinjaBuild, nodes: Sequence[Node]) -> None:
    # Without a target, Ninja would build its default ones.
    if nodes:
        ninja.build([node.target for node in nodes])


def _select_units(
    context: StageContext,
    step: Ninja,
    ninja: NinjaBuild,
    graph: BuildGraph,
    finder: UnitFinder,
    tests: Sequence[Test],
    launcher: Launcher,
) -> Collection[str]:
    """Return the units to build. Leave their fingerprints for the package, and a summary for the stage's result."""
    package = context.job.package_of_tests_in(step.folder)
    if package is None:
        reason = f"the stage makes no package with `ctest: {step.folder}`"
        _summarise(context, graph, finder, finder.units, reason_for_all=reason)
        return finder.units

    analysis = _analyse(context, step, ninja, graph, finder, launcher)
    package_digests = _digests_of_siblings(context, package)
    try:
        selection = _select(context, package, finder, tests, analysis, package_digests)
    except _CannotSelect as error:
        selection = Selection(reasons=dict.fromkeys(finder.units, f"every test runs, since {error}"), unchanged={})
        _summarise(context, graph, finder, finder.units, reason_for_all=str(error))
    else:
        _summarise(context, graph, finder, selection.reasons, widest=widest_file(analysis.units, selection.reasons))
    built_tests = BuiltTests(finder.units, analysis.units, selection, package_digests, ninja.names)
    context.collector.built_tests[package] = built_tests
    return selection.reasons


def _analyse(
    context: StageContext, step: Ninja, ninja: NinjaBuild, graph: BuildGraph, finder: UnitFinder, launcher: Launcher
) -> Analysis:
    context.log.begin("working out what each test depends on")
    scan_ids = _scan_ids(context, ninja.folder)
    packages = context.job.stage.packages.values()
    analysis_context = AnalysisContext(
        step=step,
        launcher=launcher,
        jobs=ninja.jobs,
        deadline=context.deadline,
        environment=building_environment(context),
        earlier_scans=_read_scans(context, scan_ids),
        configuration_files=pipeline_files(context.plan.configuration, context.plan.included_files),
        project=context.plan.project,
        package_trees=[os.path.normpath(source.tree) for source in packages if isinstance(source, Tree)],
        build=partial(_build_nodes, ninja),
        show_activity=ninja.show_activity,
    )
    analysis = analyse(graph, finder, analysis_context)
    context.log.note(f"scanned {analysis.scanned_count:,} sources, and took {analysis.reused_count:,} scans from main")

    access = context.settings.records
    if access and access.writable_store:
        # The scans only save time.
        with suppress(Fault, OSError):
            records = access.writable_store.records(access.pipeline)
            records.write_scans(scan_ids[0], analysis.make_scan_cache().serialised(), context.deadline)
    return analysis


def _scan_ids(context: StageContext, folder: str) -> list[str]:
    """Return the ids under which main's scans may be stored. A build stores its own under the first."""
    ordinary_id = f"{context.job.id} {folder}"
    # A nightly often has another compiler, and its scans must not replace those that pull requests can use.
    scheduled_id = f"{ordinary_id} by schedule"
    if context.plan.facts.trigger == "schedule":
        return [scheduled_id, ordinary_id]
    return [ordinary_id, scheduled_id]


def _read_scans(context: StageContext, scan_ids: Sequence[str]) -> ScanCache | None:
    access = context.settings.records
    for records, scans_id in itertools.product(access.sources if access else (), scan_ids):
        with suppress(Fault, OSError):
            content = records.read_scans(scans_id, context.deadline)
            if content:
                return ScanCache.parse(content)
    return None


def _select(
    context: StageContext,
    package: str,
    finder: UnitFinder,
    tests: Sequence[Test],
    analysis: Analysis,
    package_digests: Mapping[str, str],
) -> Selection:
    access = context.settings.records
    if not context.job.selects_tests or access is None:
        raise _CannotSelect(context.job.reason_for_all_tests or "this kind of run selects none")
    consumers = _consumers(context, package, finder, tests, package_digests)
    try:
        look_up = partial(latest_verdicts, access, deadline=context.deadline)
        return select(finder.units, analysis.units, consumers, look_up)
    except (Fault, OSError) as error:
        raise _CannotSelect(f"the records of the main branch cannot be read: {error}") from error


def _consumers(
    context: StageContext, package: str, finder: UnitFinder, tests: Sequence[Test], package_digests: Mapping[str, str]
) -> list[Consumer]:
    jobs = _receivers_of(context, package)
    if not jobs:
        raise _CannotSelect(f"no stage of this run tests the package {package}")
    discovered_ids = [unit.id for unit in finder.units.values() if unit.discovered_program]
    consumers = []
    for job in {job.cell_id: job for job in jobs}.values():
        suites = {name: suite for name, suite in job.stage.tests.items() if suite.package == package}
        if not suites or _has_suite_in(job, finder.build_folder):
            raise _CannotSelect(f"{job.cell_id} takes the package {package} as a whole")
        for name, suite in suites.items():
            try:
                conditions = foreseen_conditions(context, job, name, package_digests)
            except UnknownConditions as error:
                raise _CannotSelect(str(error)) from None
            chosen_ids = [test.id for test in choose(name, suite, tests, None, lambda _note: None)]
            consumers.append(Consumer(job.cell_id, name, conditions, dict.fromkeys([*chosen_ids, *discovered_ids])))
    return consumers


def _has_suite_in(job: Job, build_folder: str) -> bool:
    """Return whether a suite finds its programs among the package's files, and so would not miss one that is absent."""
    paths = [path for suite in job.stage.tests.values() for path in suite.path]
    # Any other absolute path is in an installed package.
    workspace_paths = [Root(job.root).path(path) for path in paths if path.startswith(TOP) or not os.path.isabs(path)]
    return any(PurePosixPath(path).is_relative_to(build_folder) for path in workspace_paths)


def _summarise(
    context: StageContext,
    graph: BuildGraph,
    finder: UnitFinder,
    selected_ids: Collection[str],
    *,
    reason_for_all: str = "",
    widest: tuple[str | None, int] = (None, 0),
) -> None:
    enabled_units = [unit for unit in finder.units.values() if not unit.is_disabled]
    selected_units = [unit for unit in enabled_units if unit.id in selected_ids]
    # What the step's targets or a generator needed has been compiled already, and is no saving.
    built_nodes = [node for node in graph.nodes if node.kind is Kind.COMPILE and _exists(graph, node)]
    summary = SelectionSummary(
        selected_tests=len(selected_units),
        all_tests=len(enabled_units),
        selected_compilations=count_compilations(graph.built_with([*built_nodes, *finder.roots_of(selected_units)])),
        all_compilations=count_compilations(graph.built_with([*built_nodes, *finder.roots_of(enabled_units)])),
        reason_for_all=reason_for_all,
        widest_file=widest[0],
        widest_file_tests=widest[1],
    )
    context.record.selection = summary
    context.log.begin(f"building {summary}" + (f", since {reason_for_all}" if reason_for_all else ""))


def _exists(graph: BuildGraph, node: Node) -> bool:
    return os.path.exists(graph.names.workspace / node.outputs[0])


def _receivers_of(context: StageContext, package: str) -> list[Job]:
    package_id = context.job.package_id(package)
    jobs = context.plan.jobs.values()
    return [job for job in jobs if any(received.package == package_id for received in job.package_inputs)]


def _sibling_packages(context: StageContext, package: str) -> list[str]:
    """Return the names of the other packages of this stage that go to a stage which tests this one."""
    received_ids = {received.package for job in _receivers_of(context, package) for received in job.package_inputs}
    return [
        name
        for name, source in context.job.stage.packages.items()
        if context.job.package_id(name) in received_ids and not isinstance(source, CTestFolder)
    ]


def _digests_of_siblings(context: StageContext, package: str) -> dict[str, str]:
    digests = {}
    for name in _sibling_packages(context, package):
        source = context.job.stage.packages[name]
        if not isinstance(source, CTestFolder):
            digest = digest_of_package(source, context.collector.workspace_files, context.deadline)
            digests[context.job.package_id(name)] = digest
    return digests
