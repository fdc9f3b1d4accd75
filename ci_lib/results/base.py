"""What all data that travels as JSON is built from."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def _escape_undecodable_bytes(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


# File names and tools' output need not be UTF-8, but JSON must be.
Printable = Annotated[str, AfterValidator(_escape_undecodable_bytes)]


class Record(BaseModel):
    """Frozen data that travels as JSON. Keys from a later release are passed over."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


@dataclass(frozen=True)
class Layer:
    """One configuration file: its path in the checkout, or else its content."""

    path: str | None = None
    text: str | None = None
