"""Works out which cells a run is about when it is asked for certain stages or benchmarks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.config.graph import Cell
from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError


@dataclass(frozen=True)
class Selection:
    """The part of a pipeline that a run was asked for. The sets hold the ids of cells."""

    # The cells that were asked for by name, their own or that of their stage.
    named: set[str]
    # The benchmarks that were asked for by name, and the cells that are to run only those.
    benchmarks: Collection[str]
    measuring: set[str]
    # The cells that were asked for, and all that they wait for.
    included: set[str]


def select(cells: Mapping[str, Cell], stages: Collection[str], benchmarks: Collection[str]) -> Selection:
    """Return the selection that these names make, which is everything if there are none."""
    named = _named_cells(cells, stages)
    if stages:
        named_cells = [cell for cell in cells.values() if cell.id in named]
        measuring = _cells_with_benchmarks(named_cells, benchmarks)
        included = _with_needs(cells, named)
    elif benchmarks:
        measuring = _cells_with_benchmarks(list(cells.values()), benchmarks)
        included = _with_needs(cells, measuring)
    else:
        measuring = set()
        included = set(cells)
    return Selection(named=named, benchmarks=benchmarks, measuring=measuring, included=included)


def _named_cells(cells: Mapping[str, Cell], names: Collection[str]) -> set[str]:
    known_names: set[str] = set()
    for cell in cells.values():
        known_names.update(cell.names)
    for name in names:
        if name not in known_names:
            hint = suggestion(name, known_names) or " See: ci-lib plan"
            raise UsageError(f"unknown stage {name!r}.{hint}")
    return {cell.id for cell in cells.values() if not cell.names.isdisjoint(names)}


def _cells_with_benchmarks(cells: Sequence[Cell], names: Collection[str]) -> set[str]:
    known_names: set[str] = set()
    for cell in cells:
        known_names.update(cell.stage.benchmarks)
    for name in names:
        if name not in known_names:
            listing = ", ".join(sorted(known_names)) or "none"
            hint = suggestion(name, known_names) or f" These stages have: {listing}."
            raise UsageError(f"unknown benchmark {name!r}.{hint}")
    return {cell.id for cell in cells if any(name in cell.stage.benchmarks for name in names)}


def _with_needs(cells: Mapping[str, Cell], cell_ids: set[str]) -> set[str]:
    included = set(cell_ids)
    # Each cell comes after all that it waits for, so one pass from the end also finds the needs of needs.
    for cell in reversed(list(cells.values())):
        if cell.id in included:
            included.update(cell.waits_for)
    return included
