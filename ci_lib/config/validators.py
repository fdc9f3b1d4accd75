"""Turns plain checks into pydantic's validators. A check takes text, and raises ValueError if it is wrong."""

import re
from collections.abc import Callable

from pydantic import AfterValidator, BeforeValidator, GetJsonSchemaHandler, ValidationInfo
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from ci_lib.config.problems import quoted

Check = Callable[[str], object]

# The validation context of data whose placeholders are filled. In such data, `${` is plain text.
PLACEHOLDERS_FILLED = "placeholders filled"
# The validation context of data from a file, where Python's names for keys do not count.
FROM_FILE = "from file"

# An editor's YAML parser takes `6.2` for a number and `true` for a boolean, where ci-lib reads text.
SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}


def checked(check: Check) -> AfterValidator:
    """Return a validator that runs `check` and leaves the text as it was written."""

    def validate(text: str) -> str:
        check(text)
        return text

    return AfterValidator(validate)


def check_after_substitution(check: Check) -> AfterValidator:
    """Return a validator like `checked`, except that it lets text pass until its placeholders are filled."""

    def validate(text: str, info: ValidationInfo) -> str:
        if info.context == PLACEHOLDERS_FILLED or "${" not in text:
            check(text)
        return text

    return AfterValidator(validate)


def require_match(text: str, pattern: str, expected: str) -> None:
    """Raise ValueError unless all of `text` matches. `expected` completes the message "... is not"."""
    if not re.fullmatch(pattern, text):
        raise ValueError(f"{quoted(text)} is not {expected}")


def matching(pattern: str, expected: str) -> Check:
    """Return `require_match` as a check."""
    return lambda text: require_match(text, pattern, expected)


def at_most(max_bytes: int) -> AfterValidator:
    def check(text: str) -> None:
        if len(text.encode()) > max_bytes:
            raise ValueError(f"the text is over the limit of {max_bytes:,} bytes")

    return checked(check)


def short_for(key: str) -> BeforeValidator:
    """Return a validator by which text alone stands for a mapping with just this key."""

    def expand(value: object) -> object:
        if isinstance(value, str):
            return {key: value}
        return value

    return BeforeValidator(expand)


class ShorthandSchema:
    """Tells editors that a value has a short form beside its long one.

    `short_schema` makes the schema of the short form from that of the long. By default the short form is a scalar.
    """

    def __init__(self, short_schema: Callable[[JsonSchemaValue], JsonSchemaValue] = lambda _: SCALAR_SCHEMA) -> None:
        self._short_schema = short_schema

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        long_schema = handler(core)
        return {"anyOf": [self._short_schema(long_schema), long_schema]}
