"""What all data that travels as JSON is built from."""

import os
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer

_ESCAPED_BYTE = re.compile(r"\\udc(?P<hex>[89a-f][0-9a-f])")


def _escape_undecodable_bytes(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


# File names and tools' output need not be UTF-8, but JSON must be. The serializer is for `model_copy`, which
# does not validate.
Printable = Annotated[str, AfterValidator(_escape_undecodable_bytes), PlainSerializer(_escape_undecodable_bytes)]


def name_on_disk(printable: str) -> str:
    """Return the name of the file that a record names with a `Printable`."""
    return _ESCAPED_BYTE.sub(lambda escape: os.fsdecode(bytes.fromhex(escape["hex"])), printable)


class Record(BaseModel):
    """Frozen data that travels as JSON. Keys from a later release are passed over."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def without_unset(keys: dict[str, object], *names: str) -> dict[str, object]:
    """Return a record's data without those of the named keys that are None, as earlier releases wrote it."""
    return {name: value for name, value in keys.items() if value is not None or name not in names}


@dataclass(frozen=True)
class Layer:
    """One configuration file: its path in the checkout, or else its content."""

    path: str | None = None
    text: str | None = None
