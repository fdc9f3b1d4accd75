"""Works out which cells depend on which, and what they receive from each other."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ci_lib.config import limits, ordering, placeholders
from ci_lib.config.cells import Cell, PackageInput
from ci_lib.config.matrices import slug
from ci_lib.config.packages import CTestFolder
from ci_lib.config.problems import KeyPath, UnlocatedProblem, unknown_name_problem

# The keys by which a stage depends on others. The first two name stages, and the last two name packages.
_STAGE_KEYS = ("needs", "after")
_PACKAGE_KEYS = ("install", "fetch")
DEPENDENCY_KEYS = (*_STAGE_KEYS, *_PACKAGE_KEYS)


def _agree(cell: Cell, other: Cell) -> bool:
    """Return whether two cells have the same value on each axis that they share."""
    return all(other.values.get(axis, value) == value for axis, value in cell.values.items())


def _dependency_entries(cell: Cell) -> Iterator[tuple[str, str, KeyPath]]:
    """Yield the key, the text and the place in the file of each of the cell's dependencies."""
    for key in DEPENDENCY_KEYS:
        for index, entry in enumerate(getattr(cell.stage, key)):
            yield key, entry, ("stages", cell.name, key, index)

    # A suite installs its package, unless the stage says itself which cell's it takes.
    listed_names = {entry.partition(".")[0] for entry in (*cell.stage.install, *cell.stage.fetch)}
    for suite_name, suite in cell.stage.tests.items():
        if suite.package and suite.package not in listed_names:
            listed_names.add(suite.package)
            yield "install", suite.package, ("stages", cell.name, "tests", suite_name, "package")


class Linker:
    """Fills in the dependencies of cells, and adds whatever is wrong with them to `problems`."""

    def __init__(
        self,
        cells: dict[str, Cell],
        cells_by_stage: dict[str, list[Cell]],
        stage_by_package: dict[str, str],
        problems: list[UnlocatedProblem],
    ) -> None:
        self._cells = cells
        self._cells_by_stage = cells_by_stage
        self._stage_by_package = stage_by_package
        self._problems = problems
        # For a cell and one that it waits for, the place in the file that says so. A cycle is reported there.
        self._dependency_paths: dict[tuple[str, str], KeyPath] = {}
        # What is wrong for one cell of a stage is reported once, and not again for each of the others.
        self._reported_paths: set[KeyPath] = set()

    def link(self) -> dict[str, Cell]:
        """Link every cell, and return the cells, each after all that it waits for."""
        for cell in self._cells.values():
            self._add_dependencies(cell)
            self._decide_outputs_and_allowed_failures(cell)
        return self._ordered_cells()

    @property
    def _has_too_many_problems(self) -> bool:
        return len(self._problems) > limits.PROBLEMS

    def _add_dependencies(self, cell: Cell) -> None:
        for key, entry, path in _dependency_entries(cell):
            if path in self._reported_paths or self._has_too_many_problems:
                continue
            problem_count = len(self._problems)
            self._add_dependency(cell, key, entry, path)
            if len(self._problems) > problem_count:
                self._reported_paths.add(path)

    def _add_dependency(self, cell: Cell, key: str, entry: str, path: KeyPath) -> None:
        """Make `cell` depend on what one entry of its `key` names, such as "build" or "tests.${ARCH}"."""
        if any(name not in cell.values for name in placeholders.names_in(entry)):
            # This is reported with the other problems of placeholders.
            return
        target = placeholders.fill(entry, cell.values, quote=slug)
        name = target.partition(".")[0]
        stage_name = self._find_stage(key, name, path)
        if stage_name is None:
            return

        if target == name:
            dependencies = self._find_agreeing_cells(cell, stage_name, name, path)
        else:
            dependencies = self._find_named_cell(stage_name, name, target.removeprefix(name), path)
        dependency_ids = [dependency.id for dependency in dependencies]
        for dependency_id in dependency_ids:
            self._dependency_paths.setdefault((cell.id, dependency_id), path)

        if key == "after":
            cell.after.extend(dependency_ids)
        elif dependency_ids:
            cell.needs.append(tuple(dependency_ids))
        if key in _PACKAGE_KEYS:
            self._add_package_inputs(cell, name, dependencies, path, install=key == "install")
        if key == "fetch":
            cell.fetched_packages += [name + producer.suffix for producer in dependencies]

    def _find_stage(self, key: str, name: str, path: KeyPath) -> str | None:
        """Return the stage that `name` means under `key`: the stage of that name, or the one that makes the package."""
        if key in _STAGE_KEYS:
            if name in self._cells_by_stage:
                return name
            self._problems.append(unknown_name_problem(path, "stage", name, self._cells_by_stage))
            return None
        if name in self._stage_by_package:
            return self._stage_by_package[name]
        self._problems.append(unknown_name_problem(path, "package", name, self._stage_by_package))
        return None

    def _find_agreeing_cells(self, cell: Cell, stage_name: str, written_name: str, path: KeyPath) -> list[Cell]:
        candidates = self._cells_by_stage[stage_name]
        agreeing_cells = [candidate for candidate in candidates if _agree(cell, candidate)]
        if not agreeing_cells:
            example = written_name + candidates[0].suffix
            message = f"no cell of {stage_name!r} agrees with {cell.id!r}; name one, like {example!r}"
            self._problems.append(UnlocatedProblem(path, message))
        return agreeing_cells

    def _find_named_cell(self, stage_name: str, written_name: str, suffix: str, path: KeyPath) -> list[Cell]:
        """Return the stage's cell with this suffix, or all its shards, or an empty list if it has no such cell."""
        cell_id = stage_name + suffix
        if cell_id in self._cells:
            return [self._cells[cell_id]]
        shards = [candidate for candidate in self._cells_by_stage[stage_name] if cell_id in candidate.names]
        if shards:
            return shards
        known_names = [written_name + candidate.suffix for candidate in self._cells_by_stage[stage_name]]
        message = unknown_name_problem(path, "cell", written_name + suffix, known_names).message
        self._problems.append(UnlocatedProblem(path, message, unless_dropped=("stages", stage_name, "matrix")))
        return []

    def _add_package_inputs(
        self, cell: Cell, name: str, producers: list[Cell], path: KeyPath, *, install: bool
    ) -> None:
        """Let `cell` receive the package `name` from each of `producers`, beside the copies that it has already."""
        other_packages = []
        copies: dict[str, PackageInput] = {}
        for package_input in cell.package_inputs:
            if package_input.package.partition(".")[0] == name:
                copies[package_input.package] = package_input
            else:
                other_packages.append(package_input)

        new_producers = {name + producer.suffix: producer.id for producer in producers}
        # Copies from several cells cannot share a folder, so each then gets one with its full name.
        has_several_copies = len(copies.keys() | new_producers.keys()) > 1
        if has_several_copies:
            copies = {package: replace(copy, folder=package) for package, copy in copies.items()}
        holds_tests = any(isinstance(producer.stage.packages[name], CTestFolder) for producer in producers)
        for package, producer_id in new_producers.items():
            folder = package if has_several_copies else name
            copies.setdefault(package, PackageInput(package, producer_id, folder, install, holds_tests))
        cell.package_inputs = [*other_packages, *copies.values()]

        installed = [copy.package for copy in copies.values() if copy.install]
        if len(installed) > 1:
            message = f"{name!r} would be installed from several cells; name one, like {installed[0]!r}"
            self._problems.append(UnlocatedProblem(path, message, unless_dropped=("stages", cell.name, "matrix")))

    def _decide_outputs_and_allowed_failures(self, cell: Cell) -> None:
        """Work out whose outputs the cell receives, and whose failure it can bear.

        A cell cannot do without the files of one that it needs, so `allow_failure` does not hold between those two.
        """
        needed_ids = dict.fromkeys(itertools.chain(*cell.needs))
        cell.outputs_from = [need for need in needed_ids if self._cells[need].stage.outputs]

        producers = {package_input.producer for package_input in cell.package_inputs}
        producers.update(cell.outputs_from)
        for need in cell.waits_for:
            if self._cells[need].stage.allow_failure and need not in producers:
                cell.needs_allowed_to_fail.append(need)

        # A cell that is only waited for hands its outputs on too, unless it may fail.
        decided_ids = {*cell.needs_allowed_to_fail, *cell.outputs_from}
        for predecessor in dict.fromkeys(cell.after):
            if predecessor not in decided_ids and self._cells[predecessor].stage.outputs:
                cell.outputs_from.append(predecessor)

    def _ordered_cells(self) -> dict[str, Cell]:
        """Return the cells, each after all that it waits for. Each cycle is reported, and broken to find the next."""
        waits_for = {cell.id: cell.waits_for for cell in self._cells.values()}
        while cycle := ordering.find_cycle(waits_for):
            if self._has_too_many_problems:
                return self._cells
            path = self._dependency_paths[cycle[0], cycle[1]]
            message = f"stages wait for each other in a cycle: {' -> '.join(cycle)}"
            self._problems.append(UnlocatedProblem(path, message))
            # The whole stage is cut loose, or the same cycle would be reported for each of its cells.
            stage_name = self._cells[cycle[0]].name
            for cell in self._cells_by_stage[stage_name]:
                waits_for[cell.id] = []
        return {cell_id: self._cells[cell_id] for cell_id in ordering.in_written_order(waits_for)}
