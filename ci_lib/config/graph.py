"""Expands stages into cells, and works out which cells depend on which.

The graph depends on no parameter, so a Jenkinsfile can hold it. `matrices` makes each stage's cells, and
`dependencies` links them.
"""

from dataclasses import dataclass

from ci_lib.config import limits, placeholders
from ci_lib.config.cells import Cell, PackageInput, Shard
from ci_lib.config.dependencies import DEPENDENCY_KEYS, Linker
from ci_lib.config.matrices import expand_stage, size_problem
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import UnlocatedProblem

__all__ = [
    "DEPENDENCY_KEYS",
    "Cell",
    "Graph",
    "PackageInput",
    "Shard",
    "cells_of",
    "expand",
    "image_names",
]


@dataclass(frozen=True)
class Graph:
    """A pipeline's cells by id, each after all that it waits for, and whatever is wrong with their dependencies."""

    cells: dict[str, Cell]
    problems: list[UnlocatedProblem]


def expand(pipeline: Pipeline) -> Graph:
    problem = size_problem(pipeline)
    if problem:
        return Graph({}, [problem])
    return _GraphBuilder(pipeline).build()


def cells_of(pipeline: Pipeline) -> dict[str, Cell]:
    """Return the cells of a pipeline that has been checked, each after all that it waits for."""
    return expand(pipeline).cells


def image_names(stage: Stage) -> list[str]:
    """Return the stage's image, or every image that its `{when, then, else}` can choose."""
    return [text for _, kind, text in placeholders.walk(stage.image) if kind == "template"]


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


class _GraphBuilder:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._problems: list[UnlocatedProblem] = []
        self._cells: dict[str, Cell] = {}
        self._cells_by_stage: dict[str, list[Cell]] = {}
        self._stage_by_package: dict[str, str] = {}

    def build(self) -> Graph:
        for name in self._pipeline.stages:
            self._add_cells(name)
            self._register_packages(name)
        self._add_image_cells()
        linker = Linker(self._cells, self._cells_by_stage, self._stage_by_package, self._problems)
        return Graph(linker.link(), self._problems)

    def _add_cells(self, name: str) -> None:
        path = ("stages", name, "matrix")
        self._cells_by_stage[name] = []
        for cell in expand_stage(name, self._pipeline.stage(name)):
            if cell.id in self._cells:
                other_values = dict(self._cells[cell.id].values)
                message = f"the cells {other_values} and {cell.values} would both be named {cell.id!r}"
                self._problems.append(UnlocatedProblem(path, message))
                continue
            if len(cell.id) > limits.CELL_LENGTH:
                message = f"the cell's name {cell.id[:60]!r}... is over the limit of {limits.CELL_LENGTH} characters"
                self._problems.append(UnlocatedProblem(path, message))
            self._cells[cell.id] = cell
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
