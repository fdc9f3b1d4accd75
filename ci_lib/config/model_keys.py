"""Looks up which keys and values a place in `ci.yaml` may have, by following the model's type annotations."""

import types
import typing
from collections.abc import Iterator

from pydantic import BaseModel

from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import KeyPath
from ci_lib.config.sections import Conditional
from ci_lib.config.steps import Ninja

# A file may have these keys, but the model lacks them, since they are gone once the files are merged.
_COMPOSING_KEYS: dict[object, list[str]] = {Pipeline: ["include", "fragments"], Stage: ["extends"]}
_MAPPINGS_WITH_FREE_KEYS = ((Benchmark, "metrics"), (Ninja, "data"))


def keys_at(path: KeyPath) -> list[str]:
    """Return the keys that the mapping at `path` may have, or [] if its author chooses them, as under `stages`."""
    mapping_type: object = Pipeline
    for step in path:
        # An index changes nothing, since a list's annotation already leads to the mapping in its items.
        if isinstance(step, str):
            mapping_type = _mapping_type_in(_annotation_of(mapping_type, step))
    if not _is_model(mapping_type):
        return []
    keys = [field.alias or name for name, field in mapping_type.model_fields.items()]
    return keys + _COMPOSING_KEYS.get(mapping_type, [])


def is_known_key(path: KeyPath) -> bool:
    """Return whether any form of the mapping above `path` may have that key."""
    return bool(_forms_at(path))


def has_free_keys(path: KeyPath) -> bool:
    """Return whether the keys of the mapping at `path` are any text, which may end in `+` as the glob `*.c++` does."""
    *parent_path, key = path or ("",)
    return any((form, key) in _MAPPINGS_WITH_FREE_KEYS for form in _forms_at(tuple(parent_path)) if _is_model(form))


def takes_list(path: KeyPath) -> bool:
    """Return whether the value at `path` may be a list."""
    return any(typing.get_origin(form) is list for form in _forms_at(path))


def takes_list_of_mappings(path: KeyPath) -> bool:
    """Return whether the value at `path` is a list for which a mapping may stand, as its only item."""
    return any(_mapping_type_in(form) for form in _forms_at(path) if typing.get_origin(form) is list)


def _forms_at(path: KeyPath) -> list[object]:
    """Return each type that the value at `path` may have. There are none if the model has no such place."""
    forms: list[object] = [Pipeline]
    for step in path:
        if isinstance(step, str):
            mapping_types = [_mapping_type_in(form) for form in forms]
            annotations = [_annotation_of(mapping_type, step) for mapping_type in mapping_types]
            forms = [form for annotation in annotations if annotation for form in _alternatives_in(annotation)]
    return forms


def _alternatives_in(annotation: object) -> Iterator[object]:
    """Yield the types that an annotation's unions and `Annotated` hold."""
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        yield from _alternatives_in(typing.get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for argument in typing.get_args(annotation):
            yield from _alternatives_in(argument)
    else:
        yield annotation


def _annotation_of(mapping_type: object, key: str) -> object:
    """Return the annotation of the value under `key`, or None if the mapping can have no such key."""
    if mapping_type is Conditional:
        # Its `then` and `else` may hold a further choice, but their annotations are forward references.
        return Conditional
    if typing.get_origin(mapping_type) is dict:
        _, value_annotation = typing.get_args(mapping_type)
        return value_annotation
    if _is_model(mapping_type) and key in mapping_type.model_fields:
        return mapping_type.model_fields[key].annotation
    return None


def _mapping_type_in(annotation: object) -> object:
    """Return the model or `dict[...]` inside an annotation's unions, lists and `Annotated`, or None if it has none."""
    if typing.get_origin(annotation) is dict or _is_model(annotation):
        return annotation
    for argument in typing.get_args(annotation):
        mapping_type = _mapping_type_in(argument)
        if mapping_type is not None:
            return mapping_type
    return None


def _is_model(annotation: object) -> typing.TypeGuard[type[BaseModel]]:
    # In Python 3.10, `list[str]` passes for a class, but `issubclass` refuses it.
    is_class = typing.get_origin(annotation) is None and isinstance(annotation, type)
    return is_class and issubclass(typing.cast(type, annotation), BaseModel)
