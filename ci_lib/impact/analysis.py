"""From a configured build folder to a fingerprint for each unit of its tests."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from ci_lib.config.steps import Ninja
from ci_lib.impact import accounting
from ci_lib.impact.digests import digest_of
from ci_lib.impact.file_table import MISSING, FileTable, is_c_family
from ci_lib.impact.fingerprints import FilesOutsideGraph, Fingerprinter
from ci_lib.impact.references import Named, References
from ci_lib.impact.scan_cache import ScanCache
from ci_lib.impact.scanning import Scanner, ScanResults
from ci_lib.impact.units import UnitFinder
from ci_lib.ninja.graph import BuildGraph, Kind, Node, count_compilations
from ci_lib.plan.project import Project
from ci_lib.system import globs
from ci_lib.system.cancellation import Deadline
from ci_lib.system.id_globs import matching_ids
from ci_lib.testing.launcher import Launcher


@dataclass(frozen=True)
class AnalysisContext:
    step: Ninja
    launcher: Launcher
    jobs: int
    deadline: Deadline
    # A digest of the building stage's image, definition and variables.
    environment: str
    # What the main branch's latest build found.
    earlier_scans: ScanCache | None
    # The files that the pipeline was read from and its Jenkinsfile, for which the stages' definitions speak.
    configuration_files: Collection[str]
    project: Project
    # The folders of the stage's install trees, which are results and no inputs.
    package_trees: Collection[str]
    # Has Ninja build these nodes.
    build: Callable[[Sequence[Node]], None]
    show_activity: Callable[[str], None]


@dataclass(frozen=True)
class UnitImpact:
    # It is None if the unit can never be vouched for. `doubt` then says why.
    fingerprint: str | None
    doubt: str | None
    # The files that it depends on, and that differ from those of the main branch's latest build.
    changed_files: tuple[str, ...]
    # The files that the main branch had and this build lacks. Nothing tells any more which units they counted for.
    deleted_files: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    units: dict[str, UnitImpact]
    scanned_count: int
    reused_count: int
    make_scan_cache: Callable[[], ScanCache]


@dataclass(frozen=True)
class _Survey:
    """What is found in the sources of the nodes that the tests are known to need."""

    nodes: list[Node]
    table: FileTable
    scans: ScanResults
    named_by_node: dict[Node, list[Named]]
    named_by_unit: dict[str, Named]
    make_scan_cache: Callable[[], ScanCache]


def analyse(graph: BuildGraph, finder: UnitFinder, context: AnalysisContext) -> Analysis:
    survey = _survey(graph, finder, context, context.earlier_scans)
    reused_count = survey.scans.reused_count
    while _add_named_products(graph, finder, survey):
        survey = _survey(graph, finder, context, survey.make_scan_cache())

    table = survey.table
    scanned_files = {survey.scans.file_names[number] for number in survey.scans.numbers_in_use()}
    files = _files_outside_graph(graph, finder, survey, scanned_files, context)
    table.read([*files.unaccounted, *(name for node in survey.nodes for name in _sources_of(node, graph))])

    changed_files = _changed_files(table, context.earlier_scans)
    fingerprinter = Fingerprinter(graph, table, survey.scans, survey.named_by_node, changed_files)
    deleted_files = tuple(name for name in changed_files if table.digests[name] == MISSING)
    units = {}
    for unit_id, fingerprint in fingerprinter.of_units(finder, files).items():
        digest = None if fingerprint.doubt else digest_of(context.environment, fingerprint.digest)
        own_changed_files = tuple(fingerprinter.files_in(fingerprint.changed_files))
        units[unit_id] = UnitImpact(digest, fingerprint.doubt, own_changed_files, deleted_files)
    return Analysis(
        units=units,
        scanned_count=count_compilations(survey.nodes) - reused_count,
        reused_count=reused_count,
        make_scan_cache=survey.make_scan_cache,
    )


def _survey(graph: BuildGraph, finder: UnitFinder, context: AnalysisContext, earlier: ScanCache | None) -> _Survey:
    nodes = graph.built_with(finder.roots_of(finder.units.values()))
    # A generator may read files that it has not declared, so what it writes is the only safe thing to compare.
    context.build([node for node in nodes if node.kind is Kind.CUSTOM])

    is_left_out = accounting.listing_filter(graph.folder, context.package_trees)
    table = FileTable(graph.names, context.launcher, context.deadline, is_left_out)
    is_comparable = earlier is not None and earlier.environment == context.environment
    scanner = Scanner(graph, table, context.launcher, earlier if is_comparable else None)

    def show_progress(done: int, total: int) -> None:
        context.show_activity(f"scanning sources: {done:,} of {total:,} done")

    compilations = [node for node in nodes if node.kind is Kind.COMPILE]
    scans = scanner.scan(compilations, context.jobs, show_progress)
    references = References(graph, context.project.own_paths(table.listing), nodes, _spoken_for(context))
    return _Survey(
        nodes=nodes,
        table=table,
        scans=scans,
        named_by_node=references.of_nodes(nodes, scans),
        named_by_unit={unit.id: references.of_unit(unit) for unit in finder.units.values()},
        make_scan_cache=lambda: scanner.cache_of(scans, context.environment),
    )


def _spoken_for(context: AnalysisContext) -> Callable[[str], bool]:
    """Return a test for the files of which the configuration says who reads them, and for its own."""
    is_ignored = globs.matcher(context.step.ignore)
    data_matchers = [globs.matcher([glob]) for glob in context.step.data]

    def is_spoken_for(name: str) -> bool:
        return (
            name in context.configuration_files or is_ignored(name) or any(is_data(name) for is_data in data_matchers)
        )

    return is_spoken_for


def _add_named_products(graph: BuildGraph, finder: UnitFinder, survey: _Survey) -> bool:
    """Give the tests the products that they name. Return whether any of those has not been surveyed."""
    for unit in finder.units.values():
        # A test that runs the build tool may name a target that is meant not to compile.
        if not unit.runs_build_tool:
            unit.roots += survey.named_by_unit[unit.id].products
    products_by_node = {}
    for node, all_named in survey.named_by_node.items():
        products = [product for named in all_named for product in named.products]
        if products:
            products_by_node[node] = products
    finder.add_named_products(products_by_node)
    return len(graph.built_with(finder.roots_of(finder.units.values()))) > len(survey.nodes)


def _sources_of(node: Node, graph: BuildGraph) -> list[str]:
    return [name for name in (*node.inputs, *node.order_only) if name not in graph.producers]


def _files_outside_graph(
    graph: BuildGraph, finder: UnitFinder, survey: _Survey, scanned_files: Collection[str], context: AnalysisContext
) -> FilesOutsideGraph:
    step = context.step
    listing = survey.table.listing
    data_by_unit: dict[str, list[str]] = {}
    for glob, data_files in accounting.data_files(listing, step.data).items():
        unit_ids = _units_matching(step.data[glob], finder)
        # Globs that match no test are most likely a mistake, and must not make the files count for none.
        for unit_id in unit_ids or finder.units:
            data_by_unit.setdefault(unit_id, []).extend(data_files)

    open_files = list(filterfalse(_spoken_for(context), context.project.own_paths(listing)))
    unaccounted = accounting.unaccounted_files(open_files, graph, survey.nodes, scanned_files)
    sources = [name for name in open_files if is_c_family(name) or name not in graph.producers]
    return FilesOutsideGraph(unaccounted, data_by_unit, sources, survey.named_by_unit)


def _units_matching(id_globs: Sequence[str], finder: UnitFinder) -> set[str]:
    """Return the units that may hold such a test. The cases of a program are not known before it is built."""
    programs = {unit.id: unit.discovered_program for unit in finder.units.values() if unit.discovered_program}
    ids_by_program_name = {os.path.basename(program.outputs[0]): unit_id for unit_id, program in programs.items()}
    unit_ids = matching_ids(id_globs, finder.units)
    for glob in id_globs:
        program_names = matching_ids([glob], ids_by_program_name)
        if program_names:
            unit_ids.update(ids_by_program_name[name] for name in program_names)
        elif glob not in finder.units:
            unit_ids.update(programs)
    return unit_ids


def _changed_files(table: FileTable, earlier: ScanCache | None) -> list[str]:
    """Return the files that differ from the main branch's. They only explain a selection, and decide nothing."""
    if earlier is None:
        return []
    earlier_digests = earlier.digests_by_name()
    table.read(table.listing)
    # Other files, such as the libraries that are linked, were never noted.
    names = {*table.listing, *earlier_digests}.intersection(table.digests)
    return sorted(name for name in names if earlier_digests.get(name) != table.digests[name])
