"""Expands stages into cells, and works out which cells depend on which.

The graph depends on no parameter, so a Jenkinsfile can hold it.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ci_lib.config import limits, ordering, placeholders
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.packages import CTestFolder
from ci_lib.config.problems import KeyPath, UnlocatedProblem, unknown_name_problem

# The keys by which a stage depends on others. The first two name stages, and the last two name packages.
_STAGE_KEYS = ("needs", "after")
_PACKAGE_KEYS = ("install", "fetch")
DEPENDENCY_KEYS = (*_STAGE_KEYS, *_PACKAGE_KEYS)


@dataclass(frozen=True)
class PackageInput:
    """A package that a cell receives."""

    # The package's name in the run, which ends like the id of the cell that makes it: "tests.gfx90a".
    package: str
    # The id of that cell.
    producer: str
    # The package's folder under $CI_PACKAGES.
    folder: str
    install: bool
    # Whether it is made with `ctest`. Installing such a package puts its files into the workspace.
    holds_tests: bool = False


@dataclass(frozen=True)
class Shard:
    """One of the cells over which a stage's tests are split. The first has the number 1."""

    number: int
    count: int

    @property
    def suffix(self) -> str:
        return f".{self.number}of{self.count}"


def without_shard(cell_id: str) -> str:
    """Return what the ids of a cell's shards have in common: "test.gfx90a" for "test.gfx90a.2of3"."""
    return re.sub(r"\.[0-9]+of[0-9]+$", "", cell_id)


@dataclass
class Cell:
    """One run of a stage, for one combination of its matrix's values. A stage without a matrix has one cell."""

    # The stage's name and the cell's values, joined by dots: "test.gfx90a".
    id: str
    # The stage's name.
    name: str
    # The stage, with the defaults filled in.
    stage: Stage
    # The value of each axis.
    values: Mapping[str, str]
    # Groups of cells that must pass. The cell is skipped if a whole group is.
    needs: list[tuple[str, ...]] = field(default_factory=list)
    # Cells that must pass unless they are skipped.
    after: list[str] = field(default_factory=list)
    package_inputs: list[PackageInput] = field(default_factory=list)
    # The cells whose `outputs` this one receives.
    outputs_from: list[str] = field(default_factory=list)
    # The cells that it waits for, but whose failure does not block it.
    needs_allowed_to_fail: list[str] = field(default_factory=list)
    # The image that the cell builds and pushes. ci-lib adds such a cell itself: it is not in the file.
    image_to_push: str | None = None
    shard: Shard | None = None

    @property
    def names(self) -> set[str]:
        """The names by which a user may mean the cell: its id, that without its shard, and its stage's name."""
        id_without_shard = self.id.removesuffix(self.shard.suffix) if self.shard else self.id
        return {self.id, id_without_shard, self.name}

    @property
    def suffix(self) -> str:
        """The part of the id that follows the stage's name: ".gfx90a", or "" without a matrix."""
        return self.id.removeprefix(self.name)

    @property
    def waits_for(self) -> list[str]:
        """The ids of all cells that must have ended before this one starts, each once."""
        return list(dict.fromkeys(itertools.chain(*self.needs, self.after)))


@dataclass(frozen=True)
class Graph:
    """A pipeline's cells by id, each after all that it waits for, and whatever is wrong with their dependencies."""

    cells: dict[str, Cell]
    problems: list[UnlocatedProblem]


def expand(pipeline: Pipeline) -> Graph:
    size_problem = _size_problem(pipeline)
    if size_problem:
        return Graph({}, [size_problem])
    return _GraphBuilder(pipeline).build()


def cells_of(pipeline: Pipeline) -> dict[str, Cell]:
    """Return the cells of a pipeline that has been checked, each after all that it waits for."""
    return expand(pipeline).cells


def image_names(stage: Stage) -> list[str]:
    """Return the stage's image, or every image that its `{when, then, else}` can choose."""
    return [text for _, kind, text in placeholders.walk(stage.image) if kind == "template"]


def _size_problem(pipeline: Pipeline) -> UnlocatedProblem | None:
    """Return a problem if expanding the matrices would go over a limit. This is worked out without expanding them."""
    total_cells = 0
    total_values = 0
    total_text_bytes = 0
    for name in pipeline.stages:
        stage = pipeline.stage(name)
        cell_count = _count_cells(stage)
        values_per_cell = len(list(placeholders.walk(stage)))
        text_bytes_per_cell = len(stage.model_dump_json(exclude_unset=True, exclude={"matrix"}))
        total_cells += cell_count
        total_values += cell_count * values_per_cell
        total_text_bytes += cell_count * text_bytes_per_cell

        if total_cells > limits.STAGES:
            limit = f"{limits.STAGES:,} stages"
        elif total_values > limits.VALUES or total_text_bytes > limits.TEXT_BYTES:
            limit = limits.CONTENT
        else:
            continue
        message = f"with its matrices expanded, the pipeline is over the limit of {limit}"
        return UnlocatedProblem(("stages", name, "matrix"), message)
    return None


def _count_cells(stage: Stage) -> int:
    if not stage.matrix:
        return stage.shards
    total = 0
    for axes in stage.matrix:
        total += math.prod(len(values) for values in axes.values())
    return total * stage.shards


def _shards_of(stage: Stage) -> list[Shard | None]:
    if stage.shards == 1:
        return [None]
    return [Shard(number, stage.shards) for number in range(1, stage.shards + 1)]


def _combinations(stage: Stage) -> Iterator[dict[str, str]]:
    """Yield the values of each of the stage's cells."""
    if not stage.matrix:
        yield {}
    for axes in stage.matrix:
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))


def _slug(value: str) -> str:
    """Return an axis's value as it appears in a cell's id."""
    # The id becomes the name of a Jenkins stash, which may not end in a dot.
    return re.sub(r"[^A-Za-z0-9_.-]|\.$", "-", value) or "-"


def _may_use_image(cell: Cell, image: str) -> bool:
    for template in image_names(cell.stage):
        name = placeholders.fill(template, cell.values)
        if name == image:
            return True
        # A parameter could name any of the pipeline's images, unless the text around it shows a reference.
        is_reference = any(sign in name for sign in ":/@")
        if "${" in name and not is_reference:
            return True
    return False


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


class _GraphBuilder:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._problems: list[UnlocatedProblem] = []
        self._cells: dict[str, Cell] = {}
        self._cells_by_stage: dict[str, list[Cell]] = {}
        self._stage_by_package: dict[str, str] = {}
        # For a cell and one that it waits for, the place in the file that says so. A cycle is reported there.
        self._dependency_paths: dict[tuple[str, str], KeyPath] = {}
        # What is wrong for one cell of a stage is reported once, and not again for each of the others.
        self._reported_paths: set[KeyPath] = set()

    def build(self) -> Graph:
        for name in self._pipeline.stages:
            self._add_cells(name)
            self._register_packages(name)
        self._add_image_cells()
        for cell in self._cells.values():
            self._add_dependencies(cell)
            self._decide_outputs_and_allowed_failures(cell)
        return Graph(self._ordered_cells(), self._problems)

    @property
    def _has_too_many_problems(self) -> bool:
        return len(self._problems) > limits.PROBLEMS

    def _add_cells(self, name: str) -> None:
        stage = self._pipeline.stage(name)
        path = ("stages", name, "matrix")
        self._cells_by_stage[name] = []
        for values, shard in itertools.product(_combinations(stage), _shards_of(stage)):
            slugs = [_slug(value) for value in values.values()]
            cell_id = ".".join([name, *slugs]) + (shard.suffix if shard else "")
            if cell_id in self._cells:
                other_values = dict(self._cells[cell_id].values)
                message = f"the cells {other_values} and {values} would both be named {cell_id!r}"
                self._problems.append(UnlocatedProblem(path, message))
                continue
            if len(cell_id) > limits.CELL_LENGTH:
                message = f"the cell's name {cell_id[:60]!r}... is over the limit of {limits.CELL_LENGTH} characters"
                self._problems.append(UnlocatedProblem(path, message))
            cell = Cell(cell_id, name, stage, values, shard=shard)
            self._cells[cell_id] = cell
            self._cells_by_stage[name].append(cell)

    def _register_packages(self, stage_name: str) -> None:
        for package in self._pipeline.stages[stage_name].packages:
            if package in self._stage_by_package:
                path = ("stages", stage_name, "packages", package)
                message = f"stage {self._stage_by_package[package]!r} makes a package {package!r} too; rename one"
                self._problems.append(UnlocatedProblem(path, message, at_key=True))
            else:
                self._stage_by_package[package] = stage_name

    def _add_image_cells(self) -> None:
        """Add a cell for each image that has a registry, to build and push it before any cell may use it."""
        stage_cells = list(self._cells.values())
        for name, image in self._pipeline.images.items():
            if not image.registry:
                continue
            users = [cell for cell in stage_cells if _may_use_image(cell, name)]
            if users:
                self._add_image_cell(name, users)

    def _add_image_cell(self, image_name: str, users: list[Cell]) -> None:
        cell_id = f"image-{image_name}"
        if cell_id in self._cells_by_stage:
            message = f"{cell_id!r} is the name of the stage that pushes the image {image_name!r}; choose another"
            self._problems.append(UnlocatedProblem(("stages", cell_id), message, at_key=True))
            return
        stage = Stage(agent=self._agent_for_image(image_name))
        self._cells[cell_id] = Cell(id=cell_id, name=cell_id, stage=stage, values={}, image_to_push=image_name)
        for user in users:
            user.after.append(cell_id)

    def _agent_for_image(self, image_name: str) -> str | None:
        own_agent = self._pipeline.images[image_name].agent
        if own_agent:
            return own_agent
        default_agent = self._pipeline.defaults.agent
        # An image's cell has no values to fill a placeholder with.
        if default_agent and "${" not in default_agent:
            return default_agent
        return None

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
        target = placeholders.fill(entry, cell.values, quote=_slug)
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
