"""A cell's stage and image with their placeholders filled and their choices made."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from ci_lib.config import placeholders
from ci_lib.config.fields import FILLED, as_text
from ci_lib.config.graph import Cell
from ci_lib.config.model import Stage
from ci_lib.config.sections import Section

S = TypeVar("S", bound=Section)


def as_variables(values: Mapping[str, str | bool]) -> dict[str, str]:
    return {name: str(as_text(value)) for name, value in values.items()}


def resolve(section: S, values: Mapping[str, str], choose: Callable[[str], bool]) -> S:
    """Raises ValueError if a value does not suit the place that it fills."""
    return type(section).model_validate(placeholders.filled(section, values, choose), context=FILLED)


def boolean_axes(stage: Stage) -> set[str]:
    """The axes that hold only true and false. Conditions see booleans, since the text 'false' is true."""
    axes = [(axis, values) for mapping in stage.matrix for axis, values in mapping.items()]
    return {axis for axis, _ in axes} - {axis for axis, values in axes if set(values) - {"true", "false"}}


def axis_values(cell: Cell) -> dict[str, str | bool]:
    """Every axis of the stage; one that this cell's mapping lacks is empty."""
    values = {axis: "" for axes in cell.stage.matrix for axis in axes} | dict(cell.values)
    booleans = boolean_axes(cell.stage)
    return {axis: value == "true" if axis in booleans else value for axis, value in values.items()}
