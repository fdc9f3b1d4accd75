"""Looks up which keys a mapping of `ci.yaml` may have, by following the model's type annotations."""

import typing

from pydantic import BaseModel

from ci_lib.config.model import Pipeline
from ci_lib.config.problems import KeyPath
from ci_lib.config.sections import Conditional


def keys_at(path: KeyPath) -> list[str]:
    """Return the keys that the mapping at `path` may have, or [] if its author chooses them, as under `stages`."""
    mapping_type: object = Pipeline
    for step in path:
        # An index changes nothing, since a list's annotation already leads to the mapping in its items.
        if isinstance(step, str):
            mapping_type = _mapping_type_in(_annotation_of(mapping_type, step))
    if not _is_model(mapping_type):
        return []
    return [field.alias or name for name, field in mapping_type.model_fields.items()]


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
