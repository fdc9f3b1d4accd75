"""`${NAME}` in the configuration's text. `$${` is a literal `${`."""

import re
from collections.abc import Callable, Iterator, Mapping

from pydantic import BaseModel

from ci_lib.config import limits
from ci_lib.config.document import KeyPath

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}]{0,200})(\}?)")
# Scripts and conditions are never templated, so no value can become code.
_CONDITIONS = ("when", "rebuild", "strict")
_VERBATIM = frozenset({"run", "check", "matrix", *_CONDITIONS})


def names_in(text: str) -> list[str]:
    """The names used. A placeholder that is never closed shows as a name that cannot exist."""
    found = (match for match in _PLACEHOLDER.finditer(text) if match[1] is not None)
    return [match[1] if match[2] else match[0] for match in found]


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace each placeholder once. One without a value stays as it is."""
    if "${" not in text:
        return text
    if sum(len(values.get(name, "")) for name in names_in(text)) > limits.VARIABLE_BYTES:
        raise ValueError(f"with its placeholders filled, a value is over {limits.VARIABLE_BYTES:,} bytes")

    def replacement(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        return quote(values[match[1]]) if match[2] and match[1] in values else match[0]

    return _PLACEHOLDER.sub(replacement, text)


def key_of(model: BaseModel, field: str) -> str:
    return type(model).model_fields[field].alias or field


def walk(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str, str]]:
    """Each piece of text under `value` as (path, kind, text). The kind is 'template' or 'when'."""
    if isinstance(value, str):
        yield path, "template", value
    elif isinstance(value, BaseModel):
        for field, child in value:
            if field in _CONDITIONS and child is not None:
                yield (*path, field), "when", child
            elif child and field not in _VERBATIM:
                yield from walk(child, (*path, key_of(value, field)))
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(child, (*path, key))


def filled(value: object, values: Mapping[str, str], choose: Callable[[str], bool], field: str = "") -> object:
    """`value` as plain data, with its placeholders filled and each `{when, then, else}` decided."""
    if isinstance(value, str):
        return fill(value, values, re.escape if field in ("fail_on", "pattern") else str)
    if isinstance(value, dict):
        return {key: filled(child, values, choose) for key, child in value.items()}
    if isinstance(value, list):
        return [filled(child, values, choose, field) for child in value]
    if not isinstance(value, BaseModel):
        return value
    fields = vars(value)
    if "then" in fields:
        return filled(fields["then" if choose(fields["when"]) else "else_"], values, choose)
    return {
        key_of(value, name): fields[name] if name in _VERBATIM else filled(fields[name], values, choose, name)
        for name in value.model_fields_set
    }
