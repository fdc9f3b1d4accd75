"""The JSON Schema of `ci.yaml`, for editors.

The model describes a whole configuration, but a file may hold only a part of one. So the schema has each mapping twice.
Under its own name it is partial: no key is required, and null may delete any. `Whole<name>` applies in addition,
wherever nothing lies beneath that could supply the rest.
"""

import json
from collections.abc import Callable, Collection
from itertools import combinations
from typing import Any

from ci_lib.config.model import Pipeline

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_DEFINITIONS = "#/$defs/"
_WHOLE = "Whole"
_ANNOTATIONS = ("title", "description", "default")
_NULL = {"type": "null"}
_NAMES = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


def json_schema() -> str:
    model_schema = Pipeline.model_json_schema(by_alias=True)
    definitions: dict[str, Schema] = model_schema.pop("$defs")
    _add_composing_keys(model_schema, definitions["Stage"])

    partial_definitions = {}
    whole_definitions = {}
    for name, definition in definitions.items():
        _add_appending_keys(definition)
        partial_definitions[name] = _partial(definition)
        whole_definitions[_WHOLE + name] = _whole(definition)
    whole_stage = whole_definitions[f"{_WHOLE}Stage"]
    whole_definitions[f"{_WHOLE}Stage"] = {"if": _has_any("extends", "extends+"), "else": whole_stage}

    _add_appending_keys(model_schema)
    # A file differs from a pipeline built in code: it must state its version, and it may have `x-` keys.
    model_schema["required"] = ["version", *model_schema["required"]]
    model_schema["patternProperties"] = {"^x-": {"description": "Free for anchors."}}
    whole_file = _whole(model_schema)
    whole_file["properties"]["fragments"] = True
    pairs_of_required_keys = [{"required": list(pair)} for pair in combinations(model_schema["required"], 2)]
    schema = {
        "$schema": _DIALECT,
        **_partial(model_schema),
        # A file with two of the three required keys is meant to be whole, and not an overlay or an included file.
        "if": {"anyOf": pairs_of_required_keys, "not": _has_any("include", "include+")},
        "then": whole_file,
        "$defs": partial_definitions | whole_definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


def _add_composing_keys(file: Schema, stage: Schema) -> None:
    """Add the keys that are gone once the files are merged, and that the model therefore lacks."""
    file["properties"]["include"] = {**_NAMES, "description": "Files to merge under this one, counted from root."}
    file["properties"]["fragments"] = {
        "type": "object",
        "additionalProperties": {"$ref": f"{_DEFINITIONS}Stage"},
        "description": "Maps each name to some keys of a stage, which stages can extend.",
    }
    stage["properties"]["extends"] = {**_NAMES, "description": "Fragments to merge under this stage, in order."}


def _add_appending_keys(mapping: Schema) -> None:
    """Add `KEY+` beside each key that takes a list, and let it stand for `KEY` where that is required."""
    properties = mapping.get("properties", {})
    for key, value in list(properties.items()):
        if _takes_list(value):
            properties[f"{key}+"] = {
                **_without(value, _ANNOTATIONS),
                "description": f"Appends to the list {key} that is merged beneath.",
            }
    for key in list(mapping.get("required", ())):
        if f"{key}+" in properties:
            mapping["required"].remove(key)
            mapping.setdefault("allOf", []).append(_has_any(key, f"{key}+"))


def _takes_list(value: Schema) -> bool:
    alternatives = [*value.get("anyOf", ()), *value.get("oneOf", ())]
    return value.get("type") == "array" or any(map(_takes_list, alternatives))


def _has_any(*keys: str) -> Schema:
    return {"anyOf": [{"required": [key]} for key in keys]}


def _partial(schema: Schema) -> Schema:
    """Return the schema of a part of the value, which may be merged with other parts."""
    partial = _with_children(_without(schema, ("required", "allOf", "minItems", "minProperties")), _partial)
    if "oneOf" in partial:
        # Without its required keys, a mapping may fit several forms.
        partial["anyOf"] = partial.pop("oneOf")
    if "properties" in partial:
        partial["properties"] = {key: _or_null(child) for key, child in partial["properties"].items()}
    if isinstance(partial.get("additionalProperties"), dict):
        partial["additionalProperties"] = _or_null(partial["additionalProperties"])
    return partial


def _or_null(schema: Schema) -> Schema:
    rules = _without(schema, _ANNOTATIONS)
    alternatives = rules["anyOf"] if list(rules) == ["anyOf"] else [rules]
    if _NULL in alternatives:
        return schema
    return {**_without(schema, rules), "anyOf": [*alternatives, _NULL]}


def _whole(schema: Schema) -> Schema:
    """Return the schema with references to the whole mappings. Only the partial ones keep descriptions."""
    whole = _with_children(_without(schema, _ANNOTATIONS), _whole)
    if "$ref" in whole:
        whole["$ref"] = whole["$ref"].replace(_DEFINITIONS, _DEFINITIONS + _WHOLE)
    return whole


def _with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy in which `change` has been applied to each schema directly under this one."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword == "properties":
            copy[keyword] = {key: change(child) for key, child in value.items()}
        elif keyword in ("items", "additionalProperties") and isinstance(value, dict):
            copy[keyword] = change(value)
        elif keyword in ("anyOf", "oneOf"):
            copy[keyword] = [change(alternative) for alternative in value]
    return copy


def _without(schema: Schema, keywords: Collection[str]) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
