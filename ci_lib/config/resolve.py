"""Makes a stage or an image concrete for one cell: its placeholders are filled, and its choices are made."""

from collections.abc import Mapping
from typing import TypeVar

from ci_lib.config import placeholders
from ci_lib.config.fields import as_text
from ci_lib.config.graph import Cell
from ci_lib.config.model import Stage
from ci_lib.config.sections import Section
from ci_lib.config.validators import PLACEHOLDERS_FILLED

SectionT = TypeVar("SectionT", bound=Section)


def as_variables(values: Mapping[str, str | bool]) -> dict[str, str]:
    """Return the values as placeholders and scripts get them, with booleans as "true" and "false"."""
    return {name: str(as_text(value)) for name, value in values.items()}


def resolve(section: SectionT, values: Mapping[str, str], evaluate: placeholders.Evaluate) -> SectionT:
    """Return a section with its placeholders filled and each `{when, then, else}` decided by `evaluate`.

    Raises ValueError if a value does not suit the place that it fills.
    """
    data = placeholders.fill_all(section, values, evaluate)
    return type(section).model_validate(data, context=PLACEHOLDERS_FILLED)


def axis_types(stage: Stage) -> dict[str, type]:
    """Return the type that each axis of a stage has in conditions.

    An axis that holds only true and false is a boolean, since the text 'false' would count as true.
    """
    types: dict[str, type] = {}
    for axes in stage.matrix:
        for axis, values in axes.items():
            if set(values) <= {"true", "false"}:
                types.setdefault(axis, bool)
            else:
                types[axis] = str
    return types


def axis_values(cell: Cell) -> dict[str, str | bool]:
    """Return the cell's value for each axis of its stage. An axis that only other cells have is empty or false."""
    values: dict[str, str | bool] = {}
    for axis, axis_type in axis_types(cell.stage).items():
        text = cell.values.get(axis, "")
        if axis_type is bool:
            values[axis] = text == "true"
        else:
            values[axis] = text
    return values
