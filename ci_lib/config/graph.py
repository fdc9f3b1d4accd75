"""Stages to cells, and the links between cells. It depends on no parameter, so a Jenkinsfile can hold it."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from ci_lib.config import limits, placeholders
from ci_lib.config.document import KeyPath
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import UnlocatedProblem, unknown


@dataclass(frozen=True)
class PackageInput:
    """A package that a cell receives. `package` names it in the run, `folder` under $CI_PACKAGES."""

    package: str
    producer: str
    folder: str
    install: bool


@dataclass
class Cell:
    """One run of a stage. A stage without a matrix has one cell."""

    id: str
    name: str
    stage: Stage
    values: Mapping[str, str]
    needs: list[tuple[str, ...]] = field(default_factory=list)  # of each group, one must not be skipped
    after: list[str] = field(default_factory=list)
    package_inputs: list[PackageInput] = field(default_factory=list)
    outputs_from: list[str] = field(default_factory=list)
    needs_allowed_to_fail: list[str] = field(default_factory=list)  # needs that may fail
    image_to_push: str | None = None  # the image that it builds and pushes; such a cell is not in the file

    @property
    def suffix(self) -> str:
        return self.id[len(self.name) :]

    @property
    def waits_for(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.needs, self.after)))


def expand(pipeline: Pipeline) -> tuple[dict[str, Cell], list[UnlocatedProblem]]:
    """The cells, each after all that it waits for, and whatever is wrong with their links."""
    graph = _Graph(pipeline)
    return graph.build(), graph.mistakes


def cells_of(pipeline: Pipeline) -> dict[str, Cell]:
    """The cells of a pipeline that has been checked."""
    return expand(pipeline)[0]


def _slug(value: str) -> str:
    # A stash's name may not end in a dot.
    return re.sub(r"[^A-Za-z0-9_.-]|\.$", "-", value) or "-"


def image_names(stage: Stage) -> list[str]:
    """Every side of the stage's choice of image."""
    return [text for _, kind, text in placeholders.walk(stage.image) if kind == "template"]


def _may_use(cell: Cell, image: str) -> bool:
    names = [placeholders.fill(name, cell.values) for name in image_names(cell.stage)]
    return any(name == image or ("${" in name and not set(name) & set(":/@")) for name in names)


def _size(stage: Stage) -> int:
    return sum(math.prod(map(len, axes.values())) for axes in stage.matrix) or 1


def _combinations(stage: Stage) -> Iterator[dict[str, str]]:
    for axes in stage.matrix or [{}]:
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))


class _Graph:
    def __init__(self, pipeline: Pipeline) -> None:
        self.mistakes: list[UnlocatedProblem] = []
        self._pipeline = pipeline
        self._cells: dict[str, Cell] = {}
        self._by_stage: dict[str, list[Cell]] = {}
        self._producers: dict[str, str] = {}
        self._links: dict[tuple[str, str], KeyPath] = {}
        self._wrong: set[KeyPath] = set()

    def build(self) -> dict[str, Cell]:
        if not self._fits():
            return {}
        for name in self._pipeline.stages:
            self._add_cells(name)
            self._add_packages(name)
        self._add_image_cells()
        for cell in self._cells.values():
            self._link(cell)
        return self._ordered()

    def _fits(self) -> bool:
        cells = values = text_bytes = 0
        for name in self._pipeline.stages:
            stage = self._pipeline.stage(name)
            size = _size(stage)
            cells += size
            values += size * sum(1 for _ in placeholders.walk(stage))
            text_bytes += size * len(stage.model_dump_json(exclude_unset=True, exclude={"matrix"}))
            if cells > limits.STAGES or values > limits.VALUES or text_bytes > limits.TEXT_BYTES:
                limit = f"{limits.STAGES:,} stages" if cells > limits.STAGES else limits.CONTENT
                message = f"with its matrices expanded, the pipeline is over the limit of {limit}"
                self.mistakes.append(UnlocatedProblem(("stages", name, "matrix"), message))
                return False
        return True

    def _add_cells(self, name: str) -> None:
        stage, path = self._pipeline.stage(name), ("stages", name, "matrix")
        self._by_stage[name] = []
        for values in _combinations(stage):
            id_ = ".".join([name, *map(_slug, values.values())])
            if id_ in self._cells:
                both = f"{dict(self._cells[id_].values)} and {values}"
                self.mistakes.append(UnlocatedProblem(path, f"the cells {both} would both be named {id_!r}"))
                continue
            if len(id_) > limits.CELL_LENGTH:
                message = f"the cell's name {id_[:60]!r}... is over the limit of {limits.CELL_LENGTH} characters"
                self.mistakes.append(UnlocatedProblem(path, message))
            self._cells[id_] = Cell(id_, name, stage, values)
            self._by_stage[name].append(self._cells[id_])

    def _add_image_cells(self) -> None:
        """An image with a registry is made by one cell, before all that may use it."""
        cells, default = list(self._cells.values()), self._pipeline.defaults.agent or ""
        for name, image in self._pipeline.images.items():
            users = [cell for cell in cells if image.registry and _may_use(cell, name)]
            if users and (id_ := f"image-{name}") in self._by_stage:
                message = f"{id_!r} is the name of the stage that pushes the image {name!r}; choose another"
                self.mistakes.append(UnlocatedProblem(("stages", id_), message, at_key=True))
            elif users:
                agent = image.agent or ("" if "${" in default else default)
                self._cells[id_] = Cell(id_, id_, Stage(agent=agent or None), {}, image_to_push=name)
                for cell in users:
                    cell.after.append(id_)

    def _add_packages(self, name: str) -> None:
        for package in self._pipeline.stages[name].packages:
            if self._producers.setdefault(package, name) != name:
                message = f"stage {self._producers[package]!r} makes a package {package!r} too; rename one"
                self.mistakes.append(UnlocatedProblem(("stages", name, "packages", package), message, at_key=True))

    def _link(self, cell: Cell) -> None:
        for key in "needs", "after", "install", "fetch":
            for index, written in enumerate(getattr(cell.stage, key)):
                path = ("stages", cell.name, key, index)
                # What is wrong for one cell is reported once, not for each of them.
                if path not in self._wrong and len(self.mistakes) <= limits.MISTAKES:
                    before = len(self.mistakes)
                    self._link_one(cell, key, written, path)
                    if len(self.mistakes) > before:
                        self._wrong.add(path)
        cell.outputs_from = [i for i in dict.fromkeys(itertools.chain(*cell.needs)) if self._cells[i].stage.outputs]
        delivering = {package_input.producer for package_input in cell.package_inputs}.union(cell.outputs_from)
        cell.needs_allowed_to_fail = [
            i for i in cell.waits_for if self._cells[i].stage.allow_failure and i not in delivering
        ]
        # A stage that is only waited for hands its outputs on too, unless it may fail.
        settled = {*cell.needs_allowed_to_fail, *cell.outputs_from}
        waited = [i for i in dict.fromkeys(cell.after) if i not in settled]
        cell.outputs_from += [i for i in waited if self._cells[i].stage.outputs]

    def _link_one(self, cell: Cell, key: str, written: str, path: KeyPath) -> None:
        if set(placeholders.names_in(written)) - cell.values.keys():
            return  # reported with the other placeholders
        name, dot, rest = placeholders.fill(written, cell.values, _slug).partition(".")
        known: Mapping[str, object] = self._by_stage if key in ("needs", "after") else self._producers
        if name not in known:
            self.mistakes.append(unknown(path, "stage" if known is self._by_stage else "package", name, known))
            return
        stage = name if known is self._by_stage else self._producers[name]
        found = self._partners(cell, stage, dot + rest, name, path)
        for other in found:
            self._links.setdefault((cell.id, other.id), path)
        if key == "after":
            cell.after += [other.id for other in found]
        elif found:
            cell.needs.append(tuple(other.id for other in found))
        if key in ("install", "fetch"):
            self._take(cell, name, found, key == "install", path)

    def _partners(self, cell: Cell, stage: str, suffix: str, written: str, path: KeyPath) -> list[Cell]:
        candidates = self._by_stage[stage]
        if suffix and stage + suffix in self._cells:
            return [self._cells[stage + suffix]]
        if suffix:
            mistake = unknown(path, "cell", written + suffix, [written + other.suffix for other in candidates])
            self.mistakes.append(UnlocatedProblem(path, mistake.message, unless_dropped=("stages", stage, "matrix")))
            return []
        found = [c for c in candidates if all(c.values.get(k, v) == v for k, v in cell.values.items())]
        if not found:
            message = f"no cell of {stage!r} agrees with {cell.id!r}; name one, like {written + candidates[0].suffix!r}"
            self.mistakes.append(UnlocatedProblem(path, message))
        return found

    def _take(self, cell: Cell, name: str, producers: list[Cell], install: bool, path: KeyPath) -> None:
        same = {
            package_input.package: package_input
            for package_input in cell.package_inputs
            if package_input.package.partition(".")[0] == name
        }
        others = [package_input for package_input in cell.package_inputs if package_input.package not in same]
        new = {name + producer.suffix: producer.id for producer in producers if name + producer.suffix not in same}
        several = len(same) + len(new) > 1
        cell.package_inputs = [
            *others,
            *(
                replace(package_input, folder=package_input.package) if several else package_input
                for package_input in same.values()
            ),
            *(PackageInput(package, id_, package if several else name, install) for package, id_ in new.items()),
        ]
        installed = [
            package_input.package for package_input in cell.package_inputs[len(others) :] if package_input.install
        ]
        if len(installed) > 1:
            message = f"{name!r} would be installed from several cells; name one, like {installed[0]!r}"
            self.mistakes.append(UnlocatedProblem(path, message, unless_dropped=("stages", cell.name, "matrix")))

    def _ordered(self) -> dict[str, Cell]:
        waits = {id_: cell.waits_for for id_, cell in self._cells.items()}
        while cycle := _find_cycle(waits):
            if len(self.mistakes) > limits.MISTAKES:
                return self._cells
            message = f"stages wait for each other in a cycle: {' -> '.join(cycle)}"
            self.mistakes.append(UnlocatedProblem(self._links[cycle[0], cycle[1]], message))
            # One report for the stages, not one for each of their cells.
            for cell in self._by_stage[self._cells[cycle[0]].name]:
                waits[cell.id] = []
        return {id_: self._cells[id_] for id_ in _in_written_order(waits)}


def _find_cycle(waits: Mapping[str, list[str]]) -> list[str]:
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _in_written_order(waits: Mapping[str, list[str]]) -> list[str]:
    """As the author wrote them, except that a cell comes after those it waits for."""
    placed: dict[str, None] = {}
    pending = list(reversed(list(waits)))
    while pending:
        if early := [other for other in waits[pending[-1]] if other not in placed]:
            pending += reversed(early)
        else:
            placed[pending.pop()] = None
    return list(placed)
