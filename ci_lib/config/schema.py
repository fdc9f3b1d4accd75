"""The JSON Schema of `ci.yaml`, for editors."""

import json

from ci_lib.config.model import Pipeline

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def json_schema() -> str:
    schema = {"$schema": _DIALECT, **Pipeline.model_json_schema(by_alias=True)}
    # A file differs from a pipeline built in code: it must state its version, and it may have `x-` keys.
    schema["required"] = ["version", *schema["required"]]
    schema["patternProperties"] = {"^x-": {"description": "Free for anchors."}}
    return json.dumps(schema, indent=2) + "\n"
