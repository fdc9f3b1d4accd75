"""What all data that travels as JSON is built from."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

# File names and tools' output need not be UTF-8, but JSON must be.
Printable = Annotated[str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())]


class Record(BaseModel):
    """Frozen data that travels as JSON. Keys from a later release are passed over."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


@dataclass(frozen=True)
class Layer:
    """One configuration file: its path in the checkout, or else its content."""

    path: str | None = None
    text: str | None = None
