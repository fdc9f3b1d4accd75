"""Finds and fills the placeholders, `${NAME}`, in the configuration's text. `$${` is a literal `${`."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from pydantic import BaseModel

from ci_lib.config import limits
from ci_lib.config.problems import KeyPath
from ci_lib.config.sections import Conditional

# Text is either a "template", which may hold placeholders, or a condition, for which "when" stands.
TextKind = Literal["template", "when"]
# Says whether a condition is true.
Evaluate = Callable[[str], bool]

_ESCAPE = "$${"
_ESCAPE_OR_PLACEHOLDER = re.compile(r"\$\$\{|\$\{(?P<name>[^}]{0,200})(?P<closing_brace>\}?)")

_CONDITION_FIELDS = ("when", "rebuild", "strict")
# Scripts and conditions are never filled, so no value can become code. A matrix is where values come from.
_VERBATIM_FIELDS = frozenset({"run", "script", "check", "identify", "command", "matrix", *_CONDITION_FIELDS})
# A value that is filled into one of these regular expressions matches literally.
_REGEX_FIELDS = ("fail_on", "pattern")


def names_in(text: str) -> list[str]:
    """Return the names of the placeholders. One that is never closed is returned whole, as a name that cannot exist."""
    names = []
    for match in _ESCAPE_OR_PLACEHOLDER.finditer(text):
        if match["closing_brace"]:
            names.append(match["name"])
        elif match[0] != _ESCAPE:
            names.append(match[0])
    return names


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace each placeholder with its value, passed through `quote`. One without a value stays as it is.

    A value that itself looks like a placeholder is not filled again.
    """
    if "${" not in text:
        return text
    added_length = sum(len(values.get(name, "")) for name in names_in(text))
    if added_length > limits.VARIABLE_BYTES:
        raise ValueError(f"with its placeholders filled, a value is over {limits.VARIABLE_BYTES:,} bytes")

    def replacement(match: re.Match[str]) -> str:
        if match[0] == _ESCAPE:
            return "${"
        if match["closing_brace"] and match["name"] in values:
            return quote(values[match["name"]])
        return match[0]

    return _ESCAPE_OR_PLACEHOLDER.sub(replacement, text)


def walk(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, TextKind, str]]:
    """Yield the path, the kind and the text of each template and each condition under `value`."""
    if isinstance(value, str):
        yield path, "template", value
    elif isinstance(value, BaseModel):
        yield from _walk_section(value, path)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from walk(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from walk(child, (*path, index))


def _walk_section(section: BaseModel, path: KeyPath) -> Iterator[tuple[KeyPath, TextKind, str]]:
    for field, child in section:
        if field in _CONDITION_FIELDS and child is not None:
            yield (*path, field), "when", child
        elif _is_list_of_steps(field, child):
            for index, step in enumerate(child):
                if isinstance(step, BaseModel):
                    yield from walk(step, (*path, field, index))
        elif child and field not in _VERBATIM_FIELDS:
            yield from walk(child, (*path, _yaml_key(section, field)))


def fill_all(value: object, values: Mapping[str, str], evaluate: Evaluate, field: str = "") -> object:
    """Return `value` as plain data, with its placeholders filled and each `{when, then, else}` decided.

    `field` names the field of the model that holds `value`.
    """
    if isinstance(value, str):
        if field in _REGEX_FIELDS:
            return fill(value, values, quote=re.escape)
        return fill(value, values)
    if isinstance(value, dict):
        return {key: fill_all(child, values, evaluate) for key, child in value.items()}
    if isinstance(value, list):
        return [fill_all(child, values, evaluate, field) for child in value]
    if isinstance(value, Conditional):
        chosen = value.then if evaluate(value.when) else value.else_
        return fill_all(chosen, values, evaluate)
    if isinstance(value, BaseModel):
        return _fill_section(value, values, evaluate)
    return value


def _fill_section(section: BaseModel, values: Mapping[str, str], evaluate: Evaluate) -> dict[str, object]:
    data = {}
    for field in section.model_fields_set:
        child = getattr(section, field)
        if _is_list_of_steps(field, child):
            child = [fill_all(step, values, evaluate) if isinstance(step, BaseModel) else step for step in child]
        elif field not in _VERBATIM_FIELDS:
            child = fill_all(child, values, evaluate, field)
        data[_yaml_key(section, field)] = child
    return data


def _is_list_of_steps(field: str, value: object) -> bool:
    """Return whether this is a stage's `run`, whose scripts stay as they are, but whose other steps do not."""
    return field == "run" and isinstance(value, list)


def _yaml_key(section: BaseModel, field: str) -> str:
    return type(section).model_fields[field].alias or field
